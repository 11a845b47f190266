"""Stands in for the truth where there is none, so that lists without truth take the same steps as any others."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import DataFrame

from sparkrec.data.keys import Keys
from sparkrec.data.layout import Layout
from sparkrec.engine.frames import union
from sparkrec.tasks.evaluate.reading.truth import TRUTH_ROWS, Truth


def roster_of(lists: Sequence[Layout], population: DataFrame | None, keys: Keys) -> Truth:
    """A row without an item for each user in the `population`, or else for each one whom any of the `lists` has."""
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
