"""Checks single values, such as the cut-offs k, for the library, the command line and job files alike."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from sparkrec.config import limits
from sparkrec.errors import ConfigError, suggest
from sparkrec.metrics.kinds import Definition
from sparkrec.metrics.registry import ALL

Plan = TypeVar("Plan")

CutoffsLike = int | str | Iterable[int | str]

# k="all" is worked out as a cut-off that no list reaches, and is None or NULL in every result.
WHOLE_LIST = 10**9


def as_list(value: Any) -> list[Any]:
    """None, one value, several, or text with commas between them."""
    if value is None:
        return []
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return list(value) if isinstance(value, Iterable) and not isinstance(value, Mapping) else [value]


def split_assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise ConfigError(f"Expected KEY=VALUE, not {text!r}.")
    return key.strip(), value


def pairs(text: str) -> dict[str, str]:
    """From KEY=VALUE,KEY=VALUE."""
    return dict(map(split_assignment, as_list(text)))


def as_ids(name: str, value: Any) -> list[str]:
    ids = as_list(value)
    if wrong := [item for item in ids if not isinstance(item, str | Real) or str(item) == ""]:
        raise ConfigError(f"{name} must be a list of ids, and {wrong[0]!r} is none.")
    return [str(item).removesuffix(".0") if str(item)[:-2].isdigit() else str(item) for item in ids]


def check_number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> None:
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ConfigError(f"{name} must be a finite number, not {value!r}.")
    if not low <= float(value) <= high:
        allowed = f"at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise ConfigError(f"{name} must be {allowed}, not {value!r}.")


def check_whole(name: str, value: object, low: int = 0, high: float = math.inf) -> None:
    if value is not None and not isinstance(value, Integral):
        raise ConfigError(f"{name} must be a whole number, not {value!r}.")
    check_number(name, value, low, high)


def as_switch(name: str, value: object) -> bool:
    """Text is refused, since Python would take "no" for true."""
    if value is not None and (isinstance(value, str) or value not in (True, False)):
        raise ConfigError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def set_checked(spec: object, **values: object) -> None:
    """Gives a frozen dataclass, as it is made, the plain form of its fields."""
    for name, value in values.items():
        object.__setattr__(spec, name, value)


def check_name(what: str, name: object) -> None:
    if not isinstance(name, str) or not name.strip():
        raise ConfigError(f"{what} must be text that is not blank, not {name!r}.")


def time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        raise ConfigError(f"There is no time zone {name!r}. Give one such as UTC or Asia/Seoul.") from None


def as_plan(kind: type[Plan], value: object) -> Plan:
    """The object itself, or one made from a mapping with its fields."""
    if isinstance(value, kind):
        return value
    if not isinstance(value, Mapping):
        raise ConfigError(f"Expected a sparkrec.{kind.__name__}(...), not {value!r}.")
    for key in value.keys() - kind.__annotations__.keys():
        raise ConfigError(f"{kind.__name__} has no {key!r}. {suggest(key, kind.__annotations__)}")
    try:
        return kind(**value)
    except TypeError as error:
        raise ConfigError(str(error)) from None


def check_location(text: str) -> None:
    """Hadoop and Delta disagree on what these characters mean in a table's path."""
    if re.match(r"[A-Za-z]:[\\/]", text):
        raise ConfigError(
            f"The location {text} is on a Windows drive, where sparkrec cannot store runs. Run it in WSL, which has "
            f"that drive as /mnt/{text[0].lower()}."
        )
    bare = re.sub(r"^[A-Za-z][\w+.-]+:(//[^/]*)?(?=/)", "", text)
    if not text.strip() or not text.isprintable() or re.search(r"[:*?\[\]{}\\%#]", bare):
        raise ConfigError(
            f"The location {text!r} cannot be used: it must not be blank, or hold any of : * ? [ ] {{ }} \\ % #."
        )


def as_stored(k: int) -> int | None:
    return None if k == WHOLE_LIST else k


