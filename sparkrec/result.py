"""What an evaluation returns: tables to query, to print, to store and to report."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

from sparkrec.errors import ConfigError, suggest
from sparkrec.findings import plain
from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.findings.findings import Findings
from sparkrec.findings.scores import REQUEST_METRICS, USER_METRICS
from sparkrec.findings.table import columns_of
from sparkrec.findings.tables import LARGE, RESULTS
from sparkrec.metrics.kinds import MeanMetric
from sparkrec.report.html.page import html_report
from sparkrec.report.markdown import markdown_summary
from sparkrec.report.render import Shown
from sparkrec.report.section import Section
from sparkrec.report.sections.overview import all_sections
from sparkrec.spark.cache import Cache
from sparkrec.spark.errors import reading
from sparkrec.spark.frames import to_frame
from sparkrec.spec.cutoffs import Cutoffs, CutoffsLike
from sparkrec.spec.dates import TimeLike
from sparkrec.spec.identity import DEFAULT_NAME, Run
from sparkrec.store.attempt import Attempt
from sparkrec.store.load import load_findings, load_trend
from sparkrec.store.location import Location

PathLike = str | os.PathLike[str]


class Result(Shown):
    """Its DataFrames have the columns of the stored tables, but for the run's four.

    Per-user scores stay cached until `release`, which the end of a `with` block calls.
    """

    def __init__(
        self,
        spark: SparkSession,
        findings: Findings,
        large_tables: Mapping[str, DataFrame] | None = None,
        cache: Cache | None = None,
        location: Location | None = None,
    ) -> None:
        self.findings = findings
        self._spark, self._cache, self._location = spark, cache or Cache(), location
        self._large = dict(large_tables or {})

    @property
    def summary(self) -> DataFrame:
        return self.table("summary")

    @property
    def comparisons(self) -> DataFrame:
        return self.table("comparisons")

    @property
    def gates(self) -> DataFrame:
        return self.table("gates")

    @property
    def sweep(self) -> DataFrame:
        return self.table("sweep")

    @property
    def curves(self) -> DataFrame:
        return self.table("curves")

    @property
    def impact(self) -> DataFrame:
        return self.table("impact")

    @property
    def per_user(self) -> DataFrame:
        return self.table(USER_METRICS.name)

    @property
    def per_request(self) -> DataFrame:
        """A row per model, request and k. It is empty where each user has one list."""
        return self.table(REQUEST_METRICS.name)

    @property
    def diagnostics(self) -> Diagnostics:
        return self.findings.diagnostics

    @property
    def verdict(self) -> str | None:
        """The gate's: "pass", "fail" or "inconclusive"; None without a gate."""
        return self.findings.verdict

    @property
    def run(self) -> Run | None:
        """The `run_id`, `attempt_id`, `name` and `as_of` of a result that `save` or `load_run` returned."""
        return self.findings.run

    def value(self, figure: str, model: str | None = None, segment: tuple[str, object] | None = None) -> float:
        """One figure, such as "ndcg@10". It is NaN where the metric is undefined.

        `model` can be left out where there is one. `segment` picks some users, as in ("country", "KR").
        """
        return plain.value_of(self.findings, figure, model, segment)

    def to_dict(self) -> dict[str, float]:
        """Everyone's figures, under names such as "als/ndcg_at_10", which MLflow takes."""
        return plain.all_values(self.findings)

    def table(self, name: str) -> DataFrame:
        """Any table by its stored name."""
        if name not in RESULTS:
            raise ConfigError(f"A result has no table {name!r}. {suggest(str(name), RESULTS)}")
        table = RESULTS[name]
        if name not in LARGE:
            return to_frame(self._spark, self.findings.rows(table), table.types(stamped=False))
        asked = map(self.findings.metric, self.findings.config.get("metrics", []))
        scores = [metric.column for metric in asked if isinstance(metric, MeanMetric) and metric.is_stored_per_user]
        types = {name: column.sql_type for name, column in columns_of(table.row).items()} | dict.fromkeys(
            scores, "DOUBLE"
        )
        return self._large[name].select(*types) if name in self._large else to_frame(self._spark, [], types)

    def sections(self) -> list[Section]:
        return all_sections(self.findings)

    def save(
        self,
        location: PathLike,
        *,
        name: str = DEFAULT_NAME,
        as_of: TimeLike | None = None,
        run_id: str | None = None,
        replace: bool = False,
        reuse: bool = False,
        per_user_k: CutoffsLike | None = None,
        single_writer: bool = False,
    ) -> "Result":
        """Store the run in Delta tables under a path or in a catalog schema, and return it as stored.

        A finished run with the same id is refused, unless `replace` replaces it or `reuse` returns it.
        `per_user_k` picks the cut-offs whose per-user rows are stored; `[]` stores none.
        """
        run = Run.new_attempt(name, as_of, run_id)
        with reading():
            place = Location.open(self._spark, location)
            attempt = Attempt(place, run, replace=replace, reuse=reuse, single_writer=single_writer)
            return self.store(attempt, per_user_k)

    def store(self, attempt: Attempt, per_user_k: CutoffsLike | None) -> "Result":
        """`save`, for a job that checked its location before it evaluated."""
        large, config = {}, self.findings.config
        if self._large:
            stored = Cutoffs.from_stored(config["k"], config["named_k"]).stored(per_user_k)
            config = config | {"per_user_k": stored}
            if stored:
                is_stored = f"k IS NULL OR k IN ({', '.join(str(k or 'NULL') for k in stored)})"
                large = {name: self.table(name).where(is_stored) for name in self._large}
        findings = replace(self.findings, config=config, run=attempt.run)
        if not attempt.is_reused:
            attempt.store(findings, large, self._cache.check_unchanged)
        if attempt.is_reused:
            return stored_result(attempt.location, None, attempt.run.run_id)
        return Result(self._spark, findings, self._large, self._cache, attempt.location)

    def to_html(self, path: PathLike | None = None) -> str:
        """The report, as one offline page. A stored run's has its job's trend."""
        findings = self.findings
        if self._location and findings.run and findings.rows(SUMMARY):
            findings = replace(findings, trend=load_trend(self._location, findings.run, *findings.headline))
        return _written(html_report(findings), path)

    def to_markdown(self, path: PathLike | None = None) -> str:
        """A short summary for a pull request or a chat message."""
        return _written(markdown_summary(self.findings), path)

    def release(self) -> None:
        self._cache.release()

    def __enter__(self) -> "Result":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def _written(text: str, path: PathLike | None) -> str:
    if path is not None:
        try:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_text(text, encoding="utf-8")
        except OSError as error:
            raise ConfigError(f"The report cannot be written to {os.fspath(path)}: {error.strerror}.") from None
    return text


def stored_result(location: Location, name: str | None, run_id: str | None) -> Result:
    findings, large = load_findings(location, name, run_id)
    return Result(location.spark, findings, large, location=location)


def load_run(spark: SparkSession, location: PathLike, *, name: str | None = None, run_id: str | None = None) -> Result:
    """A stored run: the one with `run_id`, or the latest of the job `name`, or the latest of all."""
    with reading():
        return stored_result(Location.open(spark, location), name, run_id)
