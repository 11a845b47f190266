"""A reward model's predictions, and what they expect of a policy."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.data.input import Input, Roles
from sparkrec.data.numbers import number_sql
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.tasks.off_policy.context import context_roles, find_context, ids_sql, in_words, joined
from sparkrec.tasks.off_policy.log import Log
from sparkrec.tasks.off_policy.policy import Policy, check_log_has


@dataclass(frozen=True)
class Predictions:
    """`rows` has one `predicted` reward for each `item` in each `context`."""

    label: str
    rows: DataFrame
    context: list[str]
    roles: Roles

    def attach(self, shown: DataFrame, by: str) -> DataFrame:
        """Adds `predicted` to rows that `by` shows. A row without a prediction stops the job."""
        keys = [*self.context, "item"]
        lacking = sql.refuse(
            f"{self.label} has no prediction for ",
            in_words(keys),
            f", which {by} shows. It needs one for every item that the log or a policy shows.",
        )
        rows = shown.join(self.rows, keys, "left")
        return rows.selectExpr(*shown.columns, f"coalesce(predicted, {lacking}) AS predicted")

    def expected(self, policy: Policy, log: Log) -> tuple[DataFrame, list[str]]:
        """For each of the log's contexts, the policy's `expected` prediction; and the columns of that context.

        `unlogged` is the policy's probability of items that the log never shows, whose predictions it cannot test.
        """
        context = list(dict.fromkeys([*policy.context, *self.context]))
        shown = policy.rows.where("probability > 0")
        if context:
            shown = joined(log.rows.select(*context).distinct(), shown, policy.context, "inner")
        logged = log.rows.selectExpr("item", "true AS is_logged").distinct()
        rows = self.attach(shown, policy.label).join(logged, "item", "left")
        sums = ("sum(probability * predicted) AS expected", "sum(if(is_logged, 0D, probability)) AS unlogged")
        return aggregate(rows, context, *sums), context


def read_predictions(given: Input, log: Log, cache: Cache) -> Predictions:
    context = find_context(given)
    check_log_has(context, given, log)
    field = given.find("predicted_reward") or given.find("score") or given.require("predicted_reward")
    keys = context | {"item": given.require("item")}
    rows = given.frame.selectExpr(*ids_sql(keys), f"{number_sql(field, finite=True)} AS predicted")
    several = sql.refuse(
        f"{given.label} has several predictions for ",
        in_words(keys),
        ". Name the user, request or position that they are keyed by, or keep one with `where`.",
    )
    one_each = f"if(min(predicted) < max(predicted), {several}, min(predicted)) AS predicted"
    roles = {**context_roles(given), "predicted_reward": [field]}
    return Predictions(given.label, cache.keep(aggregate(rows, list(keys), one_each)), list(context), roles)
