"""Refuses lists and truth whose rows contradict how they were read, such as several lists that were read as one.

Each check starts from the counts of the gathered lists, and reads the source again only where those give cause.
"""

import re
from typing import TypedDict

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.config.columns import fold_name, suggests
from sparkrec.config.source import Holds
from sparkrec.data.ids import Keys, id_sql
from sparkrec.data.input import Field, listing
from sparkrec.data.layout import Layout
from sparkrec.data.questions import HANDFUL, is_most, is_nearly_all, is_widespread
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate, collect
from sparkrec.errors import InputError
from sparkrec.tasks.evaluate.checks.counts import usable_rows
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.inputs.align import Aligned, GivenModel
from sparkrec.tasks.evaluate.inputs.recommendations import possible_requests
from sparkrec.tasks.evaluate.inputs.truth import grade_sql

_USUAL_FILLER = re.compile(r"-\d{1,4}|[<\[_]*(pad|padding|none|null|nan|unk)[>\]_]*", re.IGNORECASE)

_NO_GRADES = ("timestamp", "request", "order", "visit", "model", "rank", "score", "category", "arm")
_AMOUNTS = ("quantity", "price", "revenue")

_SIGNS = ("restarts", "is_even", "is_grouped")


class _Signs(TypedDict):
    """In how many of the `lists` one further column `varies`, and how many show each sign of being several."""

    column: int
    lists: int
    varies: int
    restarts: int
    is_even: int
    is_grouped: int


def check_one_list_each(
    model: GivenModel, lists: DataFrame, keys: Keys, counts: dict[str, int], *, is_labelled: bool
) -> int:
    """`lists` are the model's `HIT_LISTS`. Returns in how many the ranks start again with another column's values."""
    layout = model.layout
    total = counts["lists_examined"]
    if is_widespread(counts["lists_with_extra"], total):
        differing = _differing(model)
        where = f", which differ in {differing[0].name!r}" if differing else ""
        raise _several(
            model, f"{counts['lists_with_extra']:,} of the {_noun(layout)} have more than one list{where}", differing
        )
    if layout.array:
        return 0
    # Only the lists that are scored are evidence, unless those are too few to tell.
    scored = lists.where("NOT is_only_counted")
    restarting = 0
    if counts["lists_maybe_merged"]:
        restarting = _check_further_columns(model, scored, keys, is_labelled=is_labelled)
    all_lists = total + counts["lists_only_counted"]
    if all_lists > HANDFUL and is_most(counts["lists_with_repeats"], total):
        _check_repeats(model, scored if total > HANDFUL else lists, keys)
    if layout.request and not layout.is_request_named and is_nearly_all(all_lists, usable_rows(counts)):
        _check_ranks_do_not_run_on(model, layout.request)
    return restarting


def _whole_lists(model: GivenModel, lists: DataFrame, keys: Keys, *columns: str) -> tuple[DataFrame, list[str]]:
    """Every usable row of these `lists`, with its `item`, its `score` and these columns; and what names its list."""
    layout = model.layout
    owner, item = list(layout.owner(keys)), f"{id_sql(layout.item, keys.item)} AS item"
    rows = model.given_rows.selectExpr(*layout.owner_sql(keys), item, f"{layout.sort_key_sql()} AS score", *columns)
    return rows.where("item IS NOT NULL AND score IS NOT NULL").join(
        lists.select(*owner).hint("merge"), owner, "semi"
    ), owner


def _rows(model: GivenModel, *columns: str) -> DataFrame:
    """The source's rows that have a `user`, with their `request` and these columns."""
    layout = model.layout
    request = id_sql(layout.request) if layout.request else "''"
    rows = model.given_rows.selectExpr(f"{id_sql(layout.user)} AS user", f"{request} AS request", *columns)
    return rows.where("user IS NOT NULL AND request IS NOT NULL")


def _noun(layout: Layout) -> str:
    return "requests" if layout.request else "users"


