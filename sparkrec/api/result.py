"""What an evaluation returns: tables to query, to print, to store and to report."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice

from pyspark.sql import DataFrame, SparkSession

from sparkrec.api.tracking import check_tracking, log_to_mlflow
from sparkrec.config.dates import TimeLike
from sparkrec.config.identity import DEFAULT_NAME, Run, parse_labels
from sparkrec.config.values import Cutoffs, CutoffsLike, as_switch
from sparkrec.engine.cache import Cache
from sparkrec.engine.documents import write_report
from sparkrec.engine.errors import explaining_spark_errors
from sparkrec.engine.frames import to_frame
from sparkrec.errors import ConfigError, suggest
from sparkrec.findings import plain
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.findings.findings import Findings, ReadColumn
from sparkrec.findings.rows import ITEM_GROUPS, LARGE, LISTS, REQUEST_METRICS, RESULTS, SUMMARY, USER_METRICS
from sparkrec.records import Record
from sparkrec.report.html.page import html_report
from sparkrec.report.markdown import markdown_summary
from sparkrec.report.overview import all_sections, shown_sections
from sparkrec.report.render import Shown, as_text
from sparkrec.report.section import Section
from sparkrec.store.attempt import Attempt, check_reusable
from sparkrec.store.failures import recording
from sparkrec.store.history import with_trend
from sparkrec.store.load import RunData, load_findings, of_job
from sparkrec.store.location import Location
from sparkrec.store.past_runs import with_last_run
from sparkrec.store.per_user import WITH_SCORES, agreeing, at_cutoffs, shown_types
from sparkrec.store.redaction import without_secrets
from sparkrec.store.runs import latest_runs
from sparkrec.tasks.compare.explanation import Change, explain_change
from sparkrec.tasks.compare.pair import RunPair
from sparkrec.tasks.compare.sections import since_sections
from sparkrec.tasks.evaluate.inspection import (
    Inspection,
    TopLists,
    check_has_lists,
    fetch_lists,
    list_rows,
    shown_models,
    worst_users,
)
from sparkrec.tasks.impact.config import check_is_first_look

PathLike = str | os.PathLike[str]
_LATEST_RUNS = 100


class Result(Shown):
    """The outcome of an evaluation, or a stored run: its figures, its tables and its report.

    Its DataFrames have the columns of the stored tables, except the four that name the run. Per-user scores stay cached
    until `release`, which the end of a `with` block calls.

    >>> lists = spark.sql("SELECT 1 AS user_id, array(7, 8) AS items")
    >>> truth = spark.sql("SELECT 1 AS user_id, 8 AS item_id")
    >>> with sparkrec.evaluate({"als": lists}, truth, metrics="mrr") as result:
    ...     result.to_dict(), result.per_user.first().hits
    ({'als/mrr_at_10': 0.5}, 1)
    """

    def __init__(
        self,
        spark: SparkSession,
        findings: Findings,
        large_tables: Mapping[str, DataFrame] | None = None,
        cache: Cache | None = None,
        location: Location | None = None,
        lists: TopLists | None = None,
    ) -> None:
        self.findings = without_secrets(findings)
        # A loaded run has no cache: its per-user rows are read from its tables, and never computed again.
        self._spark, self._cache, self._location = spark, cache, location
        self._large, self._lists = dict(large_tables or {}), lists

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
    def item_groups(self) -> DataFrame:
        return self.table(ITEM_GROUPS.name)

    @property
    def per_user(self) -> DataFrame:
        """A row per model, user and k. Reading it fails if a change to a source has altered the rows."""
        return self.table(USER_METRICS.name)

    @property
    def per_request(self) -> DataFrame:
        """A row per model, request and k. It is empty where each user has one list."""
        return self.table(REQUEST_METRICS.name)

    @property
    def diagnostics(self) -> Diagnostics:
        return self.findings.diagnostics

    @property
    def reading(self) -> list[ReadColumn]:
        """A row for each `input` and `column`, with its `role` (None if it was not read) and whether you `named` it."""
        return self.findings.reading

    @property
    def verdict(self) -> str | None:
        """The gate's verdict: "pass", "fail" or "inconclusive"; None without a gate."""
        return self.findings.verdict

    @property
    def run(self) -> Run | None:
        """The `run_id`, `attempt_id`, `name` and `as_of` of a result that `save` or `load_run` returned."""
        return self.findings.run

    @property
    def labels(self) -> dict[str, str]:
        """The labels of a result that `save` or `load_run` returned."""
        return self.findings.labels

    @property
    def spark(self) -> SparkSession:
        return self._spark

    @property
    def data(self) -> RunData:
        """The run as `compare` reads it."""
        return RunData(self.findings, self._large, is_stored=self._cache is None)

    def with_findings(self, findings: Findings) -> "Result":
        """Returns the same evaluation with other findings, as after a further step."""
        other = copy(self)
        other.findings = findings
        return other

    def value(self, figure: str, model: str | None = None, segment: tuple[str, object] | None = None) -> float:
        """One figure, such as "ndcg@10". It is NaN where the metric is undefined.

        `model` can be left out where there is one. `segment` picks some users, as in ("country", "KR").
        """
        return plain.value_of(self.findings, figure, model, segment)

    def to_dict(self) -> dict[str, float]:
        """The overall figures, under names such as "als/ndcg_at_10", which MLflow takes."""
        return plain.all_values(self.findings)

    def to_mlflow(self, experiment: str | None = None) -> str:
        """Log the overall figures, the settings and the report to MLflow's active run, or else to a new one.

        A new run goes into `experiment`, or by default into MLflow's current one. Returns the id of MLflow's run.
        """
        check_tracking(self._spark, experiment)
        location = str(self._location) if self._location else None
        return log_to_mlflow(self.findings, self.to_html(), experiment, location)

    def inspect(
        self,
        worst: int | None = None,
        *,
        users: Iterable[str | int] | str | int | None = None,
        model: str | None = None,
        metric: str | None = None,
    ) -> DataFrame:
        """The lists of the `worst` users, by default 20, or of the given `users`: a row per model, user and item.

        A row has the item's `position` (NULL for a relevant item that was missed), `is_relevant`, `was_seen`, and the
        columns of `items`. The worst users are those who lost most against the control on `metric`, or else those with
        the lowest scores and the most relevant items. `model` picks one model. A loaded run must have been stored with
        `keep_lists`.

        >>> lists = spark.sql("SELECT 1 AS user_id, array(7, 9) AS items")
        >>> truth = spark.sql("SELECT 1 AS user_id, array(7, 8) AS items")
        >>> [(row.item_id, row.position) for row in sparkrec.evaluate(lists, truth).inspect(worst=1).collect()]
        [('7', 1), ('9', 2), ('8', None)]
        """
        asked, settings = Inspection.parse(worst, users, model, metric), self.findings.settings
        check_has_lists(self.findings, self._large, self._lists)
        models = shown_models(self.findings, asked)
        cutoffs = settings.k if self._lists else settings.per_user_k or []
        with explaining_spark_errors():
            chosen = asked.users or worst_users(self.findings, self.per_user, cutoffs, asked)
            return fetch_lists(self.findings, self._list_rows(chosen), chosen, models)

    def _list_rows(self, users: Sequence[str] | None = None) -> DataFrame:
        return list_rows(self.findings, self._large, self._lists, users)

    def table(self, name: str) -> DataFrame:
        """Any table by its stored name."""
        if name not in RESULTS:
            raise ConfigError(f"A result has no table {name!r}. {suggest(str(name), RESULTS)}")
        table = RESULTS[name]
        if name not in LARGE:
            return to_frame(self._spark, self.findings.rows(table), table.types(stamped=False))
        if name == LISTS.name and self._lists and self.findings.settings.keep_lists:
            with explaining_spark_errors():
                return self._list_rows()
        if name not in self._large:
            return to_frame(self._spark, [], shown_types(self.findings, name))
        with explaining_spark_errors():
            rows = self._scores_at(self.findings.settings.k)[name] if name in WITH_SCORES else self._large[name]
        return rows.select(*shown_types(self.findings, name))

    def _scores_at(self, cutoffs: Collection[int | None]) -> dict[str, DataFrame]:
        tables = {name: rows for name, rows in self._large.items() if name in WITH_SCORES}
        if self._cache:
            return agreeing(self.findings, tables, cutoffs)
        return {name: at_cutoffs(rows, cutoffs) for name, rows in tables.items()}

    def sections(self) -> list[Section]:
        return shown_sections(self.findings)

    def to_text(self) -> str:
        """Every table as text. A long result, when printed, shows only those that a decision rests on."""
        return as_text(all_sections(self.findings))

    def save(
        self,
        location: PathLike,
        *,
        name: str = DEFAULT_NAME,
        as_of: TimeLike | None = None,
        run_id: str | None = None,
        labels: Mapping[str, object] | None = None,
        replace: bool = False,
        reuse: bool = False,
        per_user_k: CutoffsLike | None = None,
        keep_lists: bool | None = None,
        single_writer: bool = False,
    ) -> "Result":
        """Store the run in Delta tables under a path or in a catalog schema, and return it as stored.

        A finished run with the same id is refused, unless `replace` replaces it or `reuse` returns it. `reuse`
        refuses a run that had other settings, rules, sources or labels.
        `labels`, such as {"model_version": "v8"}, are stored as text in the table `labels`, so that a query can join
        this run to others. By default they are the result's own.
        `per_user_k` picks the cut-offs whose per-user rows are stored; `[]` stores none. `keep_lists` stores the lists
        too, so that the loaded run can be inspected; by default it is as in the evaluation.
        """
        run = Run.new_attempt(name, as_of, run_id)
        labelled = self if labels is None else self.with_findings(self.findings.with_labels(parse_labels(labels)))
        keeps = None if keep_lists is None else as_switch("keep_lists", keep_lists)
        with explaining_spark_errors():
            place = Location.open(self._spark, location)
        with recording(place, run, single_writer=single_writer), explaining_spark_errors():
            attempt = Attempt(
                place, run, replace=replace, reuse=reuse, single_writer=single_writer, has_labels=bool(labelled.labels)
            )
            if not attempt.is_reused:
                check_is_first_look(self.findings, partial(stored_details, attempt))
            return labelled.store(attempt, per_user_k, keeps)

    def store(self, attempt: Attempt, per_user_k: CutoffsLike | None, keep_lists: bool | None = None) -> "Result":
        """Stores the run for an attempt that has already checked its location."""
        config, settings, stored = self.findings.config, self.findings.settings, None
        if self._large:
            stored = Cutoffs.from_stored(settings.k, settings.named_k).stored(per_user_k)
            config = config | {"per_user_k": list(stored)}
        if keep_lists is None:
            keep_lists = bool(settings.keep_lists and (self._lists or LISTS.name in self._large))
        findings = replace(self.findings, config=config | {"keep_lists": keep_lists}, run=attempt.run)
        if not attempt.is_reused:
            large = {LISTS.name: self._list_rows()} if keep_lists else {}
            large |= self._scores_at(stored) if stored else {}
            attempt.store(findings, large, (self._cache or Cache()).check_unchanged)
        if attempt.is_reused:
            return reused_result(attempt, findings)
        return Result(self._spark, findings, self._large, self._cache, attempt.location, self._lists)

    def since_last_run(self) -> Change | None:
        """How a stored run differs from its job's last run before it. None if there is none with a figure in common."""
        return self._since_last_run

    @cached_property
    def _since_last_run(self) -> Change | None:
        if not (self._location and self.run and self.findings.rows(SUMMARY)):
            return None
        with explaining_spark_errors():
            both = with_last_run(self._location, self.run)
            pair = RunPair(*both) if both else None
            return Change(self._spark, explain_change(pair)) if pair and pair.figures else None

    def to_html(self, path: PathLike | None = None) -> str:
        """The report, as one offline page. For a stored run, it also shows the job's trend and the latest change.

        `path` is a file, or a URL that Spark can write, where the page is the one file in a folder of that name.
        """
        findings = self.findings
        if self._location and findings.run and findings.rows(SUMMARY):
            findings = with_trend(self._location, findings.run, findings)
        return self._written(html_report(findings, self._since_sections()), path)

    def to_markdown(self, path: PathLike | None = None) -> str:
        """A short summary for a pull request or a chat message."""
        return self._written(markdown_summary(self.findings, self._since_sections()), path)

    def _since_sections(self) -> list[Section]:
        change = self.since_last_run()
        return since_sections(change.explanation) if change else []

    def _written(self, text: str, path: PathLike | None) -> str:
        if path is not None:
            write_report(self._spark, text, path)
        return text

    def release(self) -> None:
        """Free the cached per-user scores."""
        if self._cache:
            self._cache.release()

    def __enter__(self) -> "Result":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def stored_details(attempt: Attempt) -> list[Record]:
    """Returns the `details` of the job's latest runs, also of one that this run replaces, since it was looked at."""
    latest = latest_runs(attempt.location, of_job(attempt.run.name), days=_LATEST_RUNS)
    return [run["details"] for run in islice(latest, _LATEST_RUNS)]


def stored_result(location: Location, name: str | None, run_id: str | None) -> Result:
    loaded = load_findings(location, name, run_id)
    return Result(location.spark, loaded.findings, loaded.large_tables, location=location)


def reused_result(attempt: Attempt, asked: Findings) -> Result:
    """Returns the finished run that the attempt has found, provided that it is the one `asked` for."""
    stored = stored_result(attempt.location, None, attempt.run.run_id)
    check_reusable(attempt, stored.findings, without_secrets(asked))
    return stored


def load_run(spark: SparkSession, location: PathLike, *, name: str | None = None, run_id: str | None = None) -> Result:
    """Load a stored run: the one with `run_id`, or else the latest run of the job `name`, or else the latest run.

    >>> lists = spark.sql("SELECT 1 AS user_id, array(7, 8) AS items")
    >>> truth = spark.sql("SELECT 1 AS user_id, 8 AS item_id")
    >>> saved = sparkrec.evaluate(lists, truth, metrics="served_share").save("./runs", name="home", as_of="2026-09-01")
    >>> sparkrec.load_run(spark, "./runs", name="home").run.run_id
    'home-2026-09-01'
    """
    with explaining_spark_errors():
        return stored_result(Location.open(spark, location), name, run_id)
