"""A shop whose users each want the item a, and whose lists have it at a known position, or lack it."""

import math
from typing import NamedTuple

import sparkrec
from tests.support import events, frame, lists


class User(NamedTuple):
    """A `position` of None is no list at all, and one past 3 is a list without a hit."""

    country: str
    position: int | None

    @property
    def ndcg(self):
        return 1 / math.log2(self.position + 1) if self.position and self.position <= 3 else 0


def usual(first, last, country):
    """Users in the UK are easier to serve."""
    return {str(n): User(country, (1, 1, 2)[n % 3] if country == "UK" else 2 + n % 3) for n in range(first, last)}


USUAL = usual(0, 120, "UK") | usual(120, 180, "KR") | usual(180, 240, "DE")
# Each night some users leave and as many join.
NEXT_NIGHT = {user: facts for user, facts in USUAL.items() if int(user) >= 6} | usual(300, 307, "UK")
LOST_LISTS = NEXT_NIGHT | {user: facts._replace(position=None) for user, facts in NEXT_NIGHT.items() if int(user) % 2}
SHIFTED = usual(60, 120, "UK") | usual(120, 180, "KR") | usual(180, 240, "DE") | usual(300, 420, "KR")
WORSE_IN_KR = NEXT_NIGHT | {str(n): User("KR", 4) for n in range(120, 180)}


def items_of(user):
    return [("a" if place == user.position else f"x{place}") for place in (1, 2, 3)]


def night(spark, users, model="als", **settings):
    return sparkrec.evaluate(
        {model: lists(spark, {name: items_of(user) for name, user in users.items() if user.position})},
        events(spark, dict.fromkeys(users, "a")),
        segments=frame(spark, "user_id string, country string", [(name, user.country) for name, user in users.items()]),
        **{"metrics": ["ndcg", "served_share"]} | settings,
    )
