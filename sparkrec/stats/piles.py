"""How many users differ from the commonest score. Where few do, the usual interval is too narrow and is widened.

An exact mode would cost a shuffle, so the commonest score is worked out from a few totals.
"""

import math

from sparkrec.engine import sql
from sparkrec.stats.estimates import Bounds
from sparkrec.stats.moments import Moments

# Scores this close are the same: 0.1 + 0.2 and 0.3, or 1 and a perfect score that rounding has touched.
NUDGE = 1e-9
# Scores with more excess kurtosis than an exponential distribution's are a pile, from which a few users stand out.
_PILED = 6


def anchors(bounds: Bounds) -> dict[str, float]:
    """The scores that users pile up at, by the names of their counts: a bounded metric's ends, and 0."""
    low, high = bounds
    if not math.isfinite(high - low):
        return {}
    return {"at_low": low, "at_high": high} | ({"at_zero": 0.0} if low < 0 < high else {})


def pile_totals(score: str, bounds: Bounds) -> dict[str, str]:
    """The totals that `differing_users` reads: the users at each anchor, and the kurtosis of the others' scores."""
    is_at = {name: f"abs({score} - {sql.number(at)}) < {NUDGE}" for name, at in anchors(bounds).items()}
    counts = {name: f"count_if({condition})" for name, condition in is_at.items()}
    return counts | {"kurtosis": f"kurtosis(if({' OR '.join(is_at.values())}, NULL, {score}))"} if is_at else {}


def differing_users(moments: Moments, score: str, bounds: Bounds) -> float:
    """For a bounded score. The commonest one is an anchor, or else one that all or nearly all the other users have,
    such as the 0.1 of precision@10 where nearly everyone hits their one item."""
    users, mean = moments.users, moments.means[score]
    piles = [(moments.count(name), at) for name, at in anchors(bounds).items()]
    others = users - sum(count for count, _ in piles)
    total = users * mean - sum(count * at for count, at in piles)
    all_squares = (users - 1) * moments.covariances[score, score] + users * mean * mean
    squares = all_squares - sum(count * at * at for count, at in piles)
    kurtosis = moments.totals.get("kurtosis", 0.0)
    if others > 0 and squares - total * total / others <= 1e-11 * all_squares:
        in_pile = float(others)
    else:
        # Where a small share of the users stand out from a pile, the kurtosis is about 1 over that share.
        in_pile = others - others / (kurtosis + 3) if kurtosis > _PILED else 0.0
    return users - max(in_pile, *(count for count, _ in piles))
