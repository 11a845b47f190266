"""Finds the columns that an A/B test's users are sliced by."""

from collections.abc import Sequence

from sparkrec.data import id_checks
from sparkrec.data.evidence import HANDFUL, is_widespread
from sparkrec.data.ids import TEXT
from sparkrec.data.input import Input, listing
from sparkrec.data.keys import Keys
from sparkrec.data.read import Reader
from sparkrec.data.segments import Segments, SegmentTable, count_values, segment_roles, segments_of_input
from sparkrec.errors import InputError
from sparkrec.tasks.impact.arms import Arms, check_users_meet
from sparkrec.tasks.impact.config import ImpactConfig


def read_segments(
    reader: Reader, own: Input | None, others: Sequence[Input], arms: Arms, plan: ImpactConfig
) -> Segments:
    """Each column of `segment_by` comes from the first input that has it: `segments`, and then the `others`."""
    inputs, left, tables = [*filter(None, [own]), *others], list(plan.segment_by), []
    for given in inputs:
        names = [name for name in left if given.named(name)]
        if names or (given is own and not plan.segment_by):
            tables.append(segments_of_input(given, names, Keys(TEXT, TEXT)))
            reader.remember(given, segment_roles(given, names, by_request=False), names)
            if given is own and not plan.trust_ids:
                ids = id_checks.sides(given.label, "user", tables[0].rows, arms.members).withColumnRenamed("id", "user")
                check_users_meet(ids, "ours", "theirs", given.label, "the test")
            _refuse_buyers_only(tables[-1], arms, given.label)
        left = [name for name in left if name not in names]
    if left:
        columns = listing(field for given in inputs for field in given.fields)
        raise InputError(f"No input has the column {left[0]!r}, which `segment_by` names. They have {columns}.")
    plan.check_summary_size(len(arms.variants), count_values(tables))
    return Segments(tuple(tables))


def _refuse_buyers_only(table: SegmentTable, arms: Arms, label: str) -> None:
    """Within such a segment an arm has only its buyers, so one that wins more buyers of small baskets seems to lose."""
    joined = arms.members.join(table.rows.hint("merge"), "user", "left")
    cases = ("{} IS NOT NULL", "{} IS NOT NULL AND has_bought AND NOT had_bought", "{} IS NOT NULL AND NOT has_bought")
    each = [
        f"array({', '.join(f'count_if({case.format(name)})' for case in cases)})" for name in table.columns.values()
    ]
    [(others, *found)] = joined.selectExpr("count_if(NOT has_bought)", *each).collect()
    for name, (known, new_buyers, known_others) in zip(table.columns, found, strict=True):
        is_of_buyers = known_others <= 1 + min(known, others) / 100 and is_widespread(new_buyers, known)
        if is_of_buyers and min(known, others) > HANDFUL:
            raise InputError(
                f"{label}: only users who bought have a value in {name!r}, so the test itself decides who is in each "
                "segment. Take the column from `assignments`, or from a `segments` table that has every user as they "
                "were before the test."
            )
