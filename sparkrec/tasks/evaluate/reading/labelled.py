"""One table of scores and labels, which is both the lists and the truth."""

from dataclasses import replace

from pyspark.sql.types import LongType

from sparkrec.config.columns import DefaultName
from sparkrec.config.spelling import Holds
from sparkrec.data.ids import id_sql
from sparkrec.data.input import Field, Input, listing
from sparkrec.data.layout import Layout
from sparkrec.data.order import with_order
from sparkrec.data.shape import find_layout, find_owner
from sparkrec.errors import InputError
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.reading.grades import grade_sql, with_grades

# Numbers of one length, so that they are in the same order as text.
_FIRST_ROW = 10**9


def read_labelled(given: Input, settings: Settings) -> Layout:
    """The table's layout, with its label as the relevance. Without an item column, `numbered` must follow."""
    grade, lists = _grade(given), given.find("items")
    if given.find("item") or (lists and lists.holds is Holds.LISTS):
        layout = find_layout(given, is_ranking=True)
    else:
        layout = replace(find_owner(given).layout(given, grade), has_items=False).with_roles(item=None, items=None)
    layout = with_order(layout.with_roles(relevance=grade), needs_scores=settings.needs_scores)
    has_order = layout.column("score") or layout.column("rank")
    for role in ("score", "rank"):
        if layout.column(role) == grade or (given.may_be(grade, role) and not has_order):
            raise InputError(
                f"{grade.place} cannot be both the model's {role} and the grade, which would make any ranking "
                "perfect. Name the column of labels: Columns(relevance=...), or --columns relevance=NAME."
            )
    if layout.column("rank") and not (layout.rival or given.is_settled("rank")):
        # A labelled table's rank is often the place in which an earlier model showed the item.
        layout = replace(layout, rival=next(iter(given.by_default("score")), None))
    # A label is relevant above 0. A rating needs a threshold, as in any truth.
    is_rating = grade.is_called(["rating"]) and not given.is_named(grade, "relevance")
    graded = with_grades(layout.with_roles(relevance=None), settings, default=None if is_rating else grade)
    if not (graded.column("relevance") or settings.ordered_truth):
        # No value of the column can spare this question, since the table has no other truth.
        return replace(graded, doubts=tuple(replace(doubt, unread=None) for doubt in graded.doubts))
    return graded


def _grade(given: Input) -> Field:
    usual = filter(None, (given.named(DefaultName(name)) for name in ("label", "rating")))
    free = [field for field in usual if not given.role_given_to(field, but="relevance")]
    if grade := given.find("relevance") or min(free, key=lambda field: field.holds is Holds.WORDS, default=None):
        return grade
    raise InputError(
        f"{given.label}: there is no truth, so this table must say itself which items are relevant, and its columns "
        f"are {listing(given.fields)}. Give a `truth`, or name the column of labels: Columns(relevance=...), "
        "--columns relevance=NAME, or `columns` in a job file."
    )


def numbered(layout: Layout, settings: Settings) -> Layout:
    """Makes each row an item, by numbering each list's rows from the highest grade down.

    Equal scores go by the greater id, so a tie is broken against the model. And where several models have the same
    labels, a number has the same grade in each.
    """
    given = layout.input
    owner = [id_sql(field) for field in (layout.user, layout.request) if field]
    owner += [field.sql for field in layout.roles["model"]]
    order = f"{grade_sql(layout, settings.gains)} DESC NULLS LAST, {layout.merit_sql()}"
    row = f"{_FIRST_ROW}L + row_number() OVER (PARTITION BY {', '.join(owner)} ORDER BY {order})"
    rows = given.narrowed(given.label, given.frame.selectExpr("*", f"{row} AS row_"))
    return replace(layout, input=rows, item=replace(layout.item.at("row_", LongType()), name="row"))
