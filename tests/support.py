import json
import os
import re
from pathlib import Path

import duckdb
import duckdb_extensions
import pyarrow
from deltalake import DeltaTable, QueryBuilder
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType

from sparkrec.findings.rows import RESULTS

ROOT = Path(__file__).parent.parent
REAL_DATA = Path(folder).resolve() if (folder := os.environ.get("SPARKREC_TEST_DATA")) else None
LISTS = "user_id string, items array<string>"
SCORED = "user_id string, item_id string, score double"
EVENTS = "user_id string, item_id string"
GRADED = "user_id string, item_id string, relevance double"


def frame(spark, schema, rows):
    """Faster than createDataFrame, which starts Python workers."""
    struct = spark.range(1).select(F.from_json(F.lit("{}"), schema).alias("row")).schema["row"].dataType
    text = json.dumps([dict(zip(struct.names, row, strict=True)) for row in rows])
    return spark.range(1, numPartitions=1).select(F.inline(F.from_json(F.lit(text), ArrayType(struct))))


def events(spark, by_user):
    return frame(spark, EVENTS, [(user, item) for user, items in by_user.items() for item in items])


def lists(spark, by_user):
    return frame(spark, LISTS, [(user, items and list(items)) for user, items in by_user.items()])


def row_of(result, table="summary", **wanted):
    """The one row of a small table with these values; for everyone, unless a segment's value is given."""
    if table in ("summary", "comparisons") and "segment_value" not in wanted:
        wanted["segment"] = "all"
    [row] = result.findings.rows(RESULTS[table], **wanted)
    return row


def value_of(result, metric, **wanted):
    return row_of(result, metric=metric, **wanted)["value"]


def stored(location, table, version=None):
    """A table's rows as delta-rs reads them, without Spark."""
    query = QueryBuilder().register("stored", DeltaTable(Path(location, table), version))
    rows = query.execute("SELECT * FROM stored")
    return pyarrow.table(rows.read_all()).to_pylist()


def duckdb_with_delta(scratch):
    database = duckdb.connect(config={"extension_directory": str(scratch), "autoinstall_known_extensions": False})
    duckdb_extensions.import_extension("delta", con=database)
    database.sql("LOAD delta")
    return database


def versions(location):
    return {log.parent.name: len(list(log.glob("*.json"))) for log in Path(location).glob("*/_delta_log")}


def code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)


def documented_queries():
    """By heading."""
    page = (ROOT / "docs/queries.md").read_text("utf-8")
    return dict(re.findall(r"^## ([^\n]+)\n(?:(?!^#).)*?^```sql\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