def _several(model: GivenModel, finding: str, telling: list[Field]) -> InputError:
    layout = model.layout
    given, names = layout.input, [field.name for field in layout.roles["request"]]
    if_one = ""
    if not (layout.array or layout.request):
        if_one = f" If the rows are one list, give {given.answer('request', None)}."
    elif not layout.array:
        if_one = " If each request's rows are one list, " + (
            "drop that column." if telling else f"give {given.answer('request', names or 'NAME')}."
        )
    request = given.answer("request", [*names, telling[0].name if telling else "NAME"])
    if_models = (
        f" If they are those of several models, give {given.answer('model', telling[0].name)}." if telling else ""
    )
    return InputError(
        f"{model.label}: {finding}. Merging lists gives a false score. To score each one separately, name what tells "
        f"them apart: {request}. Or keep one list, such as the latest, with `where`.{if_models}{if_one}"
    )


def _differing(model: GivenModel) -> list[Field]:
    """The columns in which an owner's several arrays differ most often."""
    fields = possible_requests(model.layout)
    if not fields:
        return []
    rows = _rows(model, *(f"xxhash64({field.sql}) AS value{i}" for i, field in enumerate(fields)))
    places = range(len(fields))
    owners = aggregate(rows, ["user", "request"], *(f"min(value{i}) != max(value{i}) AS differs{i}" for i in places))
    found = owners.selectExpr(*(f"count_if(differs{i})" for i in places)).collect()[0]
    return [field for field, count in zip(fields, found, strict=True) if count == max(found) > 0]


def _check_further_columns(model: GivenModel, lists: DataFrame, keys: Keys, *, is_labelled: bool) -> int:
    layout = model.layout
    fields = possible_requests(layout)
    hashes = (f"hash({field.sql}) AS value{i}" for i, field in enumerate(fields))
    signs_by_list = signs_of_lists(layout, *_whole_lists(model, lists, keys, *hashes))
    each = signs_by_list.selectExpr("posexplode(signs) AS (`column`, signs)")
    sums = (f"count_if(signs.{sign}) AS {sign}" for sign in _SIGNS)
    columns = collect(aggregate(each, ["column"], "count(*) AS lists", "count(signs) AS varies", *sums), _Signs)
    found: dict[str, list[tuple[int, Field]]] = {}
    for signs in sorted(columns, key=lambda signs: signs["column"]):
        field = fields[signs["column"]]
        if evidence := _evidence(model, field, signs, is_labelled=is_labelled):
            count, meaning = evidence
            found.setdefault(meaning, []).append((count, field))
    for meaning, telling in found.items():
        (count, field), *others = sorted(telling, key=lambda each: -each[0])
        also = f". The same holds for {listing(other for _, other in others)}" if others else ""
        finding = f"the column {field.name!r} seems to tell several lists apart for {count:,} of the {_noun(layout)}"
        raise _several(model, f"{finding}: {meaning}{also}", [field])
    return max((signs["restarts"] for signs in columns), default=0)


def signs_of_lists(layout: Layout, rows: DataFrame, owner: list[str]) -> DataFrame:
    """A row for each list, with the array `signs`, which has the `_SIGNS` of each of the `possible_requests`.

    `rows` has the `owner` of each item, its `score`, and the hash of each such column as `value0`, `value1`, ...
    """
    places = range(len(possible_requests(layout)))
    gathered = (f"collect_list(value{i}) AS values{i}" for i in places)
    lists = aggregate(rows, owner, "collect_list(score) AS scores", *gathered)
    return lists.selectExpr(*owner, f"{sql.array(_signs_sql(layout, f'values{i}') for i in places)} AS signs")


