"""Finds the columns that an A/B test's users are sliced by."""

from collections.abc import Sequence

from sparkrec.data.ids import TEXT
from sparkrec.data.input import Input, listing
from sparkrec.data.keys import Keys
from sparkrec.data.read import Reader
from sparkrec.data.segments import Segments, count_values, segment_roles, segments_of_input
from sparkrec.errors import InputError
from sparkrec.tasks.impact.arms import Arms
from sparkrec.tasks.impact.assignments import check_users_meet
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
                check_users_meet(given.label, tables[0].rows, "the test", arms.members)
        left = [name for name in left if name not in names]
    if left:
        columns = listing(field for given in inputs for field in given.fields)
        raise InputError(f"No input has the column {left[0]!r}, which `segment_by` names. They have {columns}.")
    plan.check_summary_size(len(arms.periods), count_values(tables))
    return Segments(tuple(tables))
