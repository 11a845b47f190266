"""Skips a question about a column where the rows show that it cannot matter."""

from collections.abc import Iterable

from pyspark.sql import DataFrame

from sparkrec.config.column_names import suggests
from sparkrec.config.spelling import Holds
from sparkrec.data.input import Input
from sparkrec.data.layout import Doubt, Layout
from sparkrec.data.numbers import YES_AND_NO
from sparkrec.engine import sql

# These words, and single letters, are marks as numbers are.
_MARKS = (*YES_AND_NO, "relevant", "irrelevant", "positive", "negative", "like", "dislike", "exact", "substitute")
_NO_HIT = r"^(-.*|0([.]0*)?|false|no|n|f)$"


def open_questions(layout: Layout) -> list[str]:
    """The questions about an input of users and items that its rows leave open."""
    is_per_item = any(doubt.unread and doubt.unread.is_member for doubt in layout.doubts)
    return questions_about(layout.input, layout.doubts, layout.each_item() if is_per_item else None)


def questions_about(given: Input, doubts: Iterable[Doubt], rows: DataFrame | None = None) -> list[str]:
    """The questions that the `rows`, by default the input's, leave open. One query tests them all."""
    doubts = [doubt for doubt in doubts if not (doubt.unread and given.is_filtered_on(doubt.unread))]
    if any(doubt.unread or doubt.matters_if for doubt in doubts):
        rows = given.frame if rows is None else rows
        _, *are_open = rows.selectExpr("count(*)", *map(_is_open_sql, doubts)).collect()[0]
        doubts = [doubt for doubt, is_open in zip(doubts, are_open, strict=True) if is_open]
    return [doubt.question for doubt in doubts if doubt.confirm is None or doubt.confirm()]


def _is_open_sql(doubt: Doubt) -> str:
    field = doubt.unread
    if doubt.matters_if or field is None:
        return doubt.matters_if or "true"
    text = f"lower(trim(string({field.sql})))"
    is_open = f"min(xxhash64({field.sql})) != max(xxhash64({field.sql}))"
    if suggests("grade", field.name):
        # A grade that is 0 in every row says that none is a hit.
        is_open += f" OR bool_and(coalesce({sql.matches(text, _NO_HIT)}, true))"
    if doubt.about_numbers and field.holds in (Holds.ANY_TEXT, Holds.WORDS):
        is_mark = f"length({text}) = 1 OR {sql.is_one_of(text, _MARKS)}"
        is_number = f"try_cast(replace({text}, ',', '.') AS DOUBLE) IS NOT NULL OR {is_mark}"
        is_open = f"({is_open}) AND 2 * count_if({is_number}) >= count(nullif({text}, ''))"
    return is_open
