"""What makes a test's log so lopsided that no effect may be claimed from it, beside arms of the wrong sizes."""

from collections.abc import Iterator, Mapping
from datetime import date
from typing import TypedDict

from sparkrec.report.figures import percent
from sparkrec.stats.distribution import normal_p
from sparkrec.stats.moments import Moments, ratio

# The usual bar for a sample ratio mismatch: a sound test trips it once in a thousand.
IMPLAUSIBLE = 0.001
# Of the test's users. Real tests have a few in two arms, and a few who entered since the orders were last loaded.
_MANY = 0.1
_ENOUGH_CASES = 10
# The least gap between two arms' shares of missing values that counts, however sure it is.
_LEAST_GAP = 0.01


class Flaw(TypedDict):
    """What was `found` is a clause about the test, and the `advice` is whole sentences."""

    found: str
    advice: str


def users_in_several_arms(several: int, others: int) -> Iterator[Flaw]:
    """Those who stayed in one arm are the less active ones, and what they saw may be why they stayed."""
    if several >= _ENOUGH_CASES and (share := several / (several + others)) > _MANY:
        yield Flaw(
            found=f"{percent(share, decimals=0)} of its users ({several:,}) are in more than one arm",
            advice="If the rows are from several tests, keep one with `where`. If a roll-out followed, give `end`.",
        )


def events_end_early(unseen: int, users: int, events: int, last_day: date) -> Iterator[Flaw]:
    """The `unseen` users entered after the log's `last_day`. A log of very few `events` may end early by chance."""
    if (share := unseen / users) > _MANY and (1 - share) ** events < IMPLAUSIBLE:
        yield Flaw(
            found=f"its events end on {last_day}, before {percent(share, decimals=0)} of its users had entered",
            advice="Add the later events, or give an `end` up to which the events are complete.",
        )


def missing_unevenly(arms: Mapping[str, Moments], arm: str, control: str, rows: str, value: str) -> Iterator[Flaw]:
    """A missing `value` adds nothing, so the arm in which more of the `rows` lack it would seem to be lower.

    The moments are of each user's rows on which the value is `due`, and of those `lacking` it.
    """
    both = [arms[name] for name in (arm, control) if name in arms and arms[name].sum("due")]
    if len(both) < 2:
        return
    dues = [each.sum("due") for each in both]
    ours, theirs = (each.sum("lacking") / each.sum("due") for each in both)
    if abs(ours - theirs) < _LEAST_GAP or both[ours < theirs].sum("lacking") < _ENOUGH_CASES:
        return
    # The user is the unit, since one user's app may lose all their values.
    pooled = both[0].joined(both[1])
    variance = pooled.variance(pooled.gradient(ratio("lacking", "due"))) * sum(dues) ** 2 / (dues[0] * dues[1])
    if normal_p((ours - theirs) / variance**0.5) < IMPLAUSIBLE:
        yield Flaw(
            found=f"{percent(ours)} of the {rows} in {arm} have no {value}, against {percent(theirs)} in {control}",
            advice="Fill in the values, with 0 where that is meant, or name only `metrics` and `outcomes` that need "
            "none of them.",
        )
