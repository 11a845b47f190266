"""What a backtest is asked for."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import count as counting
from itertools import islice, pairwise, takewhile
from typing import Any

from sparkrec.config import kinds
from sparkrec.config.columns import fold_name
from sparkrec.config.common import Dated
from sparkrec.config.dates import TimeLike, from_micros, parse_micros, show_clock
from sparkrec.config.kinds import Named
from sparkrec.config.options import Option
from sparkrec.config.rule import PREVIOUS
from sparkrec.config.source import Source, SourceLike
from sparkrec.errors import ConfigError, noting
from sparkrec.records import CUT, Record
from sparkrec.tasks.backtest.fold import Fold
from sparkrec.tasks.backtest.models import Model
from sparkrec.tasks.evaluate.config.scoring import ScoringConfig
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.split.config import SplitPlan, WhoIsTested

MAX_CUTS = 100

_DAY = timedelta(days=1)


def _models(_: str, given: object) -> Named:
    """A dict within a dict has a source for each cut, so it is never one source of scores."""
    return Named(given.items()) if isinstance(given, Mapping) else kinds.as_named(given)


_MODELS = replace(kinds.NAMED_SOURCES, parse=_models, sources=None)


class BacktestConfig(WhoIsTested, Dated, ScoringConfig):
    """Split an event log at several points in time, evaluate at each, and pool the results.

    Each cut makes one fold. Its training set is every event before the cut, and its truth is the events within
    `horizon` after it.

    The segment `cut` has each fold's figures. The overall figures are means over all pairs of user and cut. Their
    intervals allow for variation both between users and between folds.

    >>> log = spark.sql("SELECT 1 AS user_id, 7 AS item_id, date_add('2026-09-01', int(id)) AS timestamp FROM range(3)")
    >>> result = sparkrec.backtest(log, baselines="popular", cuts="2026-09-02..2026-09-03", horizon="1d", metrics="mrr")
    >>> result.value("mrr@10", segment=("cut", "2026-09-03"))
    1.0
    """

    events: Option["SourceLike", Source] = Option(kinds.SOURCE, "The event log.", kw_only=False)
    models: Option[Any, Named] = Option(
        _MODELS,
        "The models, by name. Each is a source with `{cut}` in its path or row filter. In Python it can also be a "
        "function that takes train and returns lists, or a dict with a source for each cut. Leave this out to test "
        "only `baselines`.",
        default=None,
        kw_only=False,
        key="recs",
        is_shared=True,
    )
    cuts: Option[TimeLike | Iterable[TimeLike], tuple[str, ...]] = Option(
        kinds.each(str, str, "TIME,...|FIRST..LAST"),
        'The times at which to split the log: a list, or a range such as "2026-06-01..2026-09-01". Relative dates '
        'such as "{as_of-14d}" work too.',
    )
    horizon: Option[str | timedelta, timedelta] = Option(
        kinds.DURATION, "The length of the test period after each cut, such as 14d."
    )
    step: Option[str | timedelta | None, timedelta | None] = Option(
        kinds.DURATION, "How far apart the cuts of a range are; by default the horizon.", default=None
    )
    grace_days: Option[float | None, float | None] = Option(
        kinds.number("DAYS", 0),
        "How many days before the end of the last test period the data may stop. The default is 1, or a tenth of the "
        "horizon if that is shorter than a day.",
        default=None,
    )

    @property
    def model_names(self) -> Sequence[str | None]:
        return [name or ("model" if callable(given) else None) for name, given in self.models]

    @property
    def inputs(self) -> list[str]:
        return [*super().inputs, "train", "truth"]

    @property
    def own_segments(self) -> Collection[str]:
        return [CUT]

    @property
    def of_one_fold(self) -> Settings:
        """A fold on its own has no segment `cut`."""
        return self.replaced(gate=tuple(rule.without_segment(CUT) for rule in self.gate))

    def with_context(self, given: Record) -> Record:
        return self.with_dates(given, "cuts")

    def settle(self) -> Iterator[str]:
        self._values["segment_by"] = tuple(_not_cut(self.segment_by))
        yield from super().settle()
        if self.reads_every_item:
            yield "A backtest keeps only scores. For keep_lists or item_groups, evaluate one cut."
        for rule in (
            rule for rule in self.gate if rule.against == PREVIOUS and CUT in map(fold_name, rule.segment_names)
        ):
            yield (
                f"The rule on {rule.metric} names the segment {CUT!r}, but the previous run has other cuts. Judge the "
                "pooled figure against it, or each cut against a control."
            )
        faults: list[str] = []
        with noting(faults):
            self.each_model()
        yield from faults

    def folds(self) -> list[Fold]:
        """Earliest first."""
        # A log of days without a time of day always ends a day before its window does.
        usual_grace = 1 if self.horizon >= _DAY else self.horizon / _DAY / 10
        grace_days = usual_grace if self.grace_days is None else self.grace_days
        alike: Record = self.stored([*WhoIsTested.options, "timezone"]) | {"grace_days": grace_days}
        return [
            Fold(cut, SplitPlan(cut=show_clock(cut), end=show_clock(cut + self.horizon), **alike))
            for cut in self._cuts()
        ]

    def each_model(self) -> list[Model]:
        folds = self.folds()
        return [Model.parse(name, given, folds, self.moment) for name, given in self.models]

    def starts(self) -> dict[str, float]:
        """When each fold begins, by its name: in horizons from the first cut."""
        folds = self.folds()
        return {fold.name: (fold.cut - folds[0].cut) / self.horizon for fold in folds}

    def moment(self, value: TimeLike) -> datetime:
        """What a clock in the backtest's zone shows at that time."""
        return from_micros(parse_micros("A cut", value, self.timezone), self.timezone).replace(tzinfo=None)

    def as_stored(self) -> Record:
        """With every cut spelled out."""
        folds = self.folds()
        of_folds = folds[0].split.stored([*WhoIsTested.options, "timezone", "grace_days"])
        own = {"cuts": [fold.name for fold in folds]} | self.stored(["horizon"]) | of_folds
        return super().as_stored() | {self.task_name(): own}

    def given_sources(self) -> list[tuple[str, Source]]:
        """All but the events come once for each cut."""
        events, *others = super().given_sources()
        lists = [(m.name or "recommendations", m.lists) for m in self.each_model() if isinstance(m.lists, Source)]
        return [events, *((role, fold.fill(source)) for fold in self.folds() for role, source in (*lists, *others))]

    def _cuts(self) -> list[datetime]:
        step = self.step or self.horizon
        if self.step is not None and not any(".." in text for text in self.cuts):
            raise ConfigError("`step` can only be used with a range of cuts, such as 2026-06-01..2026-09-01.")
        cuts = sorted(cut for text in self.cuts for cut in self._range(text, step))
        if not cuts:
            raise ConfigError("A backtest needs `cuts`: a list of times, or a range such as 2026-06-01..2026-09-01.")
        if len(cuts) > MAX_CUTS:
            raise ConfigError(f"There are more than {MAX_CUTS} cuts. Give a longer `step`, or a shorter range.")
        for twice in (earlier for earlier, later in pairwise(cuts) if earlier == later):
            raise ConfigError(f"The cut {show_clock(twice)} appears twice.")
        return cuts

    def _range(self, text: str, step: timedelta) -> Iterable[datetime]:
        start, dots, stop = text.partition("..")
        first, last = self.moment(start.strip()), self.moment((stop if dots else start).strip())
        if last < first:
            raise ConfigError(f"The range of cuts {text} ends before it begins.")
        return islice(takewhile(lambda cut: cut <= last, (first + i * step for i in counting())), MAX_CUTS + 1)


def _not_cut(names: Iterable[str]) -> list[str]:
    return [name for name in names if fold_name(str(name)) != CUT]
