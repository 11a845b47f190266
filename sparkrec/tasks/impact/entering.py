"""When users entered a test: whether the arms were filled at the same times, and how fast they fill now."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from sparkrec.config.dates import parse_micros
from sparkrec.data.log_end import Day
from sparkrec.errors import InputError
from sparkrec.stats.moments import Moments
from sparkrec.tasks.impact.periods import DAY, Period, end_of_log, micros_in

# In standard errors. Chance goes beyond the first once in ten thousand times, and beyond the second, in a given
# direction, once in a thousand.
_ENTERED_APART, _SEEN_APART = 3.9, 3.1
# Arms that were assigned in one batch may be minutes apart.
_LEAST_DAYS = 1 / 24
_ENOUGH_USERS = 30


class Recent(NamedTuple):
    """The last week of a test, or the last half of a shorter one. `until` is in microseconds."""

    until: int
    days: int

    @classmethod
    def of(cls, period: Period, days: Sequence[Day], zone: str) -> "Recent":
        return cls(parse_micros("", end_of_log(days, period), zone), min(max(int(period.days / 2), 1), 7))

    def holds_sql(self, time: str) -> str:
        return f"{time} >= {self.until - self.days * micros_in(DAY)}L AND {time} < {self.until}L"

    def growth(self, entered: int, users: int) -> float | None:
        """The users who `entered` on each of these days, as a share of all. None if they are only stragglers."""
        return entered / self.days / users if entered > 1 + users / 1000 else None


def days_later(arm: Moments, control: Moments) -> float:
    """How much later the arm was filled than the control; 0 unless that is beyond doubt.

    The moments are of two times in days: when each user `entered`, and the mean time at which they were `seen`.
    In a log, an arm that makes its users more active has earlier first events too. But then its later events are
    no earlier, while a change of the split moves them all.
    """
    if min(arm.users, control.users) < _ENOUGH_USERS:
        return 0.0
    (gap, error), (seen_gap, seen_error) = _gap(arm, control, "entered"), _gap(arm, control, "seen")
    is_apart = abs(gap) > max(_ENTERED_APART * error, _LEAST_DAYS)
    return gap if is_apart and math.copysign(1, gap) * seen_gap > _SEEN_APART * seen_error else 0.0


def _gap(arm: Moments, control: Moments, name: str) -> tuple[float, float]:
    """The difference of two means, with its pooled standard error."""
    squares = sum((side.users - 1) * side.covariances[name, name] for side in (arm, control))
    return arm.means[name] - control.means[name], math.sqrt(squares / (arm.users * control.users))


def refuse_uneven_entry(fillings: dict[str, Moments], arm: str, control: str, label: str, *, has_entries: bool) -> None:
    """An arm that was opened late or ramped up had less time to buy.

    A `window` would not mend it, since those who come early are the keener users, and they see other days.
    """
    if fillings.keys() >= {arm, control} and (gap := days_later(fillings[arm], fillings[control])):
        by_events = " That is by their first events. If they did enter alike, add each user's time of entering."
        raise InputError(
            f"{label}: on average, the users of {arm!r} entered {abs(gap):.2f} days "
            f"{'later' if gap > 0 else 'earlier'} than those of {control!r}, which would pass for an effect. An arm "
            "may have been opened late or ramped up. Give as `assignments` (--assignments) only the users who first "
            "entered while the split stayed the same, for example with `where`, and give that split as `arm_shares`."
            + ("" if has_entries else by_events)
        )
