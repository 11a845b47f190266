"""Turns what Spark raises about a user's data into an error that the user can act on."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from sparkrec.engine import sql
from sparkrec.errors import InputError, SetupError, SparkrecError, StoreError

_LACKS_DELTA = re.compile(
    r"data source: delta|DELTA_CONFIGURE_SPARK_SESSION|Cannot find catalog plugin|PARSE_SYNTAX.*DESCRIBE HISTORY",
    re.DOTALL,
)
_NO_SPACE = re.compile(r"No space left on device|Disk quota exceeded|quota .{0,300}?is exceeded")
# What Spark says of a file's contents, and what to do about it.
_UNREADABLE = {
    "MALFORMED_RECORD|Malformed records|INVALID_JSON_RECORD": (
        "JSON must be one object per line, one array, or one object of the form {query: {document: score}}, "
        "without comments or stray commas, and in UTF-8 unless the option `encoding` names another."
    ),
    "MALFORMED_CHARACTER_CODING": "Save the file as UTF-8, or name its encoding with the source's option encoding.",
    "CANNOT_MERGE_SCHEMAS|CANNOT_MERGE_INCOMPATIBLE_DATA_TYPE|Failed to merge": (
        "A column has different types in different files. Write the files again with one type; or, if that column "
        "is not needed, take one file's columns for all with the source's option mergeSchema=false."
    ),
    "not a Parquet file|CANNOT_READ_FILE_FOOTER|Could not read footer|Malformed ORC": (
        "The file is cut short, or has another format than its name says; `format` names the right one."
    ),
    "not a gzip file|Unexpected end of input stream|incorrect header check": "The compressed file is damaged.",
    "PARQUET_COLUMN_DATA_TYPE_MISMATCH|Parquet column cannot be converted": (
        "A column has different types in different files. Write the files again with one type."
    ),
    "PARQUET_TYPE_ILLEGAL|Illegal Parquet type": "For pandas' times, set spark.sql.legacy.parquet.nanosAsLong.",
    "INVALID_PARAMETER_VALUE.CHARSET": "Spark 4 reads others once spark.sql.legacy.javaCharsets is true.",
    "CAST_INVALID_INPUT|DIVIDE_BY_ZERO|CANNOT_PARSE_TIMESTAMP": "Check the casts in the source's row filter.",
    "FILE_NOT_EXIST|FileNotFoundException": "A file was removed or rewritten during the run.",
}


def first_sentence(error: BaseException, about: str = r"\S") -> str:
    """Returns the line of Spark's message that says what happened, without the plan and the stack trace."""
    lines = [line.strip() for line in str(error).splitlines() if not line.strip().startswith("at ")]
    telling = [line for line in lines if re.search(about, line) and "An error occurred while" not in line]
    line = re.sub(r"^.*(Exception|Error): |SQLSTATE.*$|;\s*line \d.*$", "", next(iter(telling), repr(error)))
    return line[:400].rstrip(" .;") + "."


def lack_of_space(error: Exception) -> str | None:
    """Returns the file system's words, if the error says that it was full."""
    found = _NO_SPACE.search(str(error))
    return found[0] if found else None


@contextmanager
def writing(place: object) -> Iterator[None]:
    """Says in one sentence that the block could not write to this place for lack of space."""
    try:
        yield
    except Exception as error:
        if full := lack_of_space(error):
            raise StoreError(
                f"Writing to {place} stopped because the disk is full ({full}), so free some space there and in "
                "Spark's temporary folder, and try again."
            ) from None
        raise


@contextmanager
def explaining_spark_errors(label: str | None = None) -> Iterator[None]:
    """Rewords Spark's errors in the block. With a `label` it only opens that source, so any error is about that."""
    try:
        yield
    except SparkrecError:
        raise
    except Exception as error:
        if explained := _explain(error, label):
            raise explained from None
        raise


def _explain(error: Exception, label: str | None) -> SparkrecError | None:
    message = str(error)
    if refusal := sql.refusal_in(message):
        return InputError(refusal)
    if full := lack_of_space(error):
        return SetupError(f"A disk that Spark writes to is full ({full}), so free some space and try again.")
    if _LACKS_DELTA.search(message):
        return SetupError(
            "This Spark session lacks Delta. Start it with the delta-spark package, spark.sql.extensions="
            "io.delta.sql.DeltaSparkSessionExtension and spark.sql.catalog.spark_catalog="
            "org.apache.spark.sql.delta.catalog.DeltaCatalog."
        )
    for signs, advice in _UNREADABLE.items():
        if re.search(signs, message):
            file = re.search(r"reading file (\S+?)[.]?\s", message)
            place = label or (file[1] if file else "An input")
            return InputError(f"{place} cannot be read: {first_sentence(error, signs)} {advice}")
    return InputError(f"{label} cannot be read: {first_sentence(error)}") if label else None
