"""Reads JSON: records, and the form `{query: {document: score}}` that ranx, BEIR and pytrec_eval write."""

import json
from collections.abc import Collection
from contextlib import suppress

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkrec.config.columns import fold_name
from sparkrec.config.source import Spelling
from sparkrec.data.files.text import (
    BYTE_ORDER_MARK,
    HEAD_WIDTH,
    Files,
    Head,
    decoded_sql,
    has_wide_characters,
    text_columns,
)
from sparkrec.data.input import by_position
from sparkrec.engine import sql
from sparkrec.errors import InputError

_PADDING = " \t\r\n"

# A cut that fails lies within a name that holds commas.
_CUTS_TRIED = 20
_SCORES = T.MapType(T.StringType(), T.StringType())


def is_json(head: Head) -> bool:
    return head.lines[0].lstrip()[0] in "[{"


def is_whole_value(line: str) -> bool:
    """Whether a line holds JSON that does not go on in the next. One too long to be seen whole is taken to."""
    with suppress(ValueError):
        return json.loads(line) is not None
    return len(line) >= HEAD_WIDTH


def read_records(files: Files, head: Head, wanted: Collection[str]) -> DataFrame:
    """Reads JSON lines, or one array of records. `wanted` has the names that columns with a role may have."""
    is_array = head.lines[0].lstrip().startswith("[")
    if has_wide_characters(files) and not is_array:
        raise InputError(f"{files.label}: Spark reads no JSON lines in {files.options['encoding']}. Save it as UTF-8.")
    spans_lines = is_array and (has_wide_characters(files) or not is_whole_value(head.lines[0]))
    for text in ["\n".join(head.lines)] if spans_lines else head.lines:
        check_one_value(text, files.label)
    reader = files.reader({"multiline": str(spans_lines)}, {"mode": "FAILFAST"})
    schema = _schema_with_map(head, wanted)
    if schema or files.text_partitions:
        reader = reader.schema(files.schema(schema or reader.json(files.path).schema))
    frame, fields = by_position(reader.json(files.path), files.label, Spelling())
    values = [decoded_sql(f.sql, f.place, files) if f.type == T.StringType() else f.sql for f in fields]
    trimmed = (without_padding(value, field.type) for value, field in zip(values, fields, strict=True))
    return frame.selectExpr(*trimmed).toDF(*(field.name for field in fields))


def without_padding(value: str, kind: T.DataType) -> str:
    """Returns SQL that trims each text within the value, as a CSV file's cells are trimmed."""
    if isinstance(kind, T.StringType):
        return f"trim(BOTH {sql.text(_PADDING)} FROM {value})"
    if isinstance(kind, T.MapType):
        return f"transform_keys({value}, (key, _) -> {without_padding('key', kind.keyType)})"
    if "string" not in kind.simpleString():
        return value
    if isinstance(kind, T.ArrayType):
        return f"transform({value}, part -> {without_padding('part', kind.elementType)})"
    # Spark would expand a `${...}` in a field's name.
    # Nor can it reach two fields whose names differ only in letter case.
    if isinstance(kind, T.StructType) and "${" not in kind.simpleString() and _has_distinct_names(kind):
        parts = (
            f"{without_padding(f'{value}.{sql.identifier(f.name)}', f.dataType)} AS {sql.identifier(f.name)}"
            for f in kind.fields
        )
        return f"if({value} IS NULL, NULL, struct({', '.join(parts)}))"
    return value


def _has_distinct_names(kind: T.StructType) -> bool:
    return len({name.lower() for name in kind.names}) == len(kind.names)


def check_one_value(text: str, label: str) -> None:
    """Refuses `{...}{...}` on one line, of which Spark would silently read only the first."""
    text = text.strip()
    with suppress(ValueError):
        rest = text[json.JSONDecoder().raw_decode(text)[1] :].lstrip()
        if "{" in rest:
            raise InputError(
                f"{label}: a JSON value is followed by another, {rest[:60]!r}. "
                "Put each object on a line of its own, or all of them in one array."
            )