def _signs_sql(layout: Layout, values: str) -> str:
    """One list's `_SIGNS` for one column; NULL where the column has one value in that list.

    `values` is an array of the column's hashes, in step with the list's `scores`. The column `is_grouped`
    where its values have two rows or more on average, and `is_even` where all have as many. Ranks that do not start
    again are one list's, however a column divides them.
    """
    rows, groups, scores = "size(scores)", _distinct(values), _distinct("scores")
    firsts = sql.let("best", "array_max(scores)", f"filter({values}, (value, i) -> scores[i] = best)")
    # Hashed, since Spark compares structs each with each.
    places = _distinct(f"zip_with({values}, scores, (value, score) -> xxhash64(value, score))")
    each_starts_at_the_top = f"{scores} BETWEEN 2 AND {rows} - 2 AND {_distinct(firsts)} = {groups}"
    has_no_ties = f"{places} >= 0.9 * {rows}"
    if layout.column("rank"):
        signs = _signs(f"{each_starts_at_the_top} AND ({has_no_ties} OR {_is_even(values)})", "false", "false")
    else:
        signs = _signs(f"{each_starts_at_the_top} AND {has_no_ties}", _is_even(values), "true")
    # A column with a value for nearly every row, such as a title or a date for each item, makes no lists.
    no_signs = _signs(*["false"] * len(_SIGNS))
    return f"CASE WHEN {groups} < 2 THEN NULL WHEN 2 * {groups} > {rows} THEN {no_signs} ELSE {signs} END"


def _signs(*conditions: str) -> str:
    return f"struct({', '.join(f'{holds} AS {sign}' for sign, holds in zip(_SIGNS, conditions, strict=True))})"


def _is_even(values: str) -> str:
    groups = _distinct(values)
    is_whole = "sorted[group * length] = sorted[group * length + length - 1]"
    each_whole = f"forall(sequence(0, {groups} - 1), group -> {is_whole})"
    in_order = sql.let(
        "sorted", f"sort_array({values})", sql.let("length", f"int(size(scores) / {groups})", each_whole)
    )
    return f"(size(scores) % {groups} = 0 AND {in_order})"


def _distinct(array: str) -> str:
    return f"size(array_distinct({array}))"


def _evidence(model: GivenModel, field: Field, signs: _Signs, *, is_labelled: bool) -> tuple[int, str] | None:
    """In how many lists the column shows that they are several, and how."""

    def is_the_rule(lists: int) -> bool:
        return is_widespread(lists, signs["lists"]) and is_most(lists, signs["varies"])

    if is_the_rule(signs["restarts"]):
        return signs["restarts"], "the ranks or scores start again with each of its values"
    is_even, is_grouped = is_the_rule(signs["is_even"]), is_labelled and is_the_rule(signs["is_grouped"])
    if not (is_even or is_grouped) or (is_labelled and model.layout.is_request_named):
        return None
    is_date, is_key = _is_date_or_key(model, field)
    if is_even and (is_date or is_key or suggests("model", field.name)):
        return signs["is_even"], "each of its values has the same number of items"
    return (signs["is_grouped"], "each of its values belongs to one user") if is_grouped and is_key else None


def _is_date_or_key(model: GivenModel, field: Field) -> tuple[bool, bool]:
    """A key's values each belong to one user, as those of a session do and those of a category do not."""
    values = aggregate(
        _rows(model, f"string({field.sql}) AS value"),
        ["value"],
        "count(*) AS rows",
        "value IS NOT NULL AND min(user) = max(user) AS has_one_user",
    )
    is_day = sql.matches("value", r"^\d{4}[-/]\d\d?[-/]\d|^20\d\d[01]\d[0-3]\d$")
    sums = (f"coalesce(sum(if({condition}, rows, 0)), 0)" for condition in ("true", is_day, "has_one_user"))
    rows, dated, owned = values.selectExpr(*sums).collect()[0]
    return field.holds is Holds.TIMES or suggests("time", field.name) or is_most(dated, rows), is_nearly_all(
        owned, rows
    )


