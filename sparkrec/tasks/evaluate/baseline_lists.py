"""A baseline's lists, for use outside an evaluation."""

from pyspark.sql import DataFrame

from sparkrec.data.ids import id_sql, key_type
from sparkrec.data.keys import Keys
from sparkrec.data.read import Reader
from sparkrec.data.shape import find_layout
from sparkrec.engine.cache import Cache
from sparkrec.tasks.evaluate.checks.leaks import BASELINE_LOGS
from sparkrec.tasks.evaluate.config.baseline_call import BaselineConfig
from sparkrec.tasks.evaluate.prepare.baselines import baseline_lists
from sparkrec.tasks.evaluate.prepare.exclusions import find_exclusions
from sparkrec.tasks.evaluate.prepare.train import read_train


def run(config: BaselineConfig, reader: Reader, cache: Cache) -> DataFrame:
    plan, depth = config.kind, config.k
    layout = find_layout(reader.open("train", config.train))
    served = layout.input if config.users is None else reader.open("users", config.users)
    user = served.require("user")
    keys = Keys(key_type([layout.user, user]), key_type([layout.item], [*plan.items, *config.exclude.items]))
    history = read_train(layout, keys, cache, times_in=config.timezone if plan.kind == "recent_popular" else None)
    exclusions = find_exclusions(config.exclude, history, keys.item)
    people = served.frame.selectExpr(f"{id_sql(user, keys.user)} AS user")
    lists = exclusions.from_lists(baseline_lists(plan, history, people, depth, exclusions, keys.item))
    top = lists.selectExpr("user AS user_id", f"slice(items, 1, {depth}) AS items")
    if plan.kind != "fixed":
        BASELINE_LOGS[top] = layout
    return top
