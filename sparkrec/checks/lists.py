"""Refuses lists that are not what they seem: several merged into one, padded with a filler, or ordered in two ways."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypedDict

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.checks.counts import HANDFUL, usable_rows
from sparkrec.errors import InputError
from sparkrec.inputs.input import listing
from sparkrec.inputs.layout import Layout
from sparkrec.inputs.merged_lists import possible_requests
from sparkrec.inputs.recommendations import name_the_request
from sparkrec.prepare.prepare import Model
from sparkrec.scoring.hits import Hits
from sparkrec.spark.frames import aggregate, collect

# With fewer users, many repeats may be a small example and not a request log.
_REQUEST_LOG_USERS = 100
_REQUEST_LOG_REPEATS = 0.25
_USUAL_FILLER = re.compile(r"-\d+|[<\[_]*(pad|padding|none|null|nan|unk)[>\]_]*", re.IGNORECASE)


class _Repeated(TypedDict):
    """An item that is repeated at an end of some lists."""

    item: str
    lists: int
    repeats: int


class _Signs(TypedDict):
    """Of the lists in which one further column `varies`, how many show each sign of being several."""

    column: int
    varies: int
    restarts: int
    rescores: int
    is_even: int


@dataclass(frozen=True)
class _Evidence:
    """A sign counts from a `share` of the lists in which the column varies: the likelier by chance, the greater."""

    lists: Callable[[_Signs], int]
    share: float
    fewest: int
    meaning: str


_EVIDENCE = (
    _Evidence(lambda signs: signs["restarts"], 0.5, 1, "the ranks or scores start again with each of its values"),
    _Evidence(lambda signs: signs["rescores"], 0.1, 1, "items come again under another value, and rank differently"),
    _Evidence(lambda signs: signs["is_even"], 0.7, 5, "each of its values has the same number of items"),
)


def check_lists(model: Model, hits: Hits, counts: dict[str, int], *, trust_ids: bool) -> None:
    """Each query here reads the kept rows of the one pass, and runs only where the counts or columns call for it."""
    layout, is_ours = model.layout, F.col("model") == model.name
    if layout is None:
        return
    if counts["repeated_items"] and not trust_ids:
        _check_no_filler(hits.steps.where(is_ours), counts["repeated_items"], model.label)
    if not layout.array:
        if possible_requests(layout):
            _check_further_columns(hits.lists.where(is_ours), layout, model.label)
        _check_repeats(counts, layout, model.label)
    if counts["lists_out_of_order"]:
        raise _two_orders(layout, counts["lists_out_of_order"], model.label)


def _check_no_filler(steps: DataFrame, all_repeats: int, label: str) -> None:
    lists = steps.where("position = 0 AND repeating_list IS NOT NULL").selectExpr("repeating_list AS items")
    ends = lists.selectExpr("items", "explode(array_distinct(array(items[0], element_at(items, -1)))) AS id")
    repeated = ends.selectExpr("string(id) AS item", "size(items) - size(array_remove(items, id)) - 1 AS repeats")
    totals = aggregate(repeated.where("repeats > 0"), ["item"], "count(*) AS lists", "sum(repeats) AS repeats")
    for found in collect(totals.orderBy(F.desc("repeats"), "item").limit(1), _Repeated):
        item, repeats = found["item"], found["repeats"]
        fills_many = found["lists"] > HANDFUL and repeats >= max(2 * found["lists"], 0.9 * all_repeats)
        if fills_many or _USUAL_FILLER.fullmatch(item):
            raise InputError(
                f"{label}: {item!r} stands several times in {found['lists']:,} of the lists, so it seems to be a "
                "filler that pads short lists, and no item. Take it out of lists and truth: "
                f"exclude=Exclude(items=[{item!r}]), --exclude-items={item}, or `exclude` in a job file. "
                "If it is an item, say so with trust_ids=True or --trust-ids."
            )


def _check_further_columns(lists: DataFrame, layout: Layout, label: str) -> None:
    each = lists.selectExpr("posexplode(merge_signs) AS (`column`, signs)").where("signs IS NOT NULL")
    sums = (f"count_if(signs.{sign}) AS {sign}" for sign in ("restarts", "rescores", "is_even"))
    columns = collect(aggregate(each, ["column"], "count(*) AS varies", *sums), _Signs)
    fields = possible_requests(layout)
    for evidence in _EVIDENCE:
        telling = [
            each for each in columns if evidence.lists(each) >= max(evidence.fewest, evidence.share * each["varies"])
        ]
        if not telling:
            continue
        telling.sort(key=lambda signs: (-evidence.lists(signs), signs["column"]))
        field, *others = (fields[signs["column"]] for signs in telling)
        also = f" The same holds for {listing(others)}." if others else ""
        if_one = "drop that column" if layout.request else "say Columns(request=None), or --columns request="
        raise InputError(
            f"{label}: the column {field.name!r} seems to tell several lists apart for {evidence.lists(telling[0]):,} "
            f"of the {'requests' if layout.request else 'users'}: {evidence.meaning}.{also} Merging lists gives a "
            f"false score. {name_the_request(layout, field.name)} If the rows are one list, {if_one}."
        )


def _check_repeats(counts: dict[str, int], layout: Layout, label: str) -> None:
    repeats, rows = counts["repeated_items"], usable_rows(counts) - counts["excluded_items"]
    if counts["users_with_list"] >= _REQUEST_LOG_USERS and repeats > _REQUEST_LOG_REPEATS * rows:
        raise InputError(
            f"{label}: {repeats:,} of {rows:,} rows repeat an item in their list, so these seem to be several lists "
            f"each, and merging lists gives a false score. {name_the_request(layout)} Name a column that tells "
            "models apart as `model`."
        )


def _two_orders(layout: Layout, lists: int, label: str) -> InputError:
    score, rank = layout.find("score"), layout.input.find("rank")
    assert score is not None
    if layout.array or not rank:
        return InputError(
            f"{label}: the items do not stand in the order of their {score.name!r} in {lists:,} of the lists. Say "
            f"which order counts: the scores' (Columns(score={score.name!r}), --columns score={score.name}), or the "
            "listed one (Columns(score=None), --columns score=)."
        )
    return InputError(
        f"{label}: {score.name!r} is named as the score, but the column {rank.name!r} orders {lists:,} of the lists "
        "differently. Say which order counts: the scores' (Columns(rank=None), --columns rank=), or the ranks' "
        f"(Columns(rank={rank.name!r}), --columns rank={rank.name})."
    )
