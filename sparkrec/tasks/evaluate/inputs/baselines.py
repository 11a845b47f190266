"""Makes the lists of the baselines, such as the most popular items. Each user gets only as many items as k needs."""

import math
from dataclasses import dataclass
from itertools import count

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.data.ids import Keys, id_sql, key_type
from sparkrec.data.read import Reader
from sparkrec.data.shape import find_layout
from sparkrec.data.times import MICROS_PER_DAY
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError
from sparkrec.tasks.evaluate.checks.leaks import BASELINE_LOGS
from sparkrec.tasks.evaluate.config.calls import BaselineConfig
from sparkrec.tasks.evaluate.config.values import Baseline
from sparkrec.tasks.evaluate.inputs.recommendations import LISTS
from sparkrec.tasks.evaluate.inputs.scope import Exclusions, Scope, find_exclusions
from sparkrec.tasks.evaluate.inputs.train import Train, read_train, top_items
from sparkrec.tasks.evaluate.inputs.truth import Truth


def make_baseline_lists(config: BaselineConfig, reader: Reader, cache: Cache) -> DataFrame:
    plan, depth = config.kind, config.k
    layout = find_layout(reader.open("train", config.train))
    served = layout.input if config.users is None else reader.open("users", config.users)
    user = served.require("user")
    keys = Keys(key_type([layout.user, user]), key_type([layout.item], [*plan.items, *config.exclude.items]))
    history = read_train(layout, keys, cache, times_in=config.timezone if plan.kind == "recent_popular" else None)
    exclusions = find_exclusions(config.exclude, history, keys.item)
    people = served.frame.selectExpr(f"{id_sql(user, keys.user)} AS user")
    lists = exclusions.from_lists(baseline_lists(plan, history, people, depth, exclusions, keys.item), depth)
    top = lists.selectExpr("user AS user_id", f"slice(items, 1, {depth}) AS items")
    if plan.kind != "fixed":
        BASELINE_LOGS[top] = layout
    return top


@dataclass(frozen=True)
class Baselines:
    """Makes the `LISTS` of any baseline for an evaluation: within its `scope`, and long enough for its k."""

    scope: Scope
    truth: Truth
    train: Train | None

    def lists(self, baseline: Baseline) -> DataFrame:
        scope, train = self.scope, self.train
        units = scope.requests.rows if scope.requests else self.truth.given_rows.select("user")
        if scope.candidates and train and baseline.kind != "fixed":
            rows = units.distinct().join(scope.candidates.rows.hint("merge"), scope.candidates.by)
            return scope.exclusions.from_lists(_ranked_candidates(baseline, train, rows, scope.keys.unit), scope.k)
        lists = baseline_lists(baseline, train, units.select("user"), scope.k, scope.exclusions, scope.keys.item)
        return scope.of_lists(lists, is_logged=False)


def baseline_lists(
    baseline: Baseline, train: Train | None, users: DataFrame, k: int, exclusions: Exclusions, item_key: str
) -> DataFrame:
    """The baseline's `LISTS`, for the `users` and for everyone in train."""
    people = users.where("user IS NOT NULL").distinct()
    if train:
        people = people.join(train.users.hint("merge"), "user", "full")
    return _as_lists(_lists(baseline, train, people, k, exclusions, item_key), ["user"])


def _as_lists(ranked: DataFrame, unit: list[str]) -> DataFrame:
    return LISTS.select(
        ranked,
        *unit,
        scores="CAST(NULL AS ARRAY<DOUBLE>)",
        is_cut="false",
        rows="bigint(size(items))",
        rows_without_id="0L",
        rows_without_score="0L",
        excluded_items="0",
        extra_lists="0L",
    )


