"""Reads a policy as a probability for each item in each context, and a reward model's predictions for it."""

from dataclasses import dataclass, replace
from typing import TypedDict

from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, MapType

from sparkrec.data.input import Field, Input, Roles
from sparkrec.data.layout import Layout, open_questions
from sparkrec.data.numbers import number_sql
from sparkrec.data.order import with_order
from sparkrec.data.questions import setting
from sparkrec.data.shape import find_layout
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate, collect
from sparkrec.errors import InputError, raise_faults
from sparkrec.tasks.off_policy.log import (
    Log,
    context_roles,
    find_context,
    ids_sql,
    in_words,
    joined,
    present,
    unclear_start,
)

TOLERANCE = 1e-6
_ONE_LIST = "Name what tells a user's lists apart (Columns(request=...)), or keep one list with `where`."


@dataclass(frozen=True)
class Policy:
    """`rows` has one `probability` for each `item` in each `context`.

    Lists give 1 to one item, and may lack a context, in which they then show nothing. `is_ordered` says that their
    positions come from their order, and not from a column.
    """

    name: str
    label: str
    rows: DataFrame
    context: list[str]
    roles: Roles
    is_lists: bool
    is_ordered: bool = False


class _Sum(TypedDict):
    context: str
    total: float


def read_policy(name: str, given: Input, log: Log, cache: Cache) -> Policy:
    context, probability = find_context(given), given.find("probability")
    check_log_has(context, given, log)
    _check_one_model(given)
    item = given.find("item")
    has_rows = item is not None and not isinstance(item.type, ArrayType | MapType)
    has_order = not has_rows or any(given.find_named(role) or given.by_default(role) for role in ("rank", "score"))
    if probability or "position" in context or not has_order:
        chance = _probability_sql(probability) if probability else "1D"
        rows = given.frame.selectExpr(*ids_sql(context | {"item": given.require("item")}), f"{chance} AS probability")
        policy = Policy(name, given.label, rows, list(context), context_roles(given, "probability"), not probability)
    else:
        lists = _ordered_lists(given, context)
        roles, placed = {**context_roles(given, "probability"), **lists.roles}, _placed(lists, context, log)
        policy = Policy(name, given.label, placed, [*context, "position"], roles, is_lists=True, is_ordered=True)
    rows = cache.keep(aggregate(policy.rows, [*policy.context, "item"], "sum(probability) AS probability"))
    policy = replace(policy, rows=rows)
    _check_sums(policy)
    return _first_items(policy, log) if policy.is_ordered and log.first_position is None else policy


def check_log_has(context: dict[str, Field], given: Input, log: Log) -> None:
    for role in (role for role in context if role not in log.context):
        raise InputError(
            f"{given.label} is keyed by {role} ({context[role].name!r}), but {log.label} has no such column. Name it "
            f"there with Columns({role}=...) or --columns {role}=NAME, or give this source Columns({role}=None)."
        )


def _probability_sql(field: Field) -> str:
    value, refusal = number_sql(field), field.refuse("but a probability is a number from 0 to 1.")
    return f"if({value} >= 0 AND {value} <= {1 + TOLERANCE}D, {value}, {refusal})"


def _check_one_model(given: Input) -> None:
    if model := given.find("model"):
        first, last = given.frame.selectExpr(f"min({model.sql})", f"max({model.sql})").collect()[0]
        if first != last:
            raise InputError(
                f"{model.place} holds several models, such as {first!r} and {last!r}. Give each as a policy of its "
                "own, and pick its rows with `where`."
            )


def _ordered_lists(given: Input, owner: dict[str, Field]) -> Layout:
    """Without an `owner`, all users get one list."""
    if owner:
        layout = find_layout(given, is_ranking=True)
    else:
        item = given.require("item")
        layout = Layout(given, item, item, None).with_roles(item=item, items=None)
    ordered = with_order(layout)
    raise_faults(open_questions(ordered), error=InputError)
    return ordered


