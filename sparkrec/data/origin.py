"""Lets a frame say how sparkrec made it, so that `rules_id` can cover that.

The note is in every column's metadata, which outlasts filters, projections, joins and Parquet files.
"""

import json
from collections.abc import Mapping

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.config.rules_id import row_filter_rule
from sparkrec.data.input import Input

_KEY = "sparkrec.origin"


def with_origin(frame: DataFrame, origin: Mapping[str, object]) -> DataFrame:
    """`origin` holds rules by their names in `rules_id`, and replaces any earlier one."""
    note, fields = {_KEY: json.dumps(origin, sort_keys=True)}, frame.schema.fields
    places = [f"c{i}" for i in range(len(fields))]
    noted = (F.col(place).alias(f.name, metadata=f.metadata | note) for place, f in zip(places, fields, strict=True))
    return frame.toDF(*places).select(*noted)


def origin_of(given: Input, rule: str) -> object:
    """What the input's columns say of this rule; None if they say nothing."""
    notes = (json.loads(field.metadata[_KEY]) for field in given.frame.schema.fields if _KEY in field.metadata)
    return next((note[rule] for note in notes if rule in note), None)


def filter_rule(given: Input) -> str | None:
    """The input's row filter, after that of the events which `split` made it from."""
    filters = (origin_of(given, "truth_filter"), row_filter_rule(given.record))
    return " AND ".join(str(each) for each in filters if each) or None
