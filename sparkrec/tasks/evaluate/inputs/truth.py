"""Gives the truth's columns their roles, and reads a truth of any shape as rows of user, item and grade."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkrec.config.columns import GRADE_NAMES, DefaultName, each_name, fold_name, suggests
from sparkrec.config.source import Holds
from sparkrec.data.ids import Keys, label_sql
from sparkrec.data.input import Field, Input, listing
from sparkrec.data.layout import ITEM_ROWS, ColumnAmbiguity, Layout, item_rows
from sparkrec.data.numbers import number_sql, slot_sql
from sparkrec.data.order import with_order
from sparkrec.data.shape import check_has_order
from sparkrec.data.times import time_sql
from sparkrec.engine import sql
from sparkrec.engine.frames import union
from sparkrec.errors import InputError
from sparkrec.metrics.click_logs import EXPECTED_CLICKS
from sparkrec.metrics.kinds import Basis, MeanMetric
from sparkrec.tasks.evaluate.config.settings import Settings

_GIVE_GAINS = "gains={'VALUE': 1, 'OTHER': 0} or --gains VALUE=1,OTHER=0"

TRUTH_ROWS = ITEM_ROWS.adding(
    {
        "grade": "1 where the truth has no grades. In an ordered truth it only orders the items: greatest first.",
        "position": "The slot in which the item was shown; NULL where the truth does not say",
        "is_excluded": "Whether the row has lost its item, since that is excluded or is no candidate",
    },
    optional={
        "time": "For a window: when the event happened, in microseconds",
        "value": "Where a metric reads it: what the row is worth; NULL where that is missing",
        "weight": "With that role: how much the row's list counts; NULL where that is missing",
    },
)

# SQL on a list that has been joined to the truth.
IS_IN_TRUTH = "truth_rows IS NOT NULL AND user IS NOT NULL"


@dataclass(frozen=True)
class Truth:
    """Both frames are `TRUTH_ROWS`: `rows` are those that get scored, and `given_rows` all that the source holds.

    With `is_in_lists`, the truth is the recommendations' own labels. A truth that `is_roster` stands in where there
    is none: it has no items, and only says who should have a list. Where the rows hold only the items that some list
    could hit, as with baskets, `gathered` stands in for `relevant_items`, and counts all relevant items as `n_others`.
    `amounts` names those of the columns `value` and `weight` that the rows have.
    """

    layout: Layout
    rows: DataFrame
    given_rows: DataFrame
    is_in_lists: bool
    is_roster: bool = False
    gathered: DataFrame | None = None
    amounts: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return self.layout.input.label

    @property
    def is_due_sql(self) -> str:
        """SQL for whether a user should have a list, on a list that has been joined to the truth."""
        return IS_IN_TRUTH if self.is_roster else "n_relevant > 0"

    @property
    def relevance(self) -> Field | None:
        return self.layout.column("relevance")


def with_grades(layout: Layout, settings: Settings, *, default: Field | None = None) -> Layout:
    """Gives the truth its relevance, value and weight. Without a relevance, every row is relevant.

    `default` is a labelled table's label.
    """
    given, layout = layout.input, _with_weight(_with_value(layout, settings), settings)
    if settings.ordered_truth:
        if named := given.find_named("relevance"):
            raise InputError(
                f"{named[0].place} is named as the relevance, but an ordered truth takes its gains from the order. "
                "Drop ordered_truth, or that name."
            )
        return with_order(layout)
    is_settled, suspects = given.is_settled("relevance"), _suspects(layout)
    relevance = layout.find("relevance")
    if not (relevance or is_settled):
        relevance = default or _usual_grade(layout, suspects, settings)
    suspects = [field for field in suspects if not relevance or field.name != relevance.name]
    layout = layout.with_roles(relevance=layout.for_each_item(relevance))
    if not relevance and (settings.threshold is not None or settings.gains):
        likely = suspects[0].name if suspects else "NAME"
        if_words = "" if settings.gains else f" If it holds words, also say what each is worth: {_GIVE_GAINS}."
        raise InputError(
            f"{given.label}: {'`gains`' if settings.gains else 'a threshold'} needs a relevance column, and the "
            f"columns are {listing(given.fields + layout.members)}. Name it, as in {given.answer('relevance', likely)}."
            + if_words
        )
    if is_settled or not (relevance or settings.reads_lists or settings.reads_scores):
        return layout
    if not relevance:
        _check_is_no_ranking(layout)
    # Beside a grade, `score` is a model's: the same table often holds the predictions too.
    others = [f for f in suspects if not (relevance and given.may_be(f, "score"))]
    ambiguities = [_ambiguity(layout, field) for field in others]
    if not relevance:
        ambiguities += filter(
            None, (_no_hit_ambiguity(layout, field) for field in layout.unread() if field not in others)
        )
    return layout.with_ambiguities(*ambiguities)


def _suspects(layout: Layout) -> list[Field]:
    """Returns the unread columns whose name and type suggest grades or kinds of event. A `score` comes last."""
    given = layout.input
    found = [
        field
        for field in (*layout.unread(), *_arrays_beside_the_list(layout))
        if field.holds is not Holds.TIMES and (suggests("grade", field.name) or suggests("kind of event", field.name))
    ]
    return sorted(found, key=lambda field: given.may_be(field, "score"))


def _arrays_beside_the_list(layout: Layout) -> list[Field]:
    arrays = [field for field in layout.input.fields if field.holds is Holds.LISTS]
    return [field for field in arrays if field not in layout.roles["items"]] if layout.array else []


def _may_be_in_words(field: Field) -> bool:
    return suggests("grade in words", field.name) or suggests("kind of event", field.name)


def _usual_grade(layout: Layout, suspects: list[Field], settings: Settings) -> Field | None:
    """Finds a grade by its usual name. It is read only if a threshold, `gains` or rating error says how."""
    given = layout.input
    if layout.array and layout.array.is_map:
        return layout.members[0]
    free = [field for field in suspects if not given.role_given_to(field, but="relevance")]
    if settings.gains:
        return free[0] if len(free) == 1 else None
    is_rating_error = settings.reads(Basis.RATINGS) and not (settings.reads_lists or settings.reads_scores)
    if settings.threshold is None and not is_rating_error:
        return None
    usual = [field for field in free if fold_name(field.name) in GRADE_NAMES and field.holds is not Holds.WORDS]
    if settings.threshold is None:
        usual = [field for field in usual if not given.may_be(field, "score")]
    return min(usual, key=lambda field: GRADE_NAMES.index(fold_name(field.name)), default=None)


def _check_is_no_ranking(layout: Layout) -> None:
    given = layout.input
    for role in ("rank", "score"):
        if given.own.get(role) and (named := given.find_named(role)):
            raise InputError(
                f"{named[0].place} is named as the {role}, but the truth can have one only if it is a ranking. Say so "
                "(ordered_truth=True, --ordered-truth), name it as the relevance, or count every row alike "
                f"({given.answer('relevance', None)})."
            )


def _ambiguity(layout: Layout, field: Field) -> ColumnAmbiguity:
    """Returns the question about a column that looks like a grade or a kind of event, and has no role."""
    given, relevance = layout.input, layout.column("relevance")
    name_it, all_alike = given.answer("relevance", field.name), given.answer("relevance", None)
    if relevance:
        question = given.which_of("relevance", [relevance, field])
    elif suggests("kind of event", field.name) or field.holds is Holds.WORDS:
        what = "the kind of event" if suggests("kind of event", field.name) else "a grade"
        question = (
            f"{field.place} looks like {what}, but nothing says which of its values are hits. Name it ({name_it}) "
            f"and say what each value is worth ({_GIVE_GAINS}), keep only the hits with `where`, or count every row "
            f"alike ({all_alike})."
        )
    else:
        question = (
            f"{field.place} looks like a grade, but nothing says which are relevant, and a bad grade should not count "
            f"as a hit. Name it ({name_it}), and every grade above 0 counts, unless you also give the lowest relevant "
            f"one (threshold=4 or --threshold 4). Or count every row alike ({all_alike})."
        )
    if field.holds is Holds.LISTS:
        return ColumnAmbiguity(question)
    return ColumnAmbiguity(question, field, about_numbers=not _may_be_in_words(field))


def _no_hit_ambiguity(layout: Layout, field: Field) -> ColumnAmbiguity | None:
    """Returns the question about a column that may mark some rows as no hits, such as a count of 0 or a status."""
    given = layout.input
    all_alike = f"count every row alike ({given.answer('relevance', None)})"
    if suggests("count of actions", field.name):
        number = f"try_cast(replace(string({field.sql}), ',', '.') AS DOUBLE)"
        question = (
            f"{field.place} is 0 or empty in some rows, which would count as hits. Name it "
            f"({given.answer('relevance', field.name)}), and only rows above 0 count, with that number as their gain. "
            f"Or keep only the hits with `where`, or {all_alike}."
        )
        is_none = f"{field.sql} IS NULL OR {number} <= 0 OR isnan({number})"
        return ColumnAmbiguity(question, field, matters_if=f"bool_or({is_none}) AND count({number}) > 0")
    if suggests("order status", field.name):
        question = (
            f"{field.place} looks like a status, and a cancelled or returned order should not count as a hit. Keep "
            f"only the hits with a `where` on this column, or {all_alike}."
        )
        return ColumnAmbiguity(question, field)
    return None


def _with_value(truth: Layout, settings: Settings) -> Layout:
    given, value = truth.input, truth.find("value")
    asked = next((metric.name for metric in settings.metrics if metric.reads_value), None)
    if asked and not value:
        for name in each_name(given.names.get("value")):
            raise given.missing("value", name)
        raise InputError(
            f"{given.label}: {asked} needs to know what each row is worth, and the columns are "
            f"{listing(given.fields + truth.members)}. Name that column, as in {given.answer('value', 'NAME')}."
        )
    if asked and value and truth.array and value in given.fields:
        raise InputError(
            f"{value.place} has one value for all the items in {truth.array.name!r}, so nothing says what each is "
            "worth. Give an array with a value for each item, or a row for each item."
        )
    return truth.with_roles(value=value)


def _with_weight(truth: Layout, settings: Settings) -> Layout:
    """Gives the truth its weight, and refuses the figures that would quietly stay unweighted."""
    of_pairs = [each.name for each in settings.metrics if not (each.reads_lists or isinstance(each, MeanMetric))]
    reasons = dict.fromkeys(of_pairs, "is over all pairs together")
    if EXPECTED_CLICKS in settings.metrics:
        reasons[EXPECTED_CLICKS.name] = "also counts lists that the truth lacks"
    if settings.score_threshold is not None:
        reasons["score_threshold"] = "counts pairs"
    if settings.item_groups:
        reasons["item_groups"] = "counts items"
    if (weight := truth.find("weight")) and reasons:
        why = ", and ".join(f"{name} {reason}" for name, reason in reasons.items())
        raise InputError(
            f"{weight.place} is named as each list's weight, but {why}, and cannot be weighted so. Ask for that in a "
            f"run without the weight ({truth.input.answer('weight', None)})."
        )
    return truth.with_roles(weight=weight)


def with_position(truth: Layout, settings: Settings) -> Layout:
    """Gives the truth its position, which is the slot in which each item was shown."""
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
    """Finds a column such as `slot` or `rank`, which can show that the log favours a model. Ratings have none."""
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


def is_same_table(lists: Input, truth: Input) -> bool:
    """Whether the lists are the truth's own rows, with its position, and perhaps with a model's scores added."""
    has_position = any(map(truth.has_anywhere, ["position", *each_name(truth.names.get("position"))]))
    return has_position and {field.name for field in truth.fields} <= {field.name for field in lists.fields}


def read_truth(layout: Layout, settings: Settings, keys: Keys, *, is_in_lists: bool) -> Truth:
    """Reads the truth as `TRUTH_ROWS`, once its columns have their roles."""
    frame, owner = layout.input.frame, layout.owner(keys)
    user = owner["user"]
    grade = grade_sql(layout, settings.gains)
    if settings.ordered_truth and layout.array:
        check_has_order(layout.array)
        several = sql.refuse(f"{layout.input.label}: the user '", user, "' has more than one ordered list.")
        frame = frame.selectExpr("*", f"count(*) OVER (PARTITION BY {', '.join(owner.values())}) AS lists")
        grade = f"if(lists > 1 AND {user} IS NOT NULL, {several}, {layout.sort_key_sql() or '0D - place'})"
    elif settings.ordered_truth:
        grade = str(layout.sort_key_sql())
    values = {"grade": grade, "position": position_sql(layout, settings), "is_excluded": "false"}
    if settings.window and (time := layout.column("timestamp")):
        values["time"] = time_sql(layout.input.frame, time, settings.timezone)
    amounts = _amounts_sql(layout, settings)
    rows = item_rows(layout, frame, keys, TRUTH_ROWS, **values, **amounts)
    return Truth(layout, rows, rows, is_in_lists, amounts=tuple(amounts))


def is_relevant_sql(threshold: float | None) -> str:
    return "grade > 0" if threshold is None else f"grade >= {sql.number(threshold)}"


def grade_sql(layout: Layout, gains: Mapping[str, float]) -> str:
    """Returns SQL for each row's grade as a double, which is NULL where it is missing."""
    field = layout.column("relevance")
    if field is None:
        return "1D"
    if not gains:
        advice = f" If the values are grades or kinds of event, say what each is worth: {_GIVE_GAINS}."
        return number_sql(field, finite=True, if_words=advice)
    if isinstance(field.type, T.BooleanType):
        field = replace(field, sql=f"int({field.sql})", type=T.IntegerType())
    text = f"trim({label_sql(field)})"
    # A text file may write yes as True or TRUE, and Python's True is 1.
    value = f"CASE lower({text}) WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {text} END"
    cases = [f"WHEN {sql.text(word)} THEN {sql.number(gain)}" for word, gain in gains.items()]
    is_missing = f"{text} IS NULL OR {sql.is_one_of(text, ['', *field.spelling.missing_words])}"
    unlisted = field.refuse(
        f"which is not among the gains ({', '.join(map(repr, gains))}). Add it to `gains`, with 0 if it is not a hit."
    )
    return f"CASE {value} {' '.join(cases)} ELSE if({is_missing}, NULL, {unlisted}) END"