def _placed(layout: Layout, owner: dict[str, Field], log: Log) -> DataFrame:
    """Returns each listed item that the log could have shown, with its position as the log counts them."""
    given = layout.input
    if log.facts["odd_position"] is not None:
        raise InputError(
            f"{given.label} holds lists, whose items stand at positions 1, 2 and so on, but {log.label} has the "
            f"position {log.facts['odd_position']!r}. Leave stray rows out with `where`, or give the lists a "
            "position column with the log's values."
        )
    if unclear := unclear_start(log.label, log.rows_at):
        raise InputError(
            f"{unclear}, so it is unclear where the first item of the lists in {given.label} stands. Leave stray rows "
            "out with `where`; or give the lists a position column with the log's values, and say "
            "align_positions=False or --align-positions no."
        )
    frame, order = given.frame, layout.sort_key_sql()
    if layout.array:
        frame = frame.selectExpr("*", f"posexplode({layout.array.sql}) AS (place, element)")
    sort_key = present(layout.column("rank") or layout.column("score") or layout.item, order) if order else "0D - place"
    rows = frame.selectExpr(*ids_sql(owner | {"item": layout.item}), f"{sort_key} AS sort_key")
    # Equal places stay equal, so that two lists of one user add up to 2 and are refused. Scores may tie.
    is_scored = order is not None and not layout.column("rank")
    of_owner = f"PARTITION BY {', '.join(owner) or '0'}"
    place = f"rank() OVER ({of_owner} ORDER BY sort_key DESC{', item DESC' if is_scored else ''})"
    if is_scored:
        again = sql.refuse(f"{given.label} has several scores for ", in_words([*owner, "item"]), f". {_ONE_LIST}")
        place = f"if(count(*) OVER ({of_owner}, item) > 1, {again}, {place})"
    elif order is not None and log.first_position is not None:
        gap = sql.refuse(
            f"{given.label} skips a rank before ",
            in_words([*owner, "item"]),
            ". If the ranks are the log's slots, call that column position; else number them without gaps.",
        )
        place = f"if(max(sort_key) OVER ({of_owner}) - sort_key > {place} - 1, {gap}, {place})"
    shift = -1 if log.first_position == 0 else 0
    placed = rows.selectExpr(*owner, "item", f"{place} + {shift} AS place")
    # Lists are often far longer than the log's few slots. Without slots, a second item shows that there are several.
    deepest = 2 if log.first_position is None else log.deepest_position
    shown = placed if deepest is None else placed.where(f"place <= {deepest}")
    return shown.selectExpr(*owner, "item", "string(place) AS position", "1D AS probability")


def _check_sums(policy: Policy) -> None:
    sums = aggregate(policy.rows, policy.context, "sum(probability) AS total").where("total IS NOT NULL")
    described = sums.selectExpr(f"{in_words(policy.context)} AS context", "total", "abs(total - 1) AS off")
    worst = collect(described.orderBy(described.off.desc(), "context").limit(1), _Sum)
    if not worst:
        raise InputError(f"{policy.label}: there are no rows. Check the source and its row filter.")
    context, total = worst[0]["context"], worst[0]["total"]
    if abs(total - 1) <= TOLERANCE:
        return
    if policy.is_ordered:
        raise InputError(f"{policy.label} has {total:.0f} items for {context}. {_ONE_LIST}")
    if policy.is_lists:
        raise InputError(
            f"{policy.label} has {total:.0f} items for {context}, and nothing to choose among them by. Name its "
            "probability, position, rank or score: Columns(probability=...), or --columns probability=NAME."
        )
    raise InputError(
        f"{policy.label}: the probabilities for {context} add up to {total:.9g}, but must add up to 1 within 1e-6. "
        "Divide them by their sum, keeping all their digits, or name the user, request or position that they are "
        "keyed by."
    )


def _first_items(policy: Policy, log: Log) -> Policy:
    """A log without positions shows one item at a time, unless its rows say otherwise."""
    if policy.rows.where("position = '2'").head(1):
        if log.likely_position:
            raise InputError(
                f"{policy.label} holds lists of several items, and {log.likely_position!r} in {log.label} looks like "
                f"each item's position. If it is, give {setting('position', log.likely_position)}. "
                f"If only a list's first item was shown, give {setting('position', None)}."
            )
        showings = log.rows.select(*log.context).distinct().count() if log.context else 0
        if showings < log.facts["rows"]:
            raise InputError(
                f"{policy.label} holds lists of several items, but {log.label} does not say at which position each "
                "item was shown. Name that column: Columns(position=...), or --columns position=NAME. If only one "
                "item was shown at a time, give each list's first item alone."
            )
    return replace(policy, rows=policy.rows.where("position = '1'").drop("position"), context=policy.context[:-1])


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
