"""The arguments of `impact`, and the rule for when an A/B test counts as running."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise

from typing_extensions import Self

from sparkrec.config import kinds
from sparkrec.config.common import Dated, TaskConfig, Zoned
from sparkrec.config.dates import Filled, TimeLike, from_micros, parse_micros
from sparkrec.config.judging import Judging
from sparkrec.config.options import Flag, Kind, Option
from sparkrec.config.rule import PREVIOUS, Rule
from sparkrec.config.source import Source, SourceLike
from sparkrec.config.values import as_list, as_switch, check_number, split_assignment
from sparkrec.errors import ConfigError, noting, suggest
from sparkrec.findings.findings import Findings
from sparkrec.metrics.business import MEASURES, PREFERENCE, Measure, outcome_measure, ratio_measure
from sparkrec.records import EVERYONE, Record
from sparkrec.tasks.impact.rows import IMPACT

EVENT_NAMES = {
    "impression": ["impression"],
    "click": ["click"],
    "view": ["view"],
    "interest": ["interest", "zoom", "review", "reviews", "wishlist", "wish_list"],
    "purchase": ["purchase"],
    "return": [
        *("return", "refund"),
        *(f"order{gap}{undone}" for undone in ("refunded", "cancelled", "canceled") for gap in "_ "),
    ],
}
PERIODS = ("day", "week", "month")
TIMES = ("launch", "start", "end")
_LATE_SHARE = 0.005


@dataclass
class Costs:
    """What the recommender cost to set up and costs each day, and the share of revenue that is profit.

    >>> sparkrec.Costs(setup=40000, margin=0.25, per_day=150)
    Costs(setup=40000, margin=0.25, per_day=150)
    """

    setup: float
    margin: float
    per_day: float = 0

    def __post_init__(self) -> None:
        check_number("setup", self.setup, 0)
        check_number("per_day", self.per_day, 0)
        check_number("margin", self.margin, 0, 1)


def _event_names(kind: str, names: object) -> tuple[str, list[str]]:
    if kind not in EVENT_NAMES:
        raise ConfigError(f"There is no kind of event {kind!r}. {suggest(str(kind), EVENT_NAMES)}")
    return kind, [_folded(name) for name in as_list(names)]


def _folded(name: object) -> str:
    return str(name).strip().lower()


def _arm_share(arm: object, share: float) -> tuple[str, float]:
    check_number(f"The share of the arm {arm!r}", share, 1e-9)
    return str(arm), share


def _ratio(name: object, columns: object) -> tuple[str, list[str]]:
    """A flag has both columns in one text, such as spend/orders."""
    names = as_list(columns)
    names = str(names[0]).split("/") if len(names) == 1 else names
    if len(names) != 2 or not all(isinstance(each, str) and each.strip() for each in (name, *names)):
        raise ConfigError(f"The ratio {name!r} needs two columns, such as ['spend', 'orders'], not {columns!r}.")
    return str(name), [each.strip() for each in names]


_EVENT_NAMES = "The names that your log uses for the events impression, click, view, interest, purchase and return."
_RUNNING = (
    "Whether the test is still running and will be analysed again, which needs wider intervals. By default it counts "
    "as running if `end` is in the future or moves with `as_of`. Without an `end`, it does if the job's `output` has "
    "an earlier analysis of it."
)


class ImpactPlan(Zoned):
    """The settings that say how a log is read, and which of its days count."""

    event_names: Option[Mapping[str, str | Sequence[str]] | None, dict[str, list[str]]] = Option(
        kinds.mapping(_event_names, list[str], "KIND=NAME,..."),
        _EVENT_NAMES,
        default=None,
        flags=[
            Flag("--event", "KIND=NAME,...", _EVENT_NAMES, None, lambda texts: dict(map(split_assignment, texts)), True)
        ],
    )
    recommended_values: Option[str | Sequence[str] | None, tuple[str, ...]] = Option(
        kinds.each(_folded, str, "VALUE,..."),
        "The values of the `recommended` column that count as a recommendation, if the column holds names of "
        "placements.",
        default=None,
    )
    control_arm: Option[str | None, str | None] = Option(
        Kind(kinds.optional(lambda _, arm: str(arm)), str, "ARM"),
        "The arm or ranker that the others are compared with; by default the one called control, or else A.",
        default=None,
    )
    arm_shares: Option[Mapping[str, float] | None, dict[str, float]] = Option(
        kinds.mapping(_arm_share, float, "ARM=SHARE,..."),
        "The share of users that each arm was meant to get. The default is an equal split.",
        default=None,
    )
    launch: Option[TimeLike | None, TimeLike | None] = Option(
        kinds.TIME,
        "The time of a launch. The period after it is compared with an equally long period before it.",
        default=None,
    )
    start: Option[TimeLike | None, TimeLike | None] = Option(
        kinds.TIME, "Only events from this time on count.", default=None
    )
    end: Option[TimeLike | None, TimeLike | None] = Option(
        kinds.TIME, 'Only events before this time count. A relative date such as "{as_of}" works too.', default=None
    )
    period: Option[str, str] = Option(
        kinds.choice(PERIODS), "The length of each period in the figures over time.", default="week"
    )
    costs: Option[Costs | None, Costs | None] = Option(
        kinds.block(Costs, "setup=N,per_day=N,margin=N"),
        "The costs and the profit margin, from which the break-even date is calculated.",
        default=None,
    )

    def settle(self) -> Iterator[str]:
        faults: list[str] = []
        with noting(faults):
            self.settle_times(TIMES)
            given = [(name, self.micros(name) or 0) for name in ("start", "launch", "end") if self.has(name)]
            faults += [
                f"`{earlier}`, {getattr(self, earlier)}, must come before `{later}`, {getattr(self, later)}."
                for (earlier, first), (later, second) in pairwise(given)
                if first >= second
            ]
        yield from faults

    def micros(self, name: str) -> int | None:
        """Returns one of the `TIMES`, in microseconds since 1970."""
        value = getattr(self, name)
        return None if value is None else parse_micros(name, value, self.timezone)

    def clock(self, name: str) -> datetime | None:
        """Returns one of the `TIMES`, as a clock in the plan's zone shows it."""
        micros = self.micros(name)
        return None if micros is None else from_micros(micros, self.timezone).replace(tzinfo=None)

    def names_of(self, kind: str) -> list[str]:
        """Returns the log's names for a kind of event. A name that the user has given to a kind has no other."""
        taken = {name for names in self.event_names.values() for name in names}
        return self.event_names.get(kind) or [name for name in EVENT_NAMES[kind] if name not in taken]