def _check_repeats(model: GivenModel, lists: DataFrame, keys: Keys) -> None:
    """Predictions for a log of events repeat some items too, but each with one score. One list may also repeat an item
    by mistake, and then its ranks do not start again."""
    layout = model.layout
    if layout.input.is_settled("request"):
        return
    rows, owner = _whole_lists(model, lists, keys)
    items = aggregate(rows, [*owner, "item"], "count(*) AS rows", "collect_set(score) AS scores")
    moved = "count_if(size(scores) > 1)"
    are_several = f"{moved} > 1 OR 2 * {moved} >= count(*)"
    if layout.column("rank"):
        ranks_repeat = "size(array_distinct(flatten(collect_list(scores)))) < sum(size(scores))"
        are_several = f"{moved} > 0 AND ({ranks_repeat} OR 2 * {moved} > count(*))"
    judged = aggregate(items, owner, f"({are_several}) OR min(rows) > 1 AS is_several")
    several, total = judged.selectExpr("count_if(is_several)", "count(*)").collect()[0]
    if is_most(several, total):
        raise _several(
            model,
            f"for {several:,} of the {total:,} {_noun(layout)}, an item comes again with another rank or score, or "
            "every item comes again, so these seem to be several lists each, perhaps of several models",
            [],
        )


def _check_ranks_do_not_run_on(model: GivenModel, request: Field) -> None:
    """Some loggers give each row an id of its own, and call that the request."""
    layout = model.layout
    if not (layout.has_user and (rank := layout.column("rank"))):
        return
    users = aggregate(
        _rows(model, f"{layout.sort_key_sql()} AS merit"), ["user"], "min(merit) != max(merit) AS runs_on"
    )
    if is_most(*users.selectExpr("count_if(runs_on)", "count(*)").collect()[0]):
        given, parts = layout.input, [field.name for field in layout.roles["request"]] or [request.name]
        raise InputError(
            f"{model.label}: nearly every {request.name!r} has one row, while {rank.name!r} keeps counting across "
            "them, so it seems to identify rows and not lists. If each user's rows are one list, give "
            f"{given.answer('request', None)}. Otherwise name the column that tells lists apart, or this one if each "
            f"row is a list: {given.answer('request', parts)}."
        )


class _Repeated(TypedDict):
    """An item that is repeated at an end of some lists."""

    item: str
    lists: int
    repeats: int


def check_no_filler(lists: DataFrame, all_lists: int, all_repeats: int, label: str) -> None:
    repeating = lists.where("repeating_list IS NOT NULL").selectExpr("repeating_list AS items")
    ends = repeating.selectExpr("items", "explode(array_distinct(array(items[0], element_at(items, -1)))) AS id")
    repeated = ends.selectExpr("string(id) AS item", "size(items) - size(array_remove(items, id)) - 1 AS repeats")
    totals = aggregate(
        repeated.where("item IS NOT NULL AND repeats > 0"), ["item"], "count(*) AS lists", "sum(repeats) AS repeats"
    )
    for found in collect(totals.orderBy(F.desc("repeats"), "item").limit(1), _Repeated):
        item, filled, repeats = found["item"], found["lists"], found["repeats"]
        pads_many = filled > HANDFUL and repeats >= 2 * filled and is_most(repeats, all_repeats)
        if pads_many or (_USUAL_FILLER.fullmatch(item) and is_widespread(filled, all_lists)):
            raise InputError(
                f"{label}: {item!r} appears several times in {filled:,} of the lists, so it seems to be a filler that "
                "pads short lists, not a real item. Take it out of lists and truth: "
                f"exclude=Exclude(items=[{item!r}]), --exclude-items={item}, or `exclude` in a job file. If it is an "
                "item, say so with trust_ids=True or --trust-ids."
            )


def check_one_order(layout: Layout, counts: dict[str, int], label: str) -> None:
    lists, given, rank = counts["lists_out_of_order"], layout.input, layout.column("rank")
    # A position may be where an earlier model showed the item, and a new one may change only some of its lists.
    is_telling = is_widespread if rank and not given.may_be(rank, "rank") else is_most
    if layout.unused_score is None or not is_telling(lists, counts["lists_of_several_items"]):
        return
    score = layout.unused_score.name
    if rank:
        raise InputError(
            f"{label}: the columns {score!r} and {rank.name!r} order {lists:,} of the lists differently. For the order "
            f"of {score!r}, give {given.answer('score', score)}. For that of {rank.name!r}, give "
            f"{given.answer('rank', rank.name)}."
        )
    raise InputError(
        f"{label}: the items are not in the order of their {score!r} in {lists:,} of the lists. For the scores' "
        f"order, give {given.answer('score', score)}. For the listed one, give {given.answer('score', None)}."
    )


