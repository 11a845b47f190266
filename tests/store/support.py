import shutil
from collections import defaultdict
from dataclasses import replace

import pyarrow
import pytest
from deltalake import DeltaTable, write_deltalake

import sparkrec
from sparkrec.store import commits
from tests.support import events, lists, stored, versions


def small_result(spark, recs="ab", **options):
    """Its MRR is 1 for the lists "ab", and 0.5 for "ba"."""
    truth = events(spark, {"u": "a", "v": "a"})
    return sparkrec.evaluate({"model": lists(spark, dict.fromkeys("uv", recs))}, truth, metrics="mrr", **options)


def lean(result):
    """The result without `distributions`, since each table costs a commit, and a query in each later step."""
    tables = {name: rows for name, rows in result.findings.tables.items() if name != "distributions"}
    return result.with_findings(replace(result.findings, tables=tables))


def lean_result(spark, recs="ab", **options):
    return lean(small_result(spark, recs, **options))


def copy_tables(source, location, *tables):
    for table in tables:
        shutil.copytree(source / table, location / table)
    return location


def append(location, table, rows):
    """Commits rows with delta-rs, which takes far less time than Spark does."""
    schema = pyarrow.schema(DeltaTable(location / table).schema().to_arrow())
    write_deltalake(location / table, pyarrow.Table.from_pylist(rows, schema), mode="append")


def attempts(location):
    """By table and run, the attempts that have rows there."""
    found = defaultdict(set)
    for table in (table for table, count in versions(location).items() if count):
        for row in stored(location, table):
            found[table, row["run_id"]].add(row["attempt_id"])
    return dict(found)


class Stopped(BaseException):
    """Like a kill, it leaves no time to record a failure."""


def at_commit(monkeypatch, step, action):
    """Steps 0 and 1 are before and after the first commit, 2 and 3 the second, and so on."""
    real, steps = commits.replace_rows, iter(range(1000))

    def replace_rows(*arguments):
        if next(steps) == step:
            action()
        real(*arguments)
        if next(steps) == step:
            action()

    monkeypatch.setattr(commits, "replace_rows", replace_rows)


def stop():
    raise Stopped


def check_whole_or_unfinished(spark, location, run_id, others):
    """Returns whether the tables hold one attempt. `others` are the attempts of the other runs from before the stop."""
    found = attempts(location)
    assert {key: held for key, held in found.items() if key[1] != run_id} == others
    assert all(len(held) == 1 for held in found.values())
    ours = {table: held for (table, run), held in found.items() if run == run_id}
    for row in (rows := stored(location, "user_metrics") if "user_metrics" in ours else []):
        assert sum(other["run_id"] == row["run_id"] for other in rows) == 2
    if "runs" in ours and all(held == ours["runs"] for held in ours.values()):
        assert {sparkrec.load_run(spark, location, run_id=run_id).run.attempt_id} == ours["runs"]
        return True
    if "runs" in ours:
        earlier = sparkrec.load_run(spark, location, run_id=run_id)
        assert ({earlier.run.attempt_id}, earlier.per_user.count()) == (ours["runs"], 2)
        return False
    with pytest.raises(sparkrec.StoreError, match="needs a retry" if ours else "holds no"):
        sparkrec.load_run(spark, location, run_id=run_id)
    return False


def check_retry_heals(spark, result, location, others):
    """The run is that of the job `home` for 2026-09-01."""
    run_id = "home-2026-09-01"
    if not check_whole_or_unfinished(spark, location, run_id, others):
        result.save(location, name="home", as_of="2026-09-01")
        assert check_whole_or_unfinished(spark, location, run_id, others)
