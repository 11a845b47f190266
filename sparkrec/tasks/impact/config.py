"""What a measurement of business effect is asked for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise

from sparkrec.config import kinds
from sparkrec.config.common import TaskConfig, Zoned
from sparkrec.config.dates import TimeLike, from_micros, parse_micros
from sparkrec.config.options import Flag, Kind, Option
from sparkrec.config.source import Source, SourceLike
from sparkrec.config.values import as_list, check_number, split_assignment
from sparkrec.errors import ConfigError, noting, suggest

EVENT_NAMES = {
    "impression": ["impression"],
    "click": ["click"],
    "view": ["view"],
    "interest": ["interest", "zoom", "review", "reviews", "wishlist", "wish_list"],
    "purchase": ["purchase"],
    "return": ["return", "refund"],
}
PERIODS = ("day", "week", "month")
TIMES = ("launch", "start", "end")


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


_EVENT_NAMES = "The log's names for impression, click, view, interest, purchase and return."


class ImpactPlan(Zoned):
    """What is asked of any log."""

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
        "The values of the `recommended` column that mean yes, where it names placements.",
        default=None,
    )
    control_arm: Option[str | None, str | None] = Option(
        Kind(kinds.optional(lambda _, arm: str(arm)), str, "ARM"),
        "The arm that the others are compared with; by default the one called control, or else A.",
        default=None,
    )
    arm_shares: Option[Mapping[str, float] | None, dict[str, float]] = Option(
        kinds.mapping(_arm_share, float, "ARM=SHARE,..."),
        "The share of users that each arm was meant to get; by default equal ones.",
        default=None,
    )
    launch: Option[TimeLike | None, TimeLike | None] = Option(
        kinds.TIME, "Compare the time after this with as long a time before it.", default=None
    )
    start: Option[TimeLike | None, TimeLike | None] = Option(
        kinds.TIME, "Only events from this time on count. By default the period is read from the log.", default=None
    )
    end: Option[TimeLike | None, TimeLike | None] = Option(
        kinds.TIME, "Only events before this time count.", default=None
    )
    period: Option[str, str] = Option(kinds.choice(PERIODS), "The step of the shares over time.", default="week")
    costs: Option[Costs | None, Costs | None] = Option(
        kinds.block(Costs, "setup=N,per_day=N,margin=N"), "What the break-even date is worked out from.", default=None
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
        """One of the `TIMES`, in microseconds since 1970."""
        value = getattr(self, name)
        return None if value is None else parse_micros(name, value, self.timezone)

    def clock(self, name: str) -> datetime | None:
        """One of the `TIMES`, as a clock in the plan's zone shows it."""
        micros = self.micros(name)
        return None if micros is None else from_micros(micros, self.timezone).replace(tzinfo=None)

    def names_of(self, kind: str) -> list[str]:
        """The log's names for a kind of event. A name that the user has given to a kind has no other."""
        taken = {name for names in self.event_names.values() for name in names}
        return self.event_names.get(kind) or [name for name in EVENT_NAMES[kind] if name not in taken]


class ImpactConfig(ImpactPlan, TaskConfig):
    """Measure clicks, sales and the break-even date from an event log.

    The result's `impact` has the rows.

    >>> log = spark.sql("VALUES (1, 'impression'), (1, 'click'), (2, 'impression')").toDF("user_id", "event")
    >>> sparkrec.impact(log).impact.select("measure", "value").first()
    Row(measure='click_through_rate', value=0.5)
    """

    events: Option["SourceLike", Source] = Option(
        # A job may also split a log of `events`, so a run stores this one under the task's name.
        replace(kinds.SOURCE, sources=lambda _, source: [("impact", source)]),
        "One row per event, with a user and the event's name. Further columns give further measures.",
        kw_only=False,
    )
