"""Finds the slot in which the truth's items were shown."""

from sparkrec.config.column_names import suggests
from sparkrec.config.columns import DefaultName, each_name
from sparkrec.config.spelling import Holds
from sparkrec.data.input import Field, Input
from sparkrec.data.layout import Layout
from sparkrec.data.numbers import slot_sql
from sparkrec.errors import InputError
from sparkrec.metrics.judged import EXPECTED_CLICKS
from sparkrec.tasks.evaluate.config.settings import Settings


def with_position(truth: Layout, settings: Settings) -> Layout:
    given = truth.input
    if settings.ordered_truth or not settings.reads_lists:
        return truth
    position = truth.find("position")
    usual = None if position or given.is_declined("position") else given.named(DefaultName("position"))
    if usual and given.is_named(usual, "rank"):
        # A job that names `position` as the rank of its lists has not said that the truth lacks one.
        position = truth.for_each_item(usual)
    likely = None if position or given.is_declined("position") else _likely_position(truth, settings)
    if not position and EXPECTED_CLICKS in settings.metrics:
        how = f"If {likely.name!r} holds it, give {given.answer('position', likely.name)}." if likely else ""
        how = how or str(given.missing("position", "position"))
        raise InputError(f"expected_clicks needs the slot in which each item was shown. {how}")
    return truth.with_roles(position=position or likely)


def _likely_position(truth: Layout, settings: Settings) -> Field | None:
    """A column such as `slot` or `rank`, which can show that the log favours a model. A rating's rank is no slot."""
    if has_ratings(truth) or (settings.threshold is not None and not has_clicks(truth)):
        return None
    found = [
        field
        for field in truth.unread()
        if suggests("position", field.name)
        and field.holds in (Holds.NUMBERS, Holds.ANY_TEXT)
        and field.is_member == (truth.array is not None)
    ]
    return min(found, key=lambda field: "rank" in field.name.lower(), default=None)


def has_ratings(truth: Layout) -> bool:
    relevance = truth.column("relevance")
    return relevance is not None and suggests("rating", relevance.name)


def has_clicks(truth: Layout) -> bool:
    """Whether the relevance column is named for clicks."""
    relevance = truth.column("relevance")
    return relevance is not None and suggests("click", relevance.name)


def position_sql(truth: Layout, settings: Settings) -> str:
    """Each row's position as a double. Only `expected_clicks` needs it to be a slot, so only that refuses another."""
    field = truth.column("position")
    if field is None:
        return "double(NULL)"
    return slot_sql(field) if EXPECTED_CLICKS in settings.metrics else f"try_cast(string({field.sql}) AS DOUBLE)"


def is_same_table(lists: Input, truth: Input) -> bool:
    """Whether the lists are the truth's own rows, with its position, and perhaps with a model's scores added."""
    has_position = any(map(truth.has_anywhere, ["position", *each_name(truth.names.get("position"))]))
    return has_position and {field.name for field in truth.fields} <= {field.name for field in lists.fields}
