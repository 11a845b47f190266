"""Finds the truth's grades, and asks about a column that may hold them."""

from sparkrec.errors import InputError
from sparkrec.inputs.input import Field, listing, members
from sparkrec.inputs.layout import Layout
from sparkrec.metrics.kinds import Basis
from sparkrec.spec.column_names import GRADE_NAMES, suggests_grade
from sparkrec.spec.columns import DefaultName, fold_name
from sparkrec.spec.settings import Settings


def find_relevance(layout: Layout, settings: Settings) -> Field | None:
    """The column of grades. Without one, every row is relevant."""
    given = layout.input
    if settings.ordered_truth:
        if named := given.find_named("relevance"):
            raise InputError(
                f"{named.place} is named as the relevance, but an ordered truth takes its gains from the order. "
                "Drop ordered_truth, or that name."
            )
        return None
    if relevance := layout.find("relevance"):
        return relevance
    grade = None if given.is_declined("relevance") else _unnamed_grade(layout, settings)
    if settings.threshold is not None and not grade:
        raise InputError(
            f"{given.label}: a threshold needs a relevance column, and the columns are "
            f"{listing(given.fields + (members(layout.array) if layout.array else []))}. "
            "Name it: Columns(relevance=...), --columns relevance=NAME, or `columns` in a job file."
        )
    return grade


def _unnamed_grade(layout: Layout, settings: Settings) -> Field | None:
    """A column with a usual name for a grade is read once a threshold, or rating error, says what to make of it."""
    given, in_structs = layout.input, members(layout.array) if layout.array else []
    judges_relevance = settings.reads_lists or settings.reads_scores
    if rating := given.named(DefaultName("rating"), given.fields + in_structs):
        if settings.threshold is None and judges_relevance:
            raise _question(rating, "holds ratings")
        return rating
    if layout.array and layout.array.is_map:
        return in_structs[0]
    likely = [field for field in layout.unread() if suggests_grade(field.name)]
    # A table of predictions has the model's score beside the grade.
    others = [field for field in likely if not given.may_be(field, "score")]
    if settings.threshold is not None:
        return _only_usual(others or likely)
    if not judges_relevance:
        return _only_usual(others) if settings.reads(Basis.RATINGS) else None
    for field in sorted(likely, key=lambda field: field not in others):
        if not _is_always_one(layout, field):
            raise _question(field, "looks like a grade")
    for role in ("rank", "score"):
        if given.names_itself(role) and (named := given.find_named(role)):
            raise InputError(
                f"{named.place} is named as the {role}, which truth has only where it is a ranking. Say so "
                f"(ordered_truth=True, --ordered-truth), name it as the relevance, or count every row alike "
                "(Columns(relevance=None), --columns relevance=)."
            )
    return None


def _only_usual(fields: list[Field]) -> Field | None:
    usual = [field for field in fields if fold_name(field.name) in GRADE_NAMES]
    return usual[0] if len(usual) == 1 else None


def _is_always_one(layout: Layout, field: Field) -> bool:
    """A log of positives often marks each with a 1, which changes nothing."""
    is_one = f"lower(string({field.sql})) RLIKE '^(1([.]0*)?|true)$'"
    return not layout.each_item().where(f"NOT coalesce({is_one}, false)").take(1)


def _question(field: Field, finding: str) -> InputError:
    return InputError(
        f"{field.place} {finding}, but nothing says which are relevant, and a bad grade is no hit. Count every grade "
        f"above 0 (Columns(relevance={field.name!r}), --columns relevance={field.name}), add the lowest relevant one "
        "(threshold=4, --threshold 4), or count every row alike (Columns(relevance=None), --columns relevance=)."
    )
