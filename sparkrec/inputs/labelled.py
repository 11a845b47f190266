"""One table of scores and labels, which is both the lists and the truth."""

from dataclasses import replace

from pyspark.sql.types import ArrayType, LongType, MapType

from sparkrec.errors import InputError
from sparkrec.inputs.ids import id_sql
from sparkrec.inputs.input import Field, Input, listing
from sparkrec.inputs.layout import Layout, find_layout, find_owner
from sparkrec.inputs.numbers import number_sql
from sparkrec.spec.columns import DefaultName, fold_name

# Numbers of one length, so that they are in the same order as text.
_FIRST_ROW = 10**9


def read_labelled(given: Input) -> Layout:
    """The table's layout, with its label as the relevance."""
    grade = _grade(given)
    if fold_name(grade.name) != "rating":
        given = given.with_names(relevance=grade.name)
    for role in ("score", "rank"):
        if given.find(role) == grade:
            raise InputError(
                f"{grade.place} cannot be both the model's {role} and the grade, which would make any ranking "
                "perfect. Name the column of labels: Columns(relevance=...), or --columns relevance=NAME."
            )
    lists = given.find("items")
    if given.find("item") or (lists and isinstance(lists.type, ArrayType | MapType)):
        return find_layout(given, is_ranking=True)
    return _rows_as_items(given, grade)


def _grade(given: Input) -> Field:
    usual = (given.named(DefaultName(name)) for name in ("label", "rating"))
    if grade := given.find("relevance") or next(filter(None, usual), None):
        return grade
    raise InputError(
        f"{given.label}: there is no truth, so this table must say itself which items are relevant, and its columns "
        f"are {listing(given.fields)}. Give a `truth`, or name the column of labels: Columns(relevance=...), "
        "--columns relevance=NAME, or `columns` in a job file."
    )


def _rows_as_items(given: Input, grade: Field) -> Layout:
    """Numbers each list's rows from the highest grade down.

    Equal scores go by the greater id, so a tie is broken against the model. And where the table holds several models,
    a number has the same grade in each.
    """
    user, request, has_user = find_owner(given)
    layout = Layout(given, user, grade, None, request, has_user)
    owner = [id_sql(field) for field in (user, request) if field]
    owner += [field.sql for field in [given.find("model")] if field]
    order = f"{number_sql(grade)} DESC NULLS LAST, {layout.score_sql()}"
    row = f"{_FIRST_ROW}L + row_number() OVER (PARTITION BY {', '.join(owner)} ORDER BY {order})"
    numbered = given.narrowed(given.label, given.frame.selectExpr("*", f"{row} AS row_"))
    return replace(layout, input=numbered, item=replace(grade.at("row_", LongType()), name="row"), has_items=False)
