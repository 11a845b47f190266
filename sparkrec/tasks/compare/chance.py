"""Whether chance alone could explain a figure's change between two runs."""

import math

from sparkrec.stats.distribution import ALPHA, critical_z
from sparkrec.tasks.compare.pair import Both
from sparkrec.tasks.compare.rows import ChangeRow


def may_be_unchanged_for_same_users(row: ChangeRow) -> bool:
    """Whether the users in both runs have an interval of their change, and it includes 0."""
    low, high = row["ci_low"], row["ci_high"]
    return low is not None and high is not None and low <= 0 <= high


def is_within_chance(row: ChangeRow, both: Both) -> bool:
    """Neither the users in both runs nor all users together have clearly moved. A figure without an error has."""
    low, high, shared = row["ci_low"], row["ci_high"], row["users_in_both"] or 0
    was, now = both.overall
    if low is not None and high is not None:
        if not may_be_unchanged_for_same_users(row):
            return False
        if shared == was["users"] == now["users"]:
            return True
    if was["standard_error"] is None or now["standard_error"] is None:
        return False
    z, variance = critical_z(ALPHA), was["standard_error"] ** 2 + now["standard_error"] ** 2
    if low is not None and high is not None:
        # The users in both runs move the two means together, so twice their covariance comes off.
        of_scores = sum((each["standard_error"] or 0) ** 2 * each["users"] for each in (was, now))
        of_gaps = ((high - low) / (2 * z)) ** 2 * shared
        variance -= shared * (of_scores - of_gaps) / (was["users"] * now["users"])
    return abs(row["change"] or 0) < z * math.sqrt(max(variance, 0))
