"""The users whose scores count towards the means."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.data.ids import id_sql
from sparkrec.data.input import Input
from sparkrec.data.keys import Keys
from sparkrec.data.shape import find_owner
from sparkrec.engine.cache import Cache
from sparkrec.tasks.evaluate.config.sources import Population


@dataclass(frozen=True)
class WhoCounts:
    """Those whom a `rule` picks, or those in `users`, which has each `user` once. Without either, all who have a
    relevant item."""

    rule: Population | None = None
    users: DataFrame | None = None

    @property
    def is_served_only(self) -> bool:
        return self.rule is Population.SERVED


def read_population(given: Population | Input | None, keys: Keys, cache: Cache) -> WhoCounts:
    if not isinstance(given, Input):
        return WhoCounts(rule=given)
    users = given.frame.selectExpr(f"{id_sql(find_owner(given).user, keys.user)} AS user")
    return WhoCounts(users=cache.keep(users.distinct()))
