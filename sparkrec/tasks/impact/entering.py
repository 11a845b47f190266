"""Whether the arms were filled at the same times. One that was opened late or ramped up had less time to buy."""

import math
from typing import NamedTuple

from sparkrec.errors import InputError

# In standard errors. Chance goes beyond the first once in ten thousand times, and beyond the second, in a given
# direction, once in a thousand.
_ENTERED_APART, _SEEN_APART = 3.9, 3.1
# Arms that were assigned in one batch may be minutes apart.
_LEAST_DAYS = 1 / 24
_ENOUGH_USERS = 30


class Times(NamedTuple):
    """Of one time for each of an arm's `users`, in days."""

    users: int
    mean: float
    variance: float


class Filling(NamedTuple):
    """When an arm's users `entered`, and the mean time at which each was `seen` with that arm."""

    entered: Times
    seen: Times


def filling_sql(entered: str, seen: str) -> str:
    """An aggregate of two times per user, which are NULL for a user who never entered. `read_filling` reads it."""
    each = (f"struct(count({time}), avg({time}), var_pop({time}))" for time in (entered, seen))
    return f"struct({', '.join(each)})"


def read_filling(found: tuple[tuple[int, float, float], tuple[int, float, float]]) -> Filling:
    return Filling(*(Times(*times) for times in found))


def days_later(arm: Filling, control: Filling) -> float:
    """How much later the arm was filled than the control; 0 unless that is beyond doubt.

    In a log, an arm that makes its users more active has earlier first events too. But then its later events are
    no earlier, while a change of the split moves them all.
    """
    if min(arm.entered.users, control.entered.users) < _ENOUGH_USERS:
        return 0.0
    (gap, error), (seen_gap, seen_error) = map(_gap, arm, control)
    is_apart = abs(gap) > max(_ENTERED_APART * error, _LEAST_DAYS)
    return gap if is_apart and math.copysign(1, gap) * seen_gap > _SEEN_APART * seen_error else 0.0


def _gap(ours: Times, theirs: Times) -> tuple[float, float]:
    """With its standard error."""
    pooled = (ours.users * ours.variance + theirs.users * theirs.variance) / (ours.users + theirs.users)
    return ours.mean - theirs.mean, math.sqrt(pooled * (1 / ours.users + 1 / theirs.users))


def refuse_uneven_entry(fillings: dict[str, Filling], arm: str, control: str, label: str) -> None:
    """A `window` would not mend it, since those who come early are the keener users, and they see other days."""
    if fillings.keys() >= {arm, control} and (gap := days_later(fillings[arm], fillings[control])):
        raise InputError(
            f"{label}: on average, the users of {arm!r} entered {abs(gap):.2f} days "
            f"{'later' if gap > 0 else 'earlier'} than those of {control!r}, which would pass for an effect. An arm "
            "may have been opened late or ramped up. Give as `assignments` (--assignments) only the users who first "
            "entered while the split stayed the same, for example with `where`, and give that split as `arm_shares`."
        )
