"""Asks about the truth's unread columns where the outcome is too good: every listed item is a hit."""

from pyspark.sql import types as T

from sparkrec.errors import InputError
from sparkrec.inputs.input import Field, listing
from sparkrec.inputs.layout import Layout
from sparkrec.prepare.prepare import Model, Prepared
from sparkrec.spec.columns import fold_name

_NO_GRADES = ("timestamp", "request", "order", "visit", "model", "rank", "score", "category", "arm")
_AMOUNTS = ("quantity", "price", "revenue")


def check_not_all_hits(model: Model, counts: dict[str, int], inputs: Prepared) -> None:
    """A table of everything shown, given as the truth, makes any ranking perfect unless its labels are read."""
    truth, settings = inputs.opened.truth, inputs.settings
    is_settled = inputs.truth.relevance or settings.ordered_truth or truth.input.is_declined("relevance")
    if is_settled or model.layout is None or counts["lists_with_miss"] or not counts["lists_with_hit"]:
        return
    segments = set(map(fold_name, settings.segment_by))
    unread = [
        field
        for field in truth.unread()
        if not truth.input.may_be(field, *_NO_GRADES)
        and not isinstance(field.type, T.DateType | T.TimestampType | T.TimestampNTZType)
        and fold_name(field.name) not in segments
    ]
    if telling := _telling_rows_apart(truth, unread):
        name = telling[0].name
        raise InputError(
            f"Every item that {model.label} lists is a hit, and {inputs.truth_label} has columns that were not read: "
            f"{listing(telling)}. If one says which rows are relevant, name it (Columns(relevance={name!r}), "
            f"--columns relevance={name}), or keep only those rows with `where`. If every row is relevant, say "
            "Columns(relevance=None), or --columns relevance=."
        )


def _telling_rows_apart(truth: Layout, fields: list[Field]) -> list[Field]:
    """The columns with more than one value. An amount is no grade, unless it says that nothing was bought."""
    given = truth.input

    def is_telling(field: Field) -> str:
        is_amount = given.may_be(field, *_AMOUNTS)
        if not given.has_kept(field):
            return str(not is_amount)
        value = (
            f"coalesce(try_cast(string({field.sql}) AS DOUBLE) > 0, false)" if is_amount else f"xxhash64({field.sql})"
        )
        return f"min({value}) != max({value})"

    if not fields:
        return []
    found = truth.each_item().selectExpr("count(*)", *map(is_telling, fields)).collect()[0][1:]
    return [field for field, tells in zip(fields, found, strict=True) if tells]
