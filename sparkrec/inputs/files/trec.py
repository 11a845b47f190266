"""TREC runs and judgements."""

import re

from pyspark.sql import DataFrame

from sparkrec.inputs.files.text import decoded_sql
from sparkrec.spark import sql

_RUN = r"^\s*\S+\s+\S+\s+\S+\s+\S+\s+[-+.0-9eE]+\s+\S+"
_JUDGEMENT = r"^\s*\S+\s+Q?[0-9.]+\s+\S+\s+-?\d+\s*$"


def is_trec(head: list[str]) -> bool:
    """Only a constant second field tells these from other files without a header, such as MovieLens'."""
    return all((re.match(_RUN, line) or re.match(_JUDGEMENT, line)) and line.split()[1] in ("Q0", "0") for line in head)


def read_trec(lines: DataFrame, first_line: str, options: dict[str, str], label: str) -> DataFrame:
    """A run is ordered by its scores, whatever its ranks say, and fields after its sixth are ignored."""
    is_run = len(first_line.split()) > 4
    form = "topic Q0 document rank score tag" if is_run else "topic 0 document grade"
    unreadable = sql.refuse(f"{label}: the line '", "line", f"' is not of the TREC form '{form}'.")
    words = sql.text(r"[^\s\ufeff]+")
    fields = f"regexp_extract_all({decoded_sql('line', f'{label}: a line', options)}, {words}, 0)"
    checked = f"if({sql.matches('line', _RUN if is_run else _JUDGEMENT)}, {fields}, {unreadable}) AS fields"
    return (
        lines.where(sql.matches("line", r"\S"))
        .selectExpr(checked)
        .selectExpr(
            "fields[0] AS user_id", "fields[2] AS item_id", "fields[4] AS score" if is_run else "fields[3] AS relevance"
        )
    )
