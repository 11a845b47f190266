"""How many users differ from the commonest score. Where few do, the usual interval is too narrow and is widened.

An exact mode would cost a shuffle, so the commonest score is worked out from a few totals.
"""

import math
from collections.abc import Sequence

from sparkrec.engine import sql
from sparkrec.stats.estimates import Bounds
from sparkrec.stats.moments import Moments

# Scores this close are the same: 0.1 + 0.2 and 0.3, or 1 and a perfect score that rounding has touched.
NUDGE = 1e-9
# Scores with more kurtosis than an exponential distribution's are a pile, from which a few users stand out.
_PILED = 9
POWERS = {"cubes": 3, "fourth_powers": 4}


def anchors(bounds: Bounds) -> dict[str, float]:
    """The scores that users pile up at, by the names of their counts: a bounded metric's ends, and 0."""
    low, high = bounds
    if not math.isfinite(high - low):
        return {}
    return {"at_low": low, "at_high": high} | ({"at_zero": 0.0} if low < 0 < high else {})


def pile_totals(score: str, bounds: Bounds) -> dict[str, str]:
    """The totals that `differing_users` reads: the users at each anchor, and the sums of the third and fourth powers.
    Spark's own `kurtosis` would slow a whole evaluation by a tenth."""
    counts = {name: f"count_if(abs({score} - {sql.number(at)}) < {NUDGE})" for name, at in anchors(bounds).items()}
    powers = {name: f"sum({' * '.join([f'double({score})'] * power)})" for name, power in POWERS.items()}
    return counts | powers if counts else {}


def differing_users(moments: Moments, score: str, bounds: Bounds) -> float:
    """For a bounded score. The commonest one is an anchor, or else one that all or nearly all the other users have,
    such as the 0.1 of precision@10 where nearly everyone hits their one item."""
    users, mean = moments.users, moments.means[score]
    piles = [(moments.count(name), at) for name, at in anchors(bounds).items()]
    others = users - sum(count for count, _ in piles)
    squares = (users - 1) * moments.covariances[score, score] + users * mean * mean
    sums = [users * mean, squares, *(moments.totals.get(name, 0.0) for name in POWERS)]
    in_pile = 0.0
    if others > 0:
        off_anchors = [total - sum(count * at**power for count, at in piles) for power, total in enumerate(sums, 1)]
        in_pile = others * _share_in_pile([total / others for total in off_anchors], 1e-11 * squares / others)
    return users - max(in_pile, *(count for count, _ in piles))


def _share_in_pile(powers: Sequence[float], rounding: float) -> float:
    """From the means of some scores' first four powers. A variance up to `rounding` is none."""
    mean, square, cube, fourth = powers
    variance = square - mean**2
    if variance <= rounding:
        return 1.0
    # Where a small share of the users stand out from a pile, the kurtosis is about 1 over that share.
    kurtosis = (fourth - 4 * mean * cube + 6 * mean**2 * square - 3 * mean**4) / variance**2
    return 1 - 1 / kurtosis if kurtosis > _PILED else 0.0
