"""Opens the tables that a released version stored."""

import json

import sparkrec
from sparkrec.engine.frames import to_records
from sparkrec.findings.rows import LARGE, RESULTS
from sparkrec.findings.table import STAMPS
from sparkrec.store.load import filled_in, findings_of
from tests.support import stored


def read_tables(location):
    return {folder.name: stored(location, folder.name) for folder in location.iterdir()}


def rows_of(tables, name, run_id):
    rows = (row for row in tables.get(name, []) if row["run_id"] == run_id)
    return [{column: value for column, value in row.items() if column not in STAMPS} for row in rows]


def results_of(spark, tables):
    """Each run, from the rows that delta-rs reads. Spark takes long to open the tables, so a slow test does that."""

    def small_rows(name, run_id):
        lacking = dict.fromkeys(RESULTS[name].types(stamped=False))
        return [filled_in(name, lacking | row) for row in rows_of(tables, name, run_id)]

    def result(run):
        run = run | {name: json.loads(run[name]) for name in ("config", "inputs", "diagnostics", "details")}
        small = {name: small_rows(name, run["run_id"]) for name in tables.keys() - {*LARGE, "runs", "failures"}}
        return sparkrec.Result(spark, findings_of(run, {name: rows for name, rows in small.items() if rows}))

    return {run["run_id"]: result(run) for run in tables["runs"]}


def in_any_order(rows):
    """A column that is NULL is left out, since a later version may have added it."""
    return sorted(repr(sorted(item for item in row.items() if item[1] is not None)) for row in rows)


def assert_opens_whole(spark, location, tables, expected):
    run_id = expected.run.run_id
    loaded = sparkrec.load_run(spark, location, run_id=run_id)
    assert loaded.verdict == expected.verdict
    for name, table in RESULTS.items():
        if name in LARGE:
            found = loaded.data.large_tables.get(name)
            rows, wanted = to_records(found) if found else [], rows_of(tables, name, run_id)
        else:
            rows, wanted = loaded.findings.rows(table), expected.findings.rows(table)
        assert in_any_order(rows) == in_any_order(wanted), name
    assert run_id in loaded.to_html()