@dataclass(frozen=True)
class Cutoffs:
    """The values of k at which a run scores its lists.

    Attributes:
        all: Every cut-off, in ascending order.
        named: Those given one by one, or else a sweep's last. They are shown, and stored per user.
        is_sweep: Whether a range of values was given.
        by_metric: Where some metrics have cut-offs of their own, as in recall@500: each metric's, by its name.
    """

    all: tuple[int, ...]
    named: tuple[int, ...]
    is_sweep: bool
    by_metric: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    @classmethod
    def parse(cls, k: CutoffsLike) -> "Cutoffs":
        swept: set[int] = set()
        named: set[int] = set()
        for part in [k] if isinstance(k, range) else as_list(k):
            if isinstance(part, str) and ".." in part:
                first, _, last = part.partition("..")
                part = range(_cutoff(first.strip()), _cutoff(last.strip()) + 1)
            if not isinstance(part, range):
                named.add(WHOLE_LIST if str(part).lower() == ALL else _cutoff(part))
            elif part:
                swept.update(map(_cutoff, part))
            else:
                raise ConfigError("A sweep of k goes from the smaller value to the greater, as in 1..50.")
        if not 1 <= len(swept | named) <= limits.MAX_CUTOFFS:
            raise ConfigError(f"Give from 1 to {limits.MAX_CUTOFFS} values of k, not {len(swept | named)}.")
        if len(swept) > 1 and WHOLE_LIST in named:
            raise ConfigError(
                "A sweep over k needs precision and F1, which have no value at k='all'. Ask for each in its own run."
            )
        return cls(tuple(sorted(swept | named)), tuple(sorted(named or [max(swept)])), len(swept) > 1)

    @classmethod
    def from_stored(cls, every: Iterable[int | None], named: Iterable[int | None]) -> "Cutoffs":
        return cls(tuple(k or WHOLE_LIST for k in every), tuple(k or WHOLE_LIST for k in named), False)

    @property
    def greatest(self) -> int:
        return self.all[-1]

    def with_own(self, own: Mapping[str, Collection[int]], plain: Collection[str]) -> "Cutoffs":
        """Adds some metrics' `own` cut-offs. These cut-offs stay only for the `plain` metrics, if there are any."""
        by_metric = {name: tuple(sorted({*own.get(name, ()), *self.all * (name in plain)})) for name in (*own, *plain)}
        every = sorted(set().union(*by_metric.values()))
        named = sorted(set(self.named if plain else ()).union(*own.values()))
        return Cutoffs(tuple(every), tuple(named), self.is_sweep, by_metric)

    def of(self, *metrics: Definition) -> tuple[int, ...]:
        """Returns the cut-offs at which any of these metrics is reported."""
        return tuple(sorted({k for metric in metrics for k in self.by_metric.get(metric.name, self.all)}))

    def named_of(self, *metrics: Definition) -> list[int]:
        return [k for k in self.of(*metrics) if k in self.named]

    def only_at_own_sql(self, metric: Definition, score: str, otherwise: str) -> str:
        """Returns SQL that is `score` in the rows whose `k` is one of the metric's, and `otherwise` in the others."""
        if (own := self.of(metric)) == self.all:
            return score
        return f"if(coalesce(k, {WHOLE_LIST}) IN ({', '.join(map(str, own))}), {score}, {otherwise})"

    def stored(self, per_user_k: CutoffsLike | None) -> tuple[int | None, ...]:
        """The cut-offs whose per-user rows are stored: none for `[]` or "none"."""
        if per_user_k is None:
            return tuple(map(as_stored, self.named))
        chosen = () if as_list(per_user_k) in ([], ["none"]) else Cutoffs.parse(per_user_k).all
        if missing := sorted(set(chosen) - set(self.all)):
            lacking = as_stored(missing[0]) or ALL
            raise ConfigError(f"per_user_k has {lacking}, which is not among the values of k. Add it to k.")
        return tuple(map(as_stored, chosen))


def _cutoff(value: object) -> int:
    is_whole = isinstance(value, Integral | str) and re.fullmatch("[0-9]{1,18}", str(value))
    if not is_whole or not 1 <= int(str(value)) <= limits.MAX_K:
        raise ConfigError(f"k must be a whole number from 1 to {limits.MAX_K:,}, or 'all', not {value!r}.")
    return int(str(value))
