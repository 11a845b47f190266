"""The values of k."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

from sparkrec.errors import ConfigError
from sparkrec.spec import limits
from sparkrec.spec.values import as_list

CutoffsLike = int | str | Iterable[int | str]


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
                named.add(_cutoff(part))
            elif part:
                swept.update(map(_cutoff, part))
            else:
                raise ConfigError("A sweep of k goes from the smaller value to the greater, as in 1..50.")
        if not 1 <= len(swept | named) <= limits.MAX_CUTOFFS:
            raise ConfigError(f"Give from 1 to {limits.MAX_CUTOFFS} values of k, not {len(swept | named)}.")
        return cls(tuple(sorted(swept | named)), tuple(sorted(named or [max(swept)])), len(swept) > 1)

    def stored(self, per_user_k: CutoffsLike | None) -> tuple[int, ...]:
        """The cut-offs whose per-user rows are stored: none for `[]` or "none"."""
        if per_user_k is None:
            return self.named
        chosen = () if as_list(per_user_k) in ([], ["none"]) else Cutoffs.parse(per_user_k).all
        if missing := sorted(set(chosen) - set(self.all)):
            raise ConfigError(f"per_user_k has {missing[0]}, which is not among the values of k. Add it to k.")
        return chosen


def _cutoff(value: object) -> int:
    is_whole = isinstance(value, Integral | str) and re.fullmatch("[0-9]{1,18}", str(value))
    if not is_whole or not 1 <= int(str(value)) <= limits.MAX_K:
        raise ConfigError(f"k must be a whole number from 1 to {limits.MAX_K:,}, not {value!r}.")
    return int(str(value))
