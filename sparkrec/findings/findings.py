"""Everything that a run found but its per-user rows: small, and on the driver."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import datetime, timezone
from functools import cached_property
from typing import Any, NamedTuple, TypedDict, TypeVar, cast

from typing_extensions import NotRequired

from sparkrec.config.identity import Run
from sparkrec.findings.diagnostics import DIAGNOSTICS, Diagnostics
from sparkrec.findings.rows import GATES, LABELS, SUMMARY, Failure
from sparkrec.findings.table import Row, Table
from sparkrec.findings.verdict import overall_verdict
from sparkrec.metrics.kinds import Definition, Metric
from sparkrec.metrics.registry import ITEM_GROUP_METRICS, METRICS
from sparkrec.records import EVERYONE, Record, distinct, having

Typed = TypeVar("Typed")

# The key of an input's record that holds its `ReadColumn` rows.
COLUMN_ROLES = "reading"
# The key of a run's `details` and `config`.
BACKTEST = "backtest"


class StoredRule(TypedDict):
    metric: str
    k: int | None
    model: str | None
    item_group: NotRequired[list[str] | None]


class StoredBaseline(TypedDict):
    name: str


class StoredBacktest(TypedDict):
    cuts: list[str]
    horizon: str


class StoredSplit(TypedDict):
    """Where test begins. An older run lacks `train_until`."""

    cut: str | None
    train_until: str | None


@dataclass(frozen=True)
class RunSettings:
    """A run's stored settings. A run that scores no models, such as an A/B test, has the defaults.

    Attributes:
        k: Every cut-off, with None for whole lists. Of a sweep, only the `named_k` are shown.
        per_user_k: The cut-offs whose per-user rows were stored; None for a run that is not stored.
        rules: The scoring rules in force, whose hash is the `rules_id`. Version 0.1 stored neither.
    """

    models: list[str] = field(default_factory=list)
    control: str | None = None
    baselines: list[StoredBaseline] = field(default_factory=list)
    metrics: list[str] = field(default_factory=list)
    own_metrics: list[Record] = field(default_factory=list)
    k: list[int | None] = field(default_factory=list)
    named_k: list[int | None] = field(default_factory=list)
    gate: list[StoredRule] = field(default_factory=list)
    rules: Record = field(default_factory=dict)
    rules_id: str | None = None
    has_truth: bool = True
    has_requests: bool = False
    has_candidates: bool = False
    average: str = "request"
    per_user_k: list[int | None] | None = None
    keep_lists: bool = False
    backtest: StoredBacktest | None = None
    split: StoredSplit | None = None

    @property
    def is_weighted(self) -> bool:
        """Whether the truth gave each list a weight."""
        return "weight" in self.rules


class ReadColumn(TypedDict):
    """An input's column, with its `role` (None if it was not read) and whether the user `named` it for that."""

    input: str
    column: str
    role: str | None
    named: bool


