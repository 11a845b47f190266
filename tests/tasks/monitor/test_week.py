"""A week of nights on the retail lists, with the example job and the manual's query."""

from datetime import date, timedelta

import pytest

from tests.support import ROOT, code_blocks, duckdb_with_delta, versions

pytestmark = pytest.mark.slow

SHORT, FALL_BACK, MISSING, GONE = 3, 4, 5, 6
FAULTS = {
    SHORT: ("fill_rate", "too few slots hold an item"),
    FALL_BACK: ("commonest_list_share", "many users get the same list, as in a fall-back to popular items"),
    GONE: ("unknown_item_share", "lists hold items that are not in the catalogue"),
}


def night(day):
    return date(2026, 8, 31) + timedelta(day)


def write_night(database, day, folder):
    """Other users are active each night, and their lists move by a place."""
    active = f"SELECT user_id FROM als WHERE hash(user_id, {day}) % 10 > 0"
    items = f"list_transform(recommendations[{1 + day % 2}:{10 + day % 2}], each_ -> each_.item_id)"
    if day == SHORT:
        items = f"if(user_id % 2 = 0, {items}[1:4], {items})"
    if day == FALL_BACK:
        items = f"if(user_id % 5 < 2, (SELECT * FROM bestsellers), {items})"
    queries = {
        "users": active,
        "stock": f"""SELECT item_id, hash(item_id) % 300 AS seller_id, if(seller_id < 100, 'small', 'large') seller_size
            FROM (SELECT DISTINCT item_id FROM train) WHERE {day} != {GONE} OR hash(item_id, 1) % 10 > 0""",
        "lists": f"SELECT user_id, {items} AS items FROM als WHERE user_id IN ({active})",
    }
    for name, query in queries.items():
        if (name, day) != ("lists", MISSING):
            database.sql(query).write_parquet(str(folder / f"{name}-{night(day)}.parquet"))


@pytest.mark.thorough
def test_each_planted_fault_stops_its_night_and_one_query_shows_the_week(spark, cli, real_data, tmp_path):
    database, output = duckdb_with_delta(tmp_path), tmp_path / "runs"
    for name in ("als", "train"):
        database.read_parquet(str(real_data / f"retail/{name}.parquet")).create_view(name)
    bestsellers = "SELECT item_id FROM train GROUP BY item_id ORDER BY count(*) DESC, item_id LIMIT 10"
    database.sql(f"SELECT list(item_id) FROM ({bestsellers})").create_view("bestsellers")
    write_night(database, 0, tmp_path)
    served, statuses = 0, []
    for day in range(1, 8):
        write_night(database, day, tmp_path)
        files = {"recs.homepage": "lists-{as_of}", "population": "users-{as_of}", "items": "stock-{as_of}"}
        files["earlier"] = f"lists-{night(served)}"
        settings = [f"--set={key}={tmp_path / name}.parquet" for key, name in files.items()]
        job = ("run", ROOT / "conf/monitor.yaml", *settings, "--set=items.where=", "--per-user-k=none")
        status, out, _ = cli(*job, "--as-of", night(day), "--output", output)
        statuses.append(status)
        served = served if status else day
        if day in FAULTS:
            assert f"fails: {FAULTS[day][1]}: " in " ".join(out.partition("The gate:")[0].split())
    assert statuses == [0, 0, 3, 3, 2, 3, 0]

    for table in versions(output):
        database.sql(f"CREATE VIEW {table} AS SELECT * FROM delta_scan('{output / table}')")
    [query] = code_blocks("docs/over-time.md", "sql")
    week = [(as_of.day, *row, why and why.partition(":")[0]) for as_of, *row, why in database.sql(query).fetchall()]
    assert week == [
        (day, "fail", *FAULTS[day]) if day in FAULTS else (day, "refused" if day == MISSING else "pass", None, None)
        for day in range(1, 8)
    ]
    last = "SELECT reason FROM gates WHERE as_of = '2026-09-07' AND item_group = 'small' AND lift IS NOT NULL"
    assert "than the mean of 2 earlier runs" in database.sql(last).fetchone()[0]
    for table in ("runs", "failures", "gates"):
        spark.read.format("delta").load(str(output / table)).createOrReplaceTempView(table)
    in_spark = [tuple(row) for row in spark.sql(query).collect()]
    for table in ("runs", "failures", "gates"):
        spark.catalog.dropTempView(table)
    assert in_spark == database.sql(query).fetchall()

    nights = [f"homepage_lists-{night(day)}" for day in (2, FALL_BACK)]
    assert "The lists show a fall-back to one list" in " ".join(cli("compare", output, *nights)[1].split())
