"""A source's `where`, on numbers and dates that arrive as text.

Spark would compare '0.85' > 0 as integers, and '12/1/2010' < '2011-11-01' as text. So the filter sees such
columns typed, and the rows that it keeps are still as they were read.
"""

import re

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql.types import StringType

from sparkrec.config.spelling import Spelling
from sparkrec.data.input import Field, by_position, listing
from sparkrec.data.numbers import looks_like_number, number_sql
from sparkrec.data.times import looks_like_date, time_sql, wall_clock_sql
from sparkrec.engine import sql
from sparkrec.engine.errors import first_sentence
from sparkrec.errors import InputError

_OPERATOR = r"\s*(?:[-+*/%<>=!]+|(?:not\s+)?(?:between|in\s*\())\s*"


def filter_rows(frame: DataFrame, where: str, label: str, spelling: Spelling, *, is_query: bool) -> DataFrame:
    """`is_query` says that the frame may join or filter other rows, as a view does."""
    raw, fields = by_position(frame, label, spelling)
    outline = re.sub(sql.STRING_LITERAL, "''", where)
    typed = [_typed_sql(raw, field, outline) if isinstance(field.type, StringType) else field.sql for field in fields]
    names, kept = [field.name for field in fields], [field.sql for field in fields]
    if is_query and typed != kept:
        raw = raw.where(sql.BARRIER)
    try:
        return raw.selectExpr("*", *typed).toDF(*kept, *names).where(where).select(*kept).toDF(*names).alias("source")
    except AnalysisException as error:
        raise InputError(
            f"{label}: the row filter {where!r} cannot be used: {first_sentence(error)} "
            f"The columns are {listing(fields)}."
        ) from None


def _typed_sql(frame: DataFrame, field: Field, outline: str) -> str:
    column = rf"(?:{re.escape(sql.identifier(field.name))}|\b{re.escape(field.name)}\b)"

    def is_used(pattern: str) -> bool:
        return re.search(pattern, outline, re.IGNORECASE) is not None

    if is_used(rf"{column}{_OPERATOR}[-+.]*\d|\b\d[\d.]*{_OPERATOR}{column}"):
        # The cast takes off a collation, under which Spark refuses regular expressions.
        return number_sql(field.at(f"CAST({field.sql} AS STRING)"))
    if not field.spelling.is_csv or not is_used(column) or is_used(rf"{column}\s+(not\s+)?[ri]?like\b"):
        return field.sql
    present = frame.where(f"NOT ({sql.is_one_of(field.sql, field.spelling.missing_words)})")
    sample = [row[0] for row in present.select(field.sql).take(100)]
    if sample and all(map(looks_like_date, sample)):
        return wall_clock_sql(time_sql(frame, field))
    is_ordered = is_used(rf"{column}\s*([-+*/]|<(?!>)|>|between\b)|([-+*/<]|(?<!<)>)=?\s*{column}")
    return number_sql(field) if is_ordered and sample and all(map(looks_like_number, sample)) else field.sql
