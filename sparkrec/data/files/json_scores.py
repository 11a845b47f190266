"""JSON of the form `{query: {document: score}}`, in which ranx, BEIR and pytrec_eval keep runs and judgements."""

import json
from collections.abc import Collection
from contextlib import suppress

from pyspark.sql import DataFrame
from pyspark.sql import types as T

from sparkrec.config.columns import fold_name
from sparkrec.data.files.json_records import check_one_value, is_whole_value, without_padding
from sparkrec.data.files.listing import Files, text_columns
from sparkrec.data.files.text import BYTE_ORDER_MARK, Head, decoded_sql, has_wide_characters
from sparkrec.engine import sql
from sparkrec.errors import InputError

# A cut that fails lies within a name that holds commas.
_CUTS_TRIED = 20
_SCORES = T.MapType(T.StringType(), T.StringType())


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
    """The object that the text starts with. Where the text ends before it does, the part up to a late comma."""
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
    """A `user_id` and a map of `items` for each query. One task holds a whole object."""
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
