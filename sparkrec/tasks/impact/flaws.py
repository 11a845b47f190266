"""What makes a test's log so lopsided that no effect may be claimed from it, beside arms of the wrong sizes."""

from collections.abc import Iterator, Mapping
from datetime import date
from typing import NamedTuple, TypedDict

from sparkrec.report.figures import percent
from sparkrec.stats.distribution import normal_p

# The usual bar for a sample ratio mismatch: a sound test trips it once in a thousand.
IMPLAUSIBLE = 0.001
# Of the test's users. Real tests have a few in two arms, and a few who entered since the orders were last loaded.
_MANY = 0.1
_ENOUGH_CASES = 10
# The least gap between two arms' shares of missing amounts that counts, however sure it is.
_LEAST_GAP = 0.01


class Flaw(TypedDict):
    """What was `found` is a clause about the test, and the `advice` is whole sentences."""

    found: str
    advice: str


class Amounts(NamedTuple):
    """Sums over an arm's users, of their `sales` (purchases and returns) and of those `lacking` an amount."""

    sales: float
    lacking: float
    sales_squared: float
    lacking_squared: float
    product: float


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


def amounts_lacking_unevenly(arms: Mapping[str, Amounts], arm: str, control: str) -> Iterator[Flaw]:
    """A missing amount adds no revenue, so the arm that lacks more of them would seem to earn less."""
    both = [arms[name] for name in (arm, control) if name in arms and arms[name].sales]
    if len(both) < 2:
        return
    ours, theirs = (each.lacking / each.sales for each in both)
    worse = both[0] if ours > theirs else both[1]
    if abs(ours - theirs) < _LEAST_GAP or worse.lacking < _ENOUGH_CASES:
        return
    pooled = Amounts(*map(sum, zip(*both, strict=True)))
    share = pooled.lacking / pooled.sales
    # The user is the unit, since one user's app may lose all their amounts.
    residuals = pooled.lacking_squared - 2 * share * pooled.product + share**2 * pooled.sales_squared
    variance = residuals / (both[0].sales * both[1].sales)
    if normal_p((ours - theirs) / variance**0.5) < IMPLAUSIBLE:
        yield Flaw(
            found=f"{percent(ours)} of the purchases and returns in {arm} have no amount, against {percent(theirs)} "
            f"in {control}",
            advice="Fill in the amounts, with 0 for what was free, or name only `metrics` that need none, such as "
            "buyer_share.",
        )