class ImpactConfig(ImpactPlan, Judging, Dated, TaskConfig):
    """Analyse an A/B test, and measure clicks, sales and the break-even date, from an event log.

    The result's `impact` has the rows. A rule of the `gate` names a measure, and its `model` an arm.

    >>> log = spark.sql("VALUES (1, 'impression'), (1, 'click'), (2, 'impression')").toDF("user_id", "event")
    >>> sparkrec.impact(log).impact.select("measure", "value").first()
    Row(measure='click_through_rate', value=0.5)
    """

    events: Option["SourceLike", Source] = Option(
        # A job may also split a log of `events`, so a run stores this one under the task's name.
        replace(kinds.SOURCE, sources=lambda _, source: [("impact", source)]),
        "One row per event, with a user and the event's name, or a table of orders. Further columns give further "
        "measures.",
        kw_only=False,
    )
    assignments: Option["SourceLike | None", Source | None] = Option(
        kinds.SOURCE,
        "The users in the test, each with an arm and, optionally, the time when they entered. Users without events "
        "count as 0.",
        default=None,
    )
    outcomes: Option[str | Iterable[str] | None, tuple[str, ...]] = Option(
        kinds.NAMES,
        "Numeric or yes/no columns to analyse. Each user's total in such a column becomes a measure.",
        default=None,
    )
    ratios: Option[Mapping[str, Sequence[str]] | None, dict[str, list[str]]] = Option(
        kinds.mapping(_ratio, list[str], "NAME=COLUMN/COLUMN,..."),
        "Measures of your own, each with two columns: an arm's sum of the first, divided by its sum of the second.",
        default=None,
    )
    missing_as_zero: Option[str | Iterable[str] | None, tuple[str, ...]] = Option(
        kinds.NAMES, "The columns of `outcomes` or `ratios` in which a missing value means 0.", default=None
    )
    metrics: Option[str | Iterable[str] | None, tuple[Measure, ...]] = Option(
        kinds.each(str, str, "NAME,...", store=lambda measure: measure.name),
        "The built-in measures to compute. The default is all that the log has the data for.",
        default=None,
    )
    primary: Option[str | None, str | None] = Option(
        kinds.name("MEASURE"),
        "The measure that the test is decided by; by default revenue_per_user, or else the first.",
        default=None,
    )
    window: Option[str | timedelta | None, timedelta | None] = Option(
        replace(kinds.DURATION, metavar="7d"),
        "How long after entering the test a user's events count. Users who have not been in the test that long are "
        "left out.",
        default=None,
    )
    before: Option[str | timedelta | None, timedelta | None] = Option(
        kinds.DURATION,
        "How much of each user's history from before the test is used to narrow the intervals (CUPED).",
        default=None,
    )
    cap: Option[float | None, float | None] = Option(
        kinds.number("0.99", 0.01, 1),
        "Narrow the intervals by capping each user's revenue and outcomes at this quantile of the positive values "
        "(winsorising).",
        default=None,
    )
    repeats: Option[str | None, str | None] = Option(
        kinds.choice(("keep", "drop")),
        "Whether to keep or drop duplicate purchases, or duplicate rows in a table of `outcomes`. By default only "
        "purchases that come again at a later time are dropped.",
        default=None,
    )
    revenue_per: Option[str | None, str | None] = Option(
        kinds.choice(("line", "order")),
        "Whether each line of an order has its own amount, or repeats the order's total, which then counts once.",
        default=None,
    )
    running: Option[bool | None, bool | None] = Option(
        Kind(kinds.optional(as_switch), bool),
        _RUNNING,
        default=None,
        flags=[Flag("--running", "yes|no", _RUNNING, alone="yes")],
    )
    planned_users: Option[int, int] = Option(
        kinds.whole(1),
        "The planned number of users in a running test, counting one arm and the control together.",
        default=10_000,
    )
    # Beside an evaluation, the keys at the top of a job are the evaluation's, and these stand in the block.
    segments: Option["SourceLike | None", Source | None] = Option(
        kinds.SOURCE,
        "A table with a user column, and columns such as country to break the results down by.",
        default=None,
        is_shared=True,
        may_be_own=True,
    )
    segment_by: Option[str | Iterable[str] | None, tuple[str, ...]] = Option(
        kinds.NAMES,
        "The columns to break the results down by, from `segments`, `assignments` or the log. The default is every "
        "column of `segments`.",
        default=None,
        is_shared=True,
        may_be_own=True,
    )
    gate: Option[Rule | Iterable[Rule] | None, tuple[Rule, ...]] = Option(
        Judging.gate.kind, Judging.gate.help, default=None, flags=Judging.gate.flags, is_shared=True, may_be_own=True
    )
    trust_ids: Option[bool, bool] = Option(
        kinds.SWITCH, Judging.trust_ids.help, default=False, is_shared=True, may_be_own=True
    )

    @property
    def control(self) -> str:
        """The control arm's name, as far as it is known before the log is read."""
        return str(self._values.get("control") or self.control_arm or "control")

    @property
    def is_paired(self) -> bool:
        return False

    @property
    def outcome_columns(self) -> list[str]:
        """The columns that `outcomes` and `ratios` name, each once."""
        return list(dict.fromkeys([*self.outcomes, *(name for both in self.ratios.values() for name in both)]))

    @property
    def outcome_measures(self) -> list[Measure]:
        columns = self.outcome_columns
        return [
            *(outcome_measure(name, columns.index(name)) for name in dict.fromkeys(self.outcomes)),
            *(ratio_measure(name, both, columns) for name, both in self.ratios.items()),
        ]

    @property
    def is_end_past(self) -> bool:
        """Whether `end` is a fixed time that has gone by."""
        return self.end is not None and not self._values["is_end_open"]

    def is_running(self, counts: Record) -> bool:
        """Returns whether the test may be looked at more than once. `counts` are those of today's log."""
        if self.running is not None:
            return self.running
        if self.end is not None:
            return not self.is_end_past
        return _is_later_look(counts, self._values.get("past_runs", ()))

    def after_runs(self, fetch_details: Callable[[], Sequence[Record]]) -> Self:
        return self.replaced(past_runs=fetch_details()) if self.running is None and self.end is None else self

    def with_context(self, given: Record) -> Record:
        return self.with_dates(given, *TIMES)

    def settle(self) -> Iterator[str]:
        moves = isinstance(self.end, Filled)
        faults = list(super().settle())
        # A run about an earlier date is a look at the test as it stood at the end of that day.
        today = None if faults else parse_micros("as_of", self.as_of + timedelta(days=1), self.timezone)
        end = None if faults else self.micros("end")
        self._values["is_end_open"] = moves or bool(end and today and end > min(today, time.time() * 1e6))
        yield from faults
        yield from self._settle_measures()

    def _settle_measures(self) -> Iterator[str]:
        outcomes = self.outcome_measures
        for name in (measure.name for measure in outcomes if measure.name.lower() in MEASURES):
            yield f"The outcome {name!r} has the name of a built-in measure. Rename it."
        if self.fits("outcomes", "ratios"):
            for name in {name.lower() for name in self.ratios} & {name.lower() for name in self.outcomes}:
                yield f"{name!r} is the name of both an outcome and a ratio. Rename the ratio."
            for name in (name for name in self.missing_as_zero if name not in self.outcome_columns):
                yield f"`missing_as_zero` names {name!r}, which is no column of `outcomes` or `ratios`."
        known = {measure.name.lower(): measure for measure in (*outcomes, *MEASURES.values())}
        asked = [str(name).lower() for name in self.metrics]
        decisive = [*filter(None, [self.primary and self.primary.lower()]), *(rule.metric for rule in self.gate)]
        for name in (name for name in (*asked, *decisive) if name not in known and self.fits("outcomes", "ratios")):
            yield f"There is no measure {name!r}. {suggest(name, known)}"
        for name in (name for name in decisive if name in known and not known[name].is_tested):
            yield f"The measure {name} is not compared between arms, so it cannot be `primary` or have a rule."
        wanted = {*(asked or known), *decisive, *(measure.name.lower() for measure in outcomes)}
        self._values["metrics"] = tuple(measure for name, measure in known.items() if name in wanted)
        if self.primary and self.primary.lower() in known:
            self._values["primary"] = known[self.primary.lower()].name
        self._values["gate"] = tuple(copy(rule) for rule in self.gate if rule.metric in known)
        for rule in self.gate:
            # A rule has its metric in lower case, and an outcome keeps the letters of its column.
            rule.metric = known[rule.metric].name
            if rule.against == PREVIOUS:
                yield f"In an A/B test, a rule's {rule.kind} is measured from the control arm. Leave `against` out."
            if rule.metric == PREFERENCE and rule.segments != [EVERYONE]:
                yield f"A rule on {PREFERENCE} cannot have segments. Leave them out."
        yield from self.settle_gate()


def check_is_first_look(findings: Findings, fetch_details: Callable[[], Sequence[Record]]) -> None:
    """Refuses to save a test that was analysed as finished, where the stored runs show that it is running."""
    asked, found = findings.config.get("impact", {}), findings.details.get("impact", {})
    is_test = "arm_sizes" in found or findings.rows(IMPACT, comparison="interleaving")
    is_declared = asked.get("running") is not None or asked.get("end") is not None or found.get("running")
    if is_test and not is_declared and _is_later_look(found, fetch_details()):
        raise ConfigError(
            "An earlier look at this A/B test is stored under the same name, and this result's intervals hold for one "
            "look only. Call `impact` again with running=True if you may look again, or with running=False if this is "
            "the planned last look. If it is another test, save it under another name."
        )


def _is_later_look(counts: Record, past_details: Sequence[Record]) -> bool:
    """Returns whether a stored run was running, or had a shorter log. A few late rows make no log longer."""
    return any(
        run.get("running")
        or counts["events"] > 1 + _LATE_SHARE * run["events"] + run["events"]
        or (run.get("last_time") and (counts.get("last_time") or 0) > run["last_time"])
        for details in past_details
        if (run := details.get("impact"))
    )