def _ranked_candidates(baseline: Baseline, train: Train, rows: DataFrame, unit: list[str]) -> DataFrame:
    """The baseline's order of each list's candidates. Its top of the whole catalogue would hold hardly any of them."""
    if baseline.kind == "random":
        ids = ", ".join(f"string({name})" for name in (*unit, "item"))
        score = f"double(xxhash64({baseline.seed}L, {ids}))"
    else:
        counted = _recent(train, baseline.days) if baseline.kind == "recent_popular" else train.items
        # An item that nobody had comes after all others.
        rows, score = rows.join(counted.hint("merge"), "item", "left"), "coalesce(double(had_by), -2D)"
    if baseline.kind == "buy_again":
        rows = rows.join(train.pairs.hint("merge"), ["user", "item"], "left")
        score = f"coalesce({train.user_count}D + events, {score})"
    lists = aggregate(
        rows.selectExpr(*unit, "item", f"{score} AS score"),
        unit,
        "sort_array(collect_list(struct(score, string(item), item)), false).item AS items",
    )
    return _as_lists(lists, unit)


def _lists(
    baseline: Baseline, train: Train | None, people: DataFrame, k: int, exclusions: Exclusions, item_key: str
) -> DataFrame:
    if baseline.kind == "fixed" or train is None:
        fixed = f"CAST({sql.long_array(baseline.items, 'string')} AS ARRAY<{item_key}>)"
        return people.selectExpr("user", f"{fixed} AS items")
    depth = exclusions.depth_sql(k)
    if baseline.kind == "random":
        return _random(people, train, baseline.seed, depth)
    counted = _recent(train, baseline.days) if baseline.kind == "recent_popular" else train.items
    # The one row of ranked items goes to every task: there is no product of users and items.
    people = people.crossJoin(F.broadcast(top_items(counted, exclusions.depth(k))))
    items = f"slice(ranked, 1, {depth})"
    if baseline.kind == "buy_again":
        by_events = "sort_array(collect_list(struct(events, CAST(item AS STRING), item)), false).item AS own"
        people = people.join(aggregate(train.pairs, ["user"], by_events).hint("merge"), "user", "left")
        # Not array_union, which promises no order.
        people = people.withColumn("own", F.expr(f"coalesce(slice(own, 1, {depth}), array())"))
        items = f"slice(concat(own, filter({items}, item -> NOT array_contains(own, item))), 1, {depth})"
    return people.selectExpr("user", f"{items} AS items")


def _recent(train: Train, days: float) -> DataFrame:
    """Users within the last days of train. Overall popularity ranks the items that nobody had in them."""
    if train.last_time is None:
        raise InputError(f"{train.label}: recent_popular needs times, and every timestamp is missing.")
    since = train.last_time - int(days * MICROS_PER_DAY)
    recent = f"count_if(last_time >= {since}L)"
    return aggregate(train.pairs, ["item"], f"if({recent} > 0, {recent}, -1 / count(*)) AS had_by")


def _random(people: DataFrame, train: Train, seed: int, depth: str) -> DataFrame:
    """Each user walks the shuffled catalogue from a start of their own, in strides of their own. Modulo a
    prime, no stride comes to an item twice."""
    shuffled = f"sort_array(collect_list(struct(xxhash64({seed}L, CAST(item AS STRING)), item))).item AS ranked"
    size = train.items.count()
    prime = next(n for n in count(max(size, 2)) if all(n % d for d in range(2, math.isqrt(n) + 1)))
    walkers = people.crossJoin(F.broadcast(train.items.selectExpr(shuffled))).selectExpr(
        "*",
        f"pmod(xxhash64({seed}L, CAST(user AS STRING), 0), {prime}) AS start",
        f"pmod(xxhash64({seed}L, CAST(user AS STRING), 1), {prime - 1}) + 1 AS stride",
    )
    steps = f"sequence(0, least({depth} + {prime - size}, {prime}) - 1)"
    walk = f"transform({steps}, step -> get(ranked, int((start + step * stride) % {prime})))"
    return walkers.selectExpr("user", f"slice(array_compact({walk}), 1, {depth}) AS items")
