"""The values of k."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

from sparkrec.config import limits
from sparkrec.config.values import as_list
from sparkrec.errors import ConfigError
from sparkrec.metrics.registry import ALL

CutoffsLike = int | str | Iterable[int | str]

# k="all" is worked out as a cut-off that no list reaches, and is None or NULL in every result.
WHOLE_LIST = 10**9


def as_stored(k: int) -> int | None:
    return None if k == WHOLE_LIST else k


@dataclass(frozen=True)
class Cutoffs:
    """`named` are the values given one by one, or else a sweep's last. They are shown, and stored per user."""

    all: tuple[int, ...]
    named: tuple[int, ...]
    is_sweep: bool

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