@dataclass(frozen=True)
class Findings:
    """A run's small tables and its record of itself.

    Attributes:
        tables: The rows of each small table, by its name.
        diagnostics: Who and what was counted, by model.
        details: What a task found beside its tables, such as the split's counts and the event log's checks.
        config: The settings, as they are stored.
        inputs: A record of each source that was read.
        started_at: When the work began.
        run: Which run this is, if it is stored or part of a job.
        trend: For the report, the summaries of the job's runs up to this one.
        failed_nights: For the report, the dates that have no run.
        stops: For the report, a row of the gate for each of those runs that it stopped.
    """

    tables: dict[str, list[Record]] = field(default_factory=dict)
    diagnostics: Diagnostics = field(default_factory=dict)
    details: Record = field(default_factory=dict)
    config: Record = field(default_factory=dict)
    inputs: list[Record] = field(default_factory=list)
    started_at: datetime = field(default_factory=lambda: datetime.now(timezone.utc))
    run: Run | None = None
    trend: list[Record] = field(default_factory=list)
    failed_nights: list[Failure] = field(default_factory=list)
    stops: list[Record] = field(default_factory=list)

    @cached_property
    def settings(self) -> RunSettings:
        """The stored `config`, with types and defaults."""
        return typed(RunSettings, self.config)

    def called(self, otherwise: str) -> str:
        """Returns the run's id, if it has one."""
        return self.run.run_id if self.run else otherwise

    def rows(self, table: Table[Row], **values: object) -> list[Row]:
        """Returns the table's rows that have these values."""
        found = self._diagnostic_rows() if table.name == DIAGNOSTICS.name else self.tables.get(table.name, [])
        return having(cast(list[Row], found), **values)

    def _diagnostic_rows(self) -> list[Record]:
        return [
            {"model": model, "diagnostic": name, "value": value}
            for model, counts in self.diagnostics.items()
            for name, value in counts.items()
        ]

    def __or__(self, other: "Findings") -> "Findings":
        """Joins what two steps of one run found. Both may have a gate, and then the verdict covers both."""
        gates = [*self.tables.get(GATES.name, []), *other.tables.get(GATES.name, [])]
        return replace(
            self,
            tables=self.tables | other.tables | ({GATES.name: gates} if gates else {}),
            diagnostics=self.diagnostics | other.diagnostics,
            details=self.details | other.details,
            config=self.config | other.config,
        )

    def metric(self, name: str) -> Definition:
        """Returns a metric's definition. That of a user's own metric is stored with the run."""
        own = (Metric(**keys).definition() for keys in self.settings.own_metrics if keys["name"] == name)
        return next(own, None) or METRICS.get(name) or ITEM_GROUP_METRICS[name]

    @property
    def labels(self) -> dict[str, str]:
        """The run's labels, in the order of their names."""
        return dict(sorted((row["label"], row["value"]) for row in self.rows(LABELS)))

    def with_labels(self, labels: Mapping[str, str]) -> "Findings":
        """Returns the findings with these labels in place of their own."""
        rows = [{"label": label, "value": value} for label, value in sorted(labels.items())]
        others = {name: found for name, found in self.tables.items() if name != LABELS.name}
        return replace(self, tables=others | ({LABELS.name: rows} if rows else {}))

    @property
    def models(self) -> list[str]:
        return list(self.settings.models)

    @property
    def baselines(self) -> list[str]:
        return [baseline["name"] for baseline in self.settings.baselines]

    @property
    def under_test(self) -> list[str]:
        """The models that the run is about: those that its gate judges, or would judge if it had one.

        Where there is nothing but the control and baselines, the user's own model comes before a baseline.
        """
        own = [model for model in self.models if model not in self.baselines]
        others = [model for model in self.models if model != self.settings.control]
        candidates = [model for model in own if model in others] or own or others or self.models
        judged = {model for rule in self.settings.gate for model in ([rule["model"]] if rule["model"] else candidates)}
        return [model for model in self.models if model in judged] or candidates

    @property
    def reading(self) -> list[ReadColumn]:
        return [column for columns in column_roles_of(self.inputs) for column in columns]

    @property
    def verdict(self) -> str | None:
        return overall_verdict(self.rows(GATES))

    @property
    def figures(self) -> list[tuple[str, int | None]]:
        """The metrics and cut-offs to show: of a sweep, only the cut-offs named."""
        shown = {*self.settings.named_k, None}
        rows = self.rows(SUMMARY, segment=EVERYONE)
        return list(dict.fromkeys((row["metric"], row["k"]) for row in rows if row["k"] in shown))

    @property
    def headline(self) -> tuple[str, int | None]:
        """The figure that stands for the run: the gate's first, or NDCG, or the first one; at 10 if it can be."""
        for rule in (rule for rule in self.settings.gate if not rule.get("item_group")):
            return rule["metric"], rule["k"]
        # A stored run's owner may have deleted a metric's rows.
        metrics = [name for name in self.settings.metrics if name in dict(self.figures)]
        metric = "ndcg" if "ndcg" in metrics else metrics[0]
        cutoffs = [k for name, k in self.figures if name == metric]
        return metric, 10 if 10 in cutoffs else cutoffs[0]

    def in_order(self) -> "Findings":
        """Sorts the rows by models and metrics as the user gave them, whatever order Spark returned them in."""
        models = {name: i for i, name in enumerate(self.models)}
        metrics = {name: i for i, name in enumerate(self.settings.metrics)}

        def place(row: Record) -> tuple[object, ...]:
            return (
                row.get("line", 0),
                row.get("label", ""),
                row.get("rule", ""),
                models.get(row.get("model", ""), 0),
                row.get("segment") != EVERYONE,
                row.get("segment", ""),
                row.get("segment_value", ""),
                metrics.get(row.get("metric", ""), 0),
                row.get("k") or math.inf,
                -row.get("threshold", 0),
                row.get("score_up_to", 0),
            )

        return replace(self, tables={name: sorted(rows, key=place) for name, rows in self.tables.items()})

    def segments(self) -> list[str]:
        return [name for name in distinct(self.rows(SUMMARY), "segment") if name != EVERYONE]


def typed(kind: type[Typed], stored: Mapping[str, Any]) -> Typed:
    """Makes a dataclass from those of its fields that were stored."""
    names = {each.name for each in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in stored.items() if name in names})


def column_roles_of(inputs: Iterable[Record]) -> list[list[ReadColumn]]:
    """Returns each input's columns. A source that a backtest opens at every cut comes once. An older run has none."""
    found: list[list[ReadColumn]] = []
    for given in inputs:
        if given.get(COLUMN_ROLES) and given[COLUMN_ROLES] not in found:
            found.append(given[COLUMN_ROLES])
    return found


class Figure(NamedTuple):
    """One number of a run."""

    model: str
    metric: str
    k: int | None


@dataclass(frozen=True)
class Difference:
    """One thing that differs between two runs, with both of its values in words."""

    what: str
    earlier: str
    later: str

    def __str__(self) -> str:
        return f"{self.what} was {self.earlier}, and is now {self.later}"


class Limited(TypedDict):
    """A figure whose interval is the one over the folds. It is `of` the "value", or of the "difference"."""

    model: str
    metric: str
    k: int | None
    of: str


def more_cuts_help(findings: Findings) -> list[Limited]:
    """Lists the figures whose intervals more cuts would narrow. Any other run, and an older backtest, has none."""
    return list((findings.details.get(BACKTEST) or {}).get("more_cuts_help", []))