def _schema_with_map(head: Head, wanted: Collection[str]) -> T.StructType | None:
    """Returns a schema if a column maps items to scores. Spark would infer a struct with a field for every item."""
    values: dict[str, list[object]] = {}
    with suppress(ValueError, AttributeError):
        text = "\n".join(head.lines)
        for record in json.loads(text) if text.startswith("[") else map(json.loads, head.lines):
            for name, value in record.items():
                values.setdefault(name, []).extend([] if value is None else [value])
    folded = set(map(fold_name, wanted))
    maps = {name for name, seen in values.items() if _is_score_map(name, seen, folded, is_alone=len(values) == 2)}
    if not maps:
        return None
    scores = T.MapType(T.StringType(), T.StringType())
    return T.StructType([T.StructField(name, scores if name in maps else T.StringType()) for name in values])


def _is_score_map(name: str, values: list[object], wanted: set[str], *, is_alone: bool) -> bool:
    """Whether a column holds objects of numbers whose keys vary, or that are all that stands beside the user."""
    objects = [value for value in values if isinstance(value, dict)]
    if not objects or not all(isinstance(v, int | float | None) for each in objects for v in each.values()):
        return False
    keys = {frozenset(each) for each in objects}
    is_named_within = any(each.startswith(fold_name(name) + ".") for each in wanted)
    holds_the_user = any("user" in key.lower() for key in objects[0])
    return (len(keys) > 1 or is_alone) and not is_named_within and not holds_the_user


def holds_scores(head: Head, id_names: Collection[str], label: str) -> bool:
    """Whether the file is an object of objects of scores. `id_names` are keys that make it a record instead."""
    start = _first_object("\n".join(head.lines).strip())
    if not start or not all(isinstance(scores, dict) for scores in start.values()):
        return False
    inner = [scores for scores in start.values() if isinstance(scores, dict)]
    if any(isinstance(score, dict | list) for scores in inner for score in scores.values()):
        return False
    folded = set(map(fold_name, id_names))
    if folded & set(map(fold_name, start)):
        raise InputError(
            f"{label} holds an object for each column, as pandas' to_json writes by default. "
            "Save it with to_json(path, orient='records', lines=True)."
        )
    return not any(folded & set(map(fold_name, scores)) for scores in inner)


def _first_object(text: str) -> dict[str, object] | None:
    """Parses the object that the text starts with. If the text is cut short, it parses the part up to a late comma."""
    cut, attempts = text, [text]
    for _ in range(_CUTS_TRIED):
        cut = cut.rpartition(",")[0]
        attempts += [cut + "}", cut + "}}"]
    for attempt in attempts:
        with suppress(ValueError):
            value = json.JSONDecoder().raw_decode(attempt)[0]
            return value if isinstance(value, dict) else None
    return None


def read_scores(files: Files, head: Head) -> DataFrame:
    """Reads a `user_id` and a map of `items` for each query. One task holds a whole object."""
    is_one_to_a_line = is_whole_value(head.lines[0]) and not has_wide_characters(files)
    check_one_value(head.lines[0] if is_one_to_a_line else "\n".join(head.lines), files.label)
    reader = files.reader().schema(files.schema(text_columns("value")))
    texts = reader.text(files.path, wholetext=not is_one_to_a_line)
    partitions = list(map(sql.identifier, texts.columns[1:]))
    encoding = files.options.get("encoding")
    text = sql.substitute(f"decode(binary(value), {sql.text(encoding)})" if encoding else "value", BYTE_ORDER_MARK)
    checked = texts.selectExpr(f"{decoded_sql(text, files.label, files)} AS value", *partitions)
    # Within brackets, whatever follows the object is a fault. Spark would else ignore it.
    bracketed = "concat('[', value, ']')"
    kind = "'array<map<string, map<string, string>>>'"
    unreadable = sql.refuse(
        f"{files.label}: the JSON that starts with '",
        "left(value, 40)",
        "' is cut short, has a stray comma, or is not all of the form {query: {document: score}}.",
    )
    # The lenient reading lets the message name the source; the strict one keeps a part from passing for the whole.
    strict = f"from_json({bracketed}, {kind}, map('mode', 'FAILFAST'))"
    objects = f"if(from_json({bracketed}, {kind}) IS NULL, {unreadable}, {strict})"
    each = checked.selectExpr(f"explode({objects}) AS value", *partitions)
    user, items = without_padding("user_id", T.StringType()), without_padding("items", _SCORES)
    queries = each.selectExpr("explode(value) AS (user_id, items)", *partitions)
    return queries.selectExpr(f"{user} AS user_id", f"{items} AS items", *partitions)
