"""A change that chance could explain is called that, and is given no cause."""

import numpy as np
import pytest
from scipy import stats

from sparkrec.metrics.registry import find_metric
from sparkrec.tasks.compare.pair import Both
from sparkrec.tasks.compare.sentence import explain
from tests.stats.samples import contrast_of

CHANCE = "which chance alone could explain."


def sentence(was, now, shared, lost=0):
    """The first `shared` users of both runs are the same."""
    paired = contrast_of(now[:shared], was[:shared]).margin() if shared else None
    low, high = paired.interval() if paired else (None, None)
    change, of_same = now.mean() - was.mean(), paired.value if paired else 0
    row = {"model": "als", "metric": "ndcg", "k": 10, "change": change, "relative_change": change / was.mean()}
    row |= {"users_in_both": shared, "ci_low": low, "ci_high": high}
    causes = {
        "users_left": (len(was) - shared, change - of_same),
        "users_joined": (len(now) - shared, 0),
        "lost_list": (lost, 0),
        "gained_list": (0, 0),
        "same_service": (shared - lost, of_same),
    }
    parts = [{"cause": cause, "users": users, "contribution": part} for cause, (users, part) in causes.items()]
    summaries = (
        {"value": each.mean(), "standard_error": stats.sem(each), "users": len(each), "users_served": len(each)}
        | dict.fromkeys(["requests", "ci_low", "ci_high"])
        for each in (was, now)
    )
    return explain(row, find_metric("ndcg"), Both(*({("all", "all"): each} for each in summaries)), parts, [], [])


def two_nights(draw, shared, users=(500, 600)):
    """Each user has a level of their own, which they keep from one night to the next."""
    levels = draw.beta(1, 3, shared)
    return [0.7 * np.append(levels, draw.beta(1, 3, n - shared)) + 0.3 * draw.random(n) for n in users]


@pytest.mark.parametrize(
    ("shared", "users", "most"), [(500, (500, 500), 0.065), (300, (500, 600), 0.11), (0, (500, 600), 0.065)]
)
def test_equally_good_nights_are_seldom_given_a_cause(shared, users, most):
    """With some users in common there are two tests, each at 5%: of those users, and of everyone."""
    draw = np.random.default_rng(shared)
    found = [sentence(*two_nights(draw, shared, users), shared) for _ in range(1000)]
    assert 0.035 <= np.mean([not each.endswith(CHANCE) for each in found]) <= most
    assert np.mean(["ranking" in each for each in found]) <= 0.065


def test_a_small_loss_for_the_same_users_is_still_put_down_to_the_ranking():
    was, now = two_nights(np.random.default_rng(1), 500, (500, 500))
    assert "is worse ranking for the same 500 users" in sentence(was, 0.92 * now, 500)


def test_weaker_newcomers_are_named_although_the_same_users_kept_their_scores():
    was, now = two_nights(np.random.default_rng(1), 300)
    now[300:] *= 0.7
    assert "is who was scored: 200 users left, and 300 joined" in sentence(was, now, 300)


def test_lost_lists_are_told_even_where_the_score_cannot_show_them():
    was, now = two_nights(np.random.default_rng(1), 500, (500, 500))
    assert sentence(was, now - now.mean() + was.mean() - 0.001, 500, lost=2).endswith(
        f"{CHANCE} 2 users lost their list."
    )
