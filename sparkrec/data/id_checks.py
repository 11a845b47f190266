"""Catches ids that were meant to match and do not, which would otherwise be a quiet low score."""

from collections.abc import Sequence
from typing import TypedDict

from pyspark.sql import DataFrame

from sparkrec.data.ids import loose_id_sql
from sparkrec.data.questions import is_widespread
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate, collect, union
from sparkrec.errors import InputError

_ON_EACH_SIDE = ("bool_or(in_input) AS in_input", "bool_or(in_truth) AS in_truth")
_IF_MEANT = "If the ids are correct as they are, say so with trust_ids=True, --trust-ids or `trust_ids: true`."


class Match(TypedDict):
    """How one input's ids of one kind match those of the truth, or of what stands in for it: `exact`ly or `near`ly.

    `input_id` and `truth_id` are ids that match none, and `input_near` and `truth_near` a pair that nearly does.
    `twins` counts the pairs of such ids on one side that nearly match each other. `padded` counts the further
    ids that match none and have a space around them, where no matching id has one.
    """

    input: str
    kind: str
    exact: int
    near: int
    twins: int
    padded: int
    input_id: str | None
    truth_id: str | None
    input_near: str | None
    truth_near: str | None


def owner_sides(lists: DataFrame, kind: str, unit: Sequence[str]) -> DataFrame:
    """Returns the `sides` of the users or the requests in `lists`, which has a row for each model and `unit`."""
    ids = lists.selectExpr(
        "concat('model ', model) AS input",
        f"'{kind}' AS kind",
        f"string({kind}) AS id",
        "rows IS NOT NULL AS in_input",
        "truth_rows IS NOT NULL AS in_truth",
    )
    return ids if list(unit) == [kind] else aggregate(ids, ["input", "kind", "id"], *_ON_EACH_SIDE)


def sides(name: str, kind: str, rows: DataFrame, truth: DataFrame) -> DataFrame:
    """Outer-joins the ids in the input `name` to the truth's, and marks each `id` as `in_input` and `in_truth`."""
    # Spark reuses the shuffle behind `distinct`, so the truth is read once however many inputs are held against it.
    as_text = f"string({kind}) AS id"
    of_truth = truth.select(kind).distinct().selectExpr(as_text, "false AS in_input", "true AS in_truth")
    both = rows.selectExpr(as_text, "true AS in_input", "false AS in_truth").unionByName(of_truth)
    return aggregate(both, ["id"], *_ON_EACH_SIDE).selectExpr(f"{sql.text(name)} AS input", f"'{kind}' AS kind", "*")


def near_misses(all_sides: Sequence[DataFrame]) -> list[Match]:
    """Counts, for each input and kind of id, the ids that match and those that nearly do, with examples."""
    if not all_sides:
        return []
    ids = union(all_sides).where("id IS NOT NULL")
    # Ids that match need no loose form, and counting them in one group spares a shuffle of them all.
    twins = " + ".join(f"count_if(NOT {side}) * (count_if(NOT {side}) - 1) DIV 2" for side in ("in_input", "in_truth"))
    alike = aggregate(
        ids.selectExpr("*", f"if(in_input AND in_truth, NULL, {loose_id_sql('id')}) AS loose"),
        ["input", "kind", "loose"],
        "count_if(in_input AND in_truth) AS exact",
        "least(count_if(NOT in_truth), count_if(NOT in_input)) AS near",
        f"{twins} AS twins",
        "count_if(startswith(id, ' ') OR endswith(id, ' ')) AS padded",
        "min(if(in_truth, NULL, id)) AS input_id",
        "min(if(in_input, NULL, id)) AS truth_id",
    )
    example = "min(if(near > 0, struct(input_id, truth_id), NULL))"
    totals = aggregate(
        alike,
        ["input", "kind"],
        "sum(exact) AS exact",
        "sum(near) AS near",
        "sum(twins) AS twins",
        "if(bool_or(exact > 0 AND padded > 0), 0, sum(if(near = 0, padded, 0))) AS padded",
        "min(input_id) AS input_id",
        "min(truth_id) AS truth_id",
        f"{example}.input_id AS input_near",
        f"{example}.truth_id AS truth_near",
    )
    return collect(totals, Match)


def check_near_misses(found: Match, label: str, other_label: str) -> None:
    """Refuses ids that widely differ from the other input's only in their spelling.

    Where letter case really tells ids apart, chance makes at least as many twins within the inputs as between them.
    """
    if is_widespread(found["near"], found["near"] + found["exact"]) and found["near"] > 2 * found["twins"]:
        raise InputError(
            f"{label}: {found['exact']:,} {found['kind']} ids match those in {other_label}, and {found['near']:,} "
            "more would match except for leading zeros, letter case, accents or padding: for example "
            f"{found['input_near']!r} here and {found['truth_near']!r} there. Write the ids the same way in both "
            f"inputs; a spreadsheet or a numeric column drops leading zeros. {_IF_MEANT}"
        )


def check_exclusion(found: Match) -> None:
    """Refuses an excluded id that nearly matches an item. One that matches nothing may just be absent today."""
    if found["near"]:
        raise InputError(
            f"exclude: no item is {found['input_near']!r}, but the inputs have {found['truth_near']!r}, which would "
            f"not be excluded. Write the id as the inputs do, as text where it has leading zeros. {_IF_MEANT}"
        )


def check_any_in_common(found: Match, label: str, other_label: str) -> None:
    """Refuses two inputs that share no id."""
    if not found["exact"]:
        raise InputError(
            f"{label} and {other_label} have no {found['kind']} in common. The first has ids such as "
            f"{found['input_id']!r}, the second {found['truth_id']!r}. "
            f"Check that both name the same kind of id. {_IF_MEANT}"
        )
