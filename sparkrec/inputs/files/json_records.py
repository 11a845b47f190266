"""JSON as lines, or as one array."""

import json
from contextlib import suppress

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from sparkrec.inputs.files.text import HEAD_WIDTH, decoded_sql
from sparkrec.inputs.input import by_position
from sparkrec.spec.spelling import Spelling


def is_json(head: list[str]) -> bool:
    return head[0].lstrip()[0] in "[{"


def read_json(spark: SparkSession, path: str, head: list[str], options: dict[str, str], label: str) -> DataFrame:
    is_array_over_lines = head[0].lstrip().startswith("[") and not _is_whole(head[0])
    reader = spark.read.options(**({"multiline": str(is_array_over_lines)} | options | {"mode": "FAILFAST"}))
    if schema := _schema_with_map(head):
        reader = reader.schema(schema)
    frame, fields = by_position(reader.json(path), label, Spelling())
    values = [decoded_sql(f.sql, f.place, options) if f.type == T.StringType() else f.sql for f in fields]
    return frame.selectExpr(*values).toDF(*(field.name for field in fields))


def _is_whole(line: str) -> bool:
    with suppress(ValueError):
        return json.loads(line) is not None
    return len(line) >= HEAD_WIDTH


def _schema_with_map(head: list[str]) -> T.StructType | None:
    """Spark would infer a map of item to score as a struct, with a field for each item in the catalogue."""
    keys: dict[str, list[frozenset[str]]] = {}
    with suppress(ValueError, AttributeError):
        text = "\n".join(head)
        for record in json.loads(text) if text.startswith("[") else map(json.loads, head):
            for name, value in record.items():
                is_scores = isinstance(value, dict) and all(isinstance(v, int | float) for v in value.values())
                keys.setdefault(name, []).extend([frozenset(value)] if is_scores else [])
    maps = {name for name, seen in keys.items() if len(set(seen)) > 1 or (seen and len(keys) == 2)}
    if not maps or any("user" in key.lower() for name in maps for key in keys[name][0]):
        return None
    scores = T.MapType(T.StringType(), T.StringType())
    return T.StructType([T.StructField(name, scores if name in maps else T.StringType()) for name in keys])
