"""Settles which of a reading's doubts need an answer. The rows can only spare the user a question here."""

from sparkrec.config.column_names import suggests_grade
from sparkrec.config.spelling import Holds
from sparkrec.data.layout import Doubt, Layout
from sparkrec.data.numbers import YES_AND_NO
from sparkrec.engine import sql

# These words, and single letters, are marks as numbers are.
_MARKS = (*YES_AND_NO, "relevant", "irrelevant", "positive", "negative", "like", "dislike", "exact", "substitute")
_NO_HIT = r"^(-.*|0([.]0*)?|false|no|n|f)$"


def open_questions(layout: Layout) -> list[str]:
    """The source is read only where it has an unread column with a telling name."""
    given = layout.input
    doubts = [doubt for doubt in layout.doubts if not (doubt.unread and given.is_filtered_on(doubt.unread))]
    if not any(doubt.unread for doubt in doubts):
        return [doubt.question for doubt in doubts]
    rows = layout.each_item() if any(doubt.unread and doubt.unread.is_member for doubt in doubts) else given.frame
    _, *are_open = rows.selectExpr("count(*)", *map(_is_open_sql, doubts)).collect()[0]
    return [doubt.question for doubt, is_open in zip(doubts, are_open, strict=True) if is_open]


def _is_open_sql(doubt: Doubt) -> str:
    field = doubt.unread
    if field is None:
        return "true"
    text = f"lower(trim(string({field.sql})))"
    is_open = f"min(xxhash64({field.sql})) != max(xxhash64({field.sql}))"
    if suggests_grade(field.name):
        # A grade that is 0 in every row says that none is a hit.
        is_open += f" OR bool_and(coalesce({sql.matches(text, _NO_HIT)}, true))"
    if doubt.about_numbers and field.holds in (Holds.ANY_TEXT, Holds.WORDS):
        is_mark = f"length({text}) = 1 OR {sql.is_one_of(text, _MARKS)}"
        is_number = f"try_cast(replace({text}, ',', '.') AS DOUBLE) IS NOT NULL OR {is_mark}"
        is_open = f"({is_open}) AND 2 * count_if({is_number}) >= count(nullif({text}, ''))"
    return is_open
