"""Refuses a truth whose rows contradict how it was read."""

from sparkrec.config.column_names import suggests
from sparkrec.config.columns import fold_name
from sparkrec.config.spelling import Holds
from sparkrec.data.evidence import is_nearly_all, is_widespread
from sparkrec.data.input import Field, listing
from sparkrec.data.keys import Keys
from sparkrec.data.layout import Layout
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.aligned import Aligned
from sparkrec.tasks.evaluate.prepare.models import GivenModel
from sparkrec.tasks.evaluate.reading.grades import grade_sql

_NO_GRADES = ("timestamp", "request", "order", "visit", "model", "rank", "score", "category", "arm")
_AMOUNTS = ("quantity", "price", "revenue")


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
