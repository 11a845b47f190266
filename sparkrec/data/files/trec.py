"""TREC runs and judgements."""

import re

from pyspark.sql import DataFrame

from sparkrec.data.files.listing import Files
from sparkrec.data.files.text import Head, decoded_sql, read_lines
from sparkrec.engine import sql

_RUN = r"^\s*\S+\s+\S+\s+\S+\s+\S+\s+[-+.0-9eE]+\s+\S+"
_JUDGEMENT = r"^\s*\S+\s+Q?[0-9.]+\s+\S+\s+-?\d+\s*$"
_COMMENT = "#"


def _without_comments(head: Head) -> list[str]:
    return [line for line in head.lines if not line.lstrip().startswith(_COMMENT)]


def is_trec(head: Head) -> bool:
    """Only a constant second field tells these from other files without a header, such as MovieLens'."""
    lines = _without_comments(head)
    return bool(lines) and all(
        (re.match(_RUN, line) or re.match(_JUDGEMENT, line)) and line.split()[1] in ("Q0", "0") for line in lines
    )


def read_trec(files: Files, head: Head) -> DataFrame:
    """A run is ordered by its scores, whatever its ranks say, and fields after its sixth are ignored."""
    is_run = any(len(line.split()) > 4 for line in _without_comments(head)[:1])
    form = "topic Q0 document rank score tag" if is_run else "topic 0 document grade"
    unreadable = sql.refuse(f"{files.label}: the line '", "line", f"' is not of the TREC form '{form}'.")
    words = sql.text(r"\S+")
    fields = f"regexp_extract_all({decoded_sql('line', f'{files.label}: a line', files)}, {words}, 0)"
    checked = f"if({sql.matches('line', _RUN if is_run else _JUDGEMENT)}, {fields}, {unreadable}) AS line"
    lines = read_lines(files).where(f"NOT startswith(line, '{_COMMENT}')")
    partitions = list(map(sql.identifier, lines.columns[1:]))
    number = "line[4] AS score" if is_run else "line[3] AS relevance"
    return lines.selectExpr(checked, *partitions).selectExpr(
        "line[0] AS user_id", "line[2] AS item_id", number, *partitions
    )