def position_sql(truth: Layout, settings: Settings) -> str:
    """Returns SQL for each row's position as a double. Only `expected_clicks` refuses one that is no slot."""
    field = truth.column("position")
    if field is None:
        return "double(NULL)"
    return slot_sql(field) if EXPECTED_CLICKS in settings.metrics else f"try_cast(string({field.sql}) AS DOUBLE)"


def _amounts_sql(truth: Layout, settings: Settings) -> dict[str, str]:
    """Returns SQL for each row's `value` and `weight` as doubles, for those of the two that are read."""
    amounts = {}
    if settings.reads_value and (value := truth.column("value")):
        amounts["value"] = number_sql(value, finite=True)
    if weight := truth.column("weight"):
        number = number_sql(weight, finite=True)
        negative = weight.refuse("but a weight is 0 or more. Fix the value, or leave such rows out with `where`.")
        amounts["weight"] = f"if({number} < 0, {negative}, {number})"
    return amounts


def roster_of(lists: Sequence[Layout], population: DataFrame | None, keys: Keys) -> Truth:
    """Makes the truth that stands in where there is none, which has a row without an item for each user.

    Those are the users in the `population`, or else all whom any of the `lists` has.
    """
    users = population
    if users is None:
        users = union(each.input.frame.selectExpr(f"{each.owner(keys)['user']} AS user") for each in lists).distinct()
    rows = TRUTH_ROWS.select(
        users.where("user IS NOT NULL"),
        item=f"CAST(NULL AS {keys.item})",
        is_row="false",
        grade="1D",
        position="double(NULL)",
        is_excluded="false",
    )
    return Truth(replace(lists[0], request=None), rows, rows, is_in_lists=True, is_roster=True)
