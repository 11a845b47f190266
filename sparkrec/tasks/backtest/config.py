"""The arguments of `backtest`, with its models and its cuts."""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import count as counting
from itertools import islice, pairwise, takewhile
from typing import TYPE_CHECKING, Any

from sparkrec.config import kinds
from sparkrec.config.columns import fold_name
from sparkrec.config.common import Dated
from sparkrec.config.dates import TimeLike, from_micros, parse_duration, parse_micros, show_clock
from sparkrec.config.kinds import Named
from sparkrec.config.options import Option
from sparkrec.config.rule import PREVIOUS
from sparkrec.config.source import Source, SourceLike, as_source, is_score_dict
from sparkrec.errors import ConfigError, noting
from sparkrec.records import CUT, Record
from sparkrec.tasks.evaluate.config.calls import ScoringConfig
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.config.values import ROLES, Sources
from sparkrec.tasks.split.config import SplitPlan, WhoIsTested

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


MAX_CUTS = 100

_DAY = timedelta(days=1)

_PLACEHOLDER = re.compile(r"\{\s*cut\b[^{}]*\}")
_RELATIVE = re.compile(r"\{\s*cut\s*(?:([-+])\s*(\d{1,5}\s*[wdh]))?\s*(?::([^{}]+))?\}")

log = logging.getLogger(__name__)


def _models(_: str, given: object) -> Named:
    """A dict within a dict has a source for each cut, so it is never one source of scores."""
    return Named(given.items()) if isinstance(given, Mapping) else kinds.as_named(given)


_MODELS = replace(kinds.NAMED_SOURCES, parse=_models, sources=None)


@dataclass(frozen=True)
class Fold:
    """One cut. Its times are as a clock in the backtest's zone shows them."""

    cut: datetime
    split: SplitPlan

    @property
    def name(self) -> str:
        return show_clock(self.cut)

    def fill(self, source: Source) -> Source:
        """With `{cut}`, `{cut-1d}` or `{cut:%Y/%m/%d}` filled in, in its path and its row filter."""
        data = source.data if source.location is None else _PLACEHOLDER.sub(self._filled, source.location)
        return replace(source, data=data, where=source.where and _PLACEHOLDER.sub(self._filled, source.where))

    def fill_all(self, sources: Sources) -> Sources:
        given = {role: getattr(sources, role) for role in (*ROLES, "population")}
        filled: Record = {role: self.fill(source) for role, source in given.items() if isinstance(source, Source)}
        return replace(sources, recs=tuple((name, self.fill(source)) for name, source in sources.recs), **filled)

    def _filled(self, placeholder: re.Match[str]) -> str:
        found = _RELATIVE.fullmatch(placeholder[0])
        if not found:
            raise ConfigError(f"{placeholder[0]} is not like {{cut}}, {{cut-1d}} or {{cut:%Y/%m/%d}}.")
        sign, length, form = found.groups()
        moment = self.cut + int(f"{sign}1") * parse_duration(placeholder[0], length) if length else self.cut
        return moment.strftime(form) if form else show_clock(moment)


@dataclass(frozen=True)
class BacktestModel:
    """`lists` is a source, which may name the cut; a source for each cut by its name; or a function of train.

    A source without a `name` is named by its model column.
    """

    name: str | None
    lists: Source | Mapping[str, Source] | Callable[["DataFrame"], Any]

    @classmethod
    def parse(
        cls, name: str | None, given: Any, folds: Sequence[Fold], moment: Callable[[TimeLike], datetime]
    ) -> "BacktestModel":
        if callable(given):
            return cls(name or "model", given)
        if not isinstance(given, Mapping | list | tuple) or is_score_dict(given):
            return cls(name, as_source(given))
        if isinstance(given, Mapping):
            by_time = {moment(cut): source for cut, source in given.items()}
            for fold in (fold for fold in folds if fold.cut not in by_time):
                raise ConfigError(f"The model {name!r} has no source for the cut {fold.name}.")
            return cls(name, {fold.name: as_source(by_time[fold.cut]) for fold in folds})
        raise ConfigError(f"The model {name!r} is a list. Say which source is for which cut: {{cut: source, ...}}.")

    @property
    def unchanging_name(self) -> str | None:
        """What to call a model that has the same lists at every cut; None for any other."""
        if isinstance(self.lists, Source) and not names_the_cut(self.lists):
            return self.name or self.lists.short_name
        return None

    def source(self, fold: Fold, train: Callable[[Fold], "DataFrame"]) -> Source:
        if isinstance(self.lists, Source):
            return self.lists
        if isinstance(self.lists, Mapping):
            return self.lists[fold.name]
        log.info("Fitting %s", self.name)
        lists = self.lists(train(fold))
        try:
            return as_source(lists)
        except ConfigError as error:
            raise ConfigError(f"The function for {self.name!r} must return its recommendations. {error}") from None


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

    def each_model(self) -> list[BacktestModel]:
        folds = self.folds()
        return [BacktestModel.parse(name, given, folds, self.moment) for name, given in self.models]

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


def names_the_cut(source: Source) -> bool:
    return _PLACEHOLDER.search(f"{source.location} {source.where}") is not None