def check_not_all_hits(
    model: GivenModel, counts: dict[str, int], truth: Layout, keys: Keys, settings: Settings
) -> None:
    """A table of everything shown, given as the truth, makes any ranking perfect unless its labels are read."""
    is_settled = truth.column("relevance") or settings.ordered_truth or truth.input.is_declined("relevance")
    if is_settled or not is_nearly_all(counts["items_found"], counts["items_beside_truth"]):
        return
    segments = set(map(fold_name, settings.segment_by))
    unread = [
        field
        for field in truth.unread()
        if not (truth.input.may_be(field, *_NO_GRADES) or truth.input.is_filtered_on(field))
        and not (field.holds is Holds.TIMES or suggests("time", field.name) or suggests("session", field.name))
        and fold_name(field.name) not in segments
    ]
    if telling := _telling_rows_apart(truth, unread, keys):
        given = truth.input
        raise InputError(
            f"Nearly every item that {model.label} lists is a hit, and {given.label} has columns that were not "
            f"read: {listing(telling)}. If one says which rows are relevant, name it "
            f"({given.answer('relevance', telling[0].name)}), or keep only those rows with `where`. If every row is "
            f"relevant, give {given.answer('relevance', None)}."
        )


def _telling_rows_apart(truth: Layout, fields: list[Field], keys: Keys) -> list[Field]:
    """The columns that differ among one user's rows. An amount is no grade, unless it says that nothing was bought."""
    given = truth.input

    def differs(field: Field) -> str:
        is_amount = given.may_be(field, *_AMOUNTS)
        if not given.has_kept(field):
            return str(not is_amount)
        is_bought = f"coalesce(try_cast(string({field.sql}) AS DOUBLE) > 0, false)"
        value = is_bought if is_amount else f"xxhash64({field.sql})"
        return f"min({value}) != max({value})"

    if not fields:
        return []
    rows = truth.each_item().selectExpr("*", f"{truth.owner(keys)['user']} AS owner_")
    users = aggregate(rows, ["owner_"], *(f"{differs(field)} AS differs{i}" for i, field in enumerate(fields)))
    total, *found = users.selectExpr("count(*)", *(f"count_if(differs{i})" for i in range(len(fields)))).collect()[0]
    return [field for field, users in zip(fields, found, strict=True) if is_widespread(users, total)]


def check_same_labels(aligned: Aligned, settings: Settings) -> None:
    """Without an item column, the models of one table have one truth only where each list has the same labels."""
    table, unit = aligned.truth.layout, aligned.keys.unit
    model = table.column("model")
    if table.has_items or model is None or len(aligned.given_models) < 2:
        return
    grade = f"{grade_sql(table, settings.gains)} AS grade"
    rows = table.input.frame.selectExpr(*table.owner_sql(aligned.keys), f"{model.sql} AS model", grade)
    # Rating error reads every label. To a ranking, it is the same how many rows have a 0.
    label = "grade" if settings.needs_scores else "nullif(grade, 0D)"
    lists = aggregate(rows.where("user IS NOT NULL"), [*unit, "model"], f"sort_array(collect_list({label})) AS labels")
    if differing := aggregate(lists, unit, "min(labels) != max(labels) AS differs").where("differs").count():
        raise InputError(
            f"{table.input.label}: there is no item column, and in {differing:,} of the lists the models have "
            "different labels. So each retrieved its own rows, and nothing says which are the same items. Name the "
            "item column (Columns(item=...) or --columns item=NAME), or evaluate one model at a time with `where`."
        )
