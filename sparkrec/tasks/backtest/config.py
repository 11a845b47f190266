"""The cuts of a backtest, and what changes in its settings and sources from cut to cut."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime, timedelta
from itertools import count as counting
from itertools import islice, pairwise, takewhile
from typing import Any

from sparkrec.config.columns import fold_name
from sparkrec.config.dates import TimeLike, from_micros, parse_duration, parse_micros, show_clock, show_duration
from sparkrec.config.rule import PREVIOUS, Rule
from sparkrec.config.source import Source
from sparkrec.config.values import as_list, as_plan
from sparkrec.errors import ConfigError, noting, raise_faults
from sparkrec.records import EVERYONE, Record
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.config.sources import ROLES, Sources
from sparkrec.tasks.split.config import SplitPlan

# The segment that has a value for each fold.
CUT = "cut"
MAX_CUTS = 100

_DAY = timedelta(days=1)
_PLACEHOLDER = re.compile(r"\{\s*cut\b[^{}]*\}")
_RELATIVE = re.compile(r"\{\s*cut\s*(?:([-+])\s*(\d{1,5}\s*[wdh]))?\s*(?::([^{}]+))?\}")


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


def names_the_cut(source: Source) -> bool:
    return _PLACEHOLDER.search(f"{source.location} {source.where}") is not None


@dataclass(frozen=True)
class BacktestPlan:
    """The arguments of `sparkrec.backtest` that say how the events are split. It explains them."""

    cuts: list[str]
    horizon: str
    step: str | None = None
    min_history: int = 0
    drop_cold_users: bool = False
    drop_cold_items: bool = False
    timezone: str = "UTC"
    grace_days: float | None = None

    def __post_init__(self) -> None:
        self.folds()

    def folds(self) -> list[Fold]:
        """Earliest first."""
        horizon = parse_duration("horizon", self.horizon)
        # A log of days without a time of day always ends a day before its window does.
        usual_grace = 1 if horizon >= _DAY else horizon / _DAY / 10
        first = SplitPlan(
            cut="2000-01-01",
            min_history=self.min_history,
            drop_cold_users=self.drop_cold_users,
            drop_cold_items=self.drop_cold_items,
            timezone=self.timezone,
            grace_days=usual_grace if self.grace_days is None else self.grace_days,
        )
        return [
            Fold(cut, replace(first, cut=show_clock(cut), end=show_clock(cut + horizon))) for cut in self._cuts(horizon)
        ]

    def starts(self) -> dict[str, float]:
        """When each fold begins, by its name: in horizons from the first cut."""
        folds, horizon = self.folds(), parse_duration("horizon", self.horizon)
        return {fold.name: (fold.cut - folds[0].cut) / horizon for fold in folds}

    def moment(self, value: TimeLike) -> datetime:
        """What a clock in the backtest's zone shows at that time."""
        return from_micros(parse_micros("A cut", value, self.timezone), self.timezone).replace(tzinfo=None)

    def describe(self) -> Record:
        """The plan as a run stores it, with every cut spelled out."""
        folds = self.folds()
        plain = {field.name: getattr(folds[0].split, field.name, None) for field in fields(BacktestPlan)}
        horizon = show_duration(parse_duration("horizon", self.horizon))
        return {key: value for key, value in plain.items() if key != "step"} | {
            "cuts": [fold.name for fold in folds],
            "horizon": horizon,
        }

    def _cuts(self, horizon: timedelta) -> list[datetime]:
        step = horizon if self.step is None else parse_duration("step", self.step)
        if self.step is not None and not any(".." in text for text in self.cuts):
            raise ConfigError("`step` only has a meaning with a range of cuts, such as 2026-06-01..2026-09-01.")
        cuts = sorted(cut for text in self.cuts for cut in self._range(text, step))
        if not cuts:
            raise ConfigError("A backtest needs `cuts`: a list of times, or a range such as 2026-06-01..2026-09-01.")
        if len(cuts) > MAX_CUTS:
            raise ConfigError(f"There are more than {MAX_CUTS} cuts. Give a longer `step`, or a shorter range.")
        for twice in (earlier for earlier, later in pairwise(cuts) if earlier == later):
            raise ConfigError(f"The cut {show_clock(twice)} comes twice.")
        return cuts

    def _range(self, text: str, step: timedelta) -> Iterable[datetime]:
        start, dots, stop = text.partition("..")
        first, last = self.moment(start.strip()), self.moment((stop if dots else start).strip())
        if last < first:
            raise ConfigError(f"The range of cuts {text} ends before it begins.")
        return islice(takewhile(lambda cut: cut <= last, (first + i * step for i in counting())), MAX_CUTS + 1)


def parse_settings(given: Mapping[str, Any], inputs: Collection[str], models: Sequence[str | None]) -> Settings:
    """As `Settings.parse`, for a backtest: it has a train and a truth, and its rules may name the segment `cut`."""
    faults: list[str] = []
    rules = []
    for rule in as_list(given.get("gate")):
        with noting(faults):
            rules.append(as_plan(Rule, rule))
    others = {"gate": [*map(_without_cut, rules)], "segment_by": _not_cut(as_list(given.get("segment_by")))}
    with noting(faults):
        settings = Settings.parse({**given, **others}, {*inputs, "train", "truth"}, models)
        if settings.reads_every_item:
            faults.append("A backtest keeps only scores. For keep_lists or item_groups, evaluate one cut.")
        faults += [
            f"The rule on {rule.metric} names the segment {CUT!r}, but that metric is judged only for everyone."
            for rule in rules
            if rule != _without_cut(rule) and not settings.metric(rule.metric).has_segments
        ]
        faults += [
            f"The rule on {rule.metric} names the segment {CUT!r}, but the previous run has other cuts. Judge the "
            "pooled figure against it, or each cut against a control."
            for rule in rules
            if rule != _without_cut(rule) and rule.against == PREVIOUS
        ]
    raise_faults(faults)
    gate = (replace(parsed, segments=rule.segments) for parsed, rule in zip(settings.gate, rules, strict=True))
    return replace(settings, gate=tuple(gate))


def of_one_fold(settings: Settings) -> Settings:
    """A fold on its own has no segment `cut`."""
    return replace(settings, gate=tuple(map(_without_cut, settings.gate)))


def _without_cut(rule: Rule) -> Rule:
    return replace(rule, segments=_not_cut(rule.segments) or [EVERYONE])


def _not_cut(names: Iterable[str]) -> list[str]:
    return [name for name in names if fold_name(str(name)) != CUT]
