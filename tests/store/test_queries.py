"""The manual's queries on a stored week, in Spark SQL, DuckDB and Trino.

The candidate is right for all 60 users on the first night. On the second it has no list for user 42, and shows
only half of the catalogue, which its gate does not allow. The third night is refused, as was a first try at the second.
The next three are as the first, and the last as the second.
The champion is right for 30 users. Another job has a run for the first night.

The candidate of the first night is v8, and that of the second v9. In v8's A/B test, 30 of its 80 users spend 10, and 20
of the control's 80. A look at that test on the day before found otherwise, and so did v9's test.
"""

import re
import shutil
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import pytest

import sparkrec
from sparkrec.findings.rows import SUMMARY
from sparkrec.findings.table import Column
from sparkrec.store.location import Location
from tests.platforms.trino import running_trino
from tests.store.support import append, lean
from tests.support import ROOT, documented_queries, duckdb_with_delta, events, frame, lists, stored, versions

pytestmark = pytest.mark.slow
USERS, SCHEMA = [str(user) for user in range(60)], "spark_catalog.queried"
WEEK = [date(2026, 9, day) for day in range(1, 8)]
FIRST, SECOND, THIRD = WEEK[:3]
LAUNCHES = "Offline lift beside online lift"


@pytest.fixture(scope="module")
def folder(spark):
    """That of the catalog's schema, so that the same tables can be read by name and by path."""

    def store(day, version, served, metrics):
        result = sparkrec.evaluate(
            {
                "candidate": lists(spark, dict.fromkeys(served, "a")),
                "champion": lists(spark, {user: "a" if int(user) < 30 else "b" for user in USERS}),
            },
            events(spark, dict.fromkeys(USERS, "a")),
            k=[10, "all"],
            metrics=metrics,
            control="champion",
            gate=sparkrec.Rule("coverage@10", at_least=0.9),
            items=frame(spark, "item_id string", [(item,) for item in ("a" if served == USERS else "ab")]),
            segments=frame(spark, "user_id string, parity int", [(user, int(user) % 2) for user in USERS]),
        )
        return lean(result).save(SCHEMA, name="homepage", as_of=day, labels={"model_version": version, "team": "a"})

    def refuse(day):
        with pytest.raises(sparkrec.InputError), sparkrec.record_failures(spark, SCHEMA, name="homepage", as_of=day):
            sparkrec.evaluate(spark.range(1), spark.range(1))

    first = store(FIRST, "v8", USERS, ["ndcg", "coverage", sparkrec.Metric("first_night", "Hits.", per_user="hits")])
    refuse(SECOND)
    with pytest.MonkeyPatch.context() as patch:
        # The second night has no metric of its own, and is stored by a version with a further column.
        patch.setitem(SUMMARY.columns, "added_later", Column("DOUBLE", "A column of a later version"))
        store(SECOND, "v9", [user for user in USERS if user != "42"], ["ndcg", "coverage"])
    refuse(THIRD)
    first.save(SCHEMA, name="hotlist", as_of=FIRST, per_user_k=[])
    users = spark.range(160).selectExpr("id AS user_id", "if(id < 80, 'candidate', 'control') AS arm")
    orders = users.where("user_id < 30 OR user_id >= 140").selectExpr("user_id", "'purchase' AS event", "10 AS revenue")
    test = sparkrec.impact(orders, assignments=users)
    test.save(SCHEMA, name="homepage_test", as_of=THIRD, labels={"model_version": "v8"})
    folder = Location.open(spark, SCHEMA).local_folder()
    for day, like in zip(WEEK[3:], [FIRST, FIRST, FIRST, SECOND], strict=True):
        copy_night(folder, "homepage", like, day)
    copy_night(folder, "homepage_test", THIRD, SECOND, impact={"lift": 9.0})
    copy_night(folder, "homepage_test", THIRD, WEEK[6], impact={"lift": -0.25}, labels={"value": "v9"})
    return folder


def copy_night(folder, name, like, day, **changes):
    """Stores a job's run once more for another day. `changes` has other values, by table."""
    stamps = {"run_id": f"{name}-{day}", "attempt_id": f"{name}-{day}-1", "as_of": day}
    for table in versions(folder).keys() - {"failures"}:
        if rows := [row for row in stored(folder, table) if row["run_id"] == f"{name}-{like}"]:
            append(folder, table, [row | stamps | changes.get(table, {}) for row in rows])


@pytest.fixture(scope="module")
def trino(tmp_path_factory):
    with running_trino(tmp_path_factory.mktemp("trino")) as query:
        query("CREATE SCHEMA delta.recsys_eval")
        yield query


@pytest.fixture(params=["Spark SQL", "DuckDB", "Trino"])
def engine(request, spark, folder, tmp_path):
    """Gives a query's rows. The tables of a copy in `tmp_path` get their names as the manual says."""
    page, copy = (ROOT / "docs/queries.md").read_text("utf-8"), shutil.copytree(folder, tmp_path / "copy")
    naming = re.search(rf"{request.param}\S* \| For each table: `+(.*?) ?`+ \|", page)[1]
    if request.param == "Trino":
        run = request.getfixturevalue("trino")
    else:
        session = spark.newSession() if request.param == "Spark SQL" else duckdb_with_delta(tmp_path)

        def run(query):
            rows = session.sql(query)
            return [] if rows is None else rows.fetchall() if request.param == "DuckDB" else rows.collect()

    for table in versions(folder):
        run(naming.replace("runs", table).replace("/evaluations", str(copy)))
    return lambda query: list(map(tuple, run(query)))


@contextmanager
def only_the_files_of(location, days, jobs):
    """A query that opens a file of any other run fails. `runs` and `failures` say which runs there are, and stay."""
    wanted = {f"run_id={job}-{day}" for job in jobs for day in days}
    tables = versions(location).keys() - {"runs", "failures"}
    others = [run for table in tables for run in (location / table).glob("run_id=*") if run.name not in wanted]
    for run in others:
        run.rename(f"{run}.away")
    yield
    for run in others:
        Path(f"{run}.away").rename(run)


def test_each_documented_query_is_right_and_opens_only_the_runs_that_it_asks_for(engine, tmp_path):
    queries, found = documented_queries(), {}
    asked = {"The leaderboard": WEEK[-1:], "The worst segments": WEEK[-1:]}
    asked["One user's scores"] = WEEK[:6]
    asked["The users who lost most between two runs"] = WEEK[:2]
    for title, query in queries.items():
        # DuckDB skips no file for an IN, so the query of launches opens each job's few labels.
        jobs = ["homepage", "homepage_test", "hotlist"] if title == LAUNCHES else ["homepage"]
        with only_the_files_of(tmp_path / "copy", asked.get(title, WEEK), jobs):
            found[title] = engine(query)
    for title in ("The leaderboard", "The users who lost most between two runs"):
        assert engine(queries[title].replace("k = 10", "k IS NULL")) == found[title]
    assert found.pop("The nights of a job") == [
        (FIRST, "pass", None),
        (SECOND, "fail", None),
        (THIRD, "refused", "input"),
        *((day, "pass", None) for day in WEEK[3:6]),
        (WEEK[6], "fail", None),
    ]
    stopped = [(row[0], row[3]) for row in found.pop("Why the gate stopped a night")]
    assert stopped == [(SECOND, "fail"), (WEEK[6], "fail")]
    trend = [(row[1], row[-1]) for row in found.pop("The trend")]
    assert trend == [(1, None), (59 / 60, None), (None, "input"), *[(1, None)] * 3, (59 / 60, None)]
    assert [row[2] for row in found.pop("Users without a list, night by night")] == [0, 0, 1, 0, *[0] * 6, 1, 0]
    assert [row[:3] for row in found.pop("The leaderboard")] == [
        ("candidate", 59 / 60, pytest.approx(29 / 30)),
        ("champion", 0.5, None),
    ]
    assert found.pop("The worst segments") == [("parity", "0", 29 / 30, 30), ("parity", "1", 1, 30)]
    assert found.pop("The users who lost most between two runs") == [("42", -1)]
    assert [row[2] for row in found.pop("One user's scores")] == [1, 0, 0, 0, *[1, 0] * 3]
    assert [row[:4] for row in found.pop(LAUNCHES)] == [
        ("v8", THIRD, pytest.approx(60 / 30 - 1), pytest.approx(30 / 20 - 1)),
        ("v9", WEEK[6], pytest.approx(59 / 30 - 1), -0.25),
    ]
    assert not found


def test_the_views_gain_columns_and_an_own_metric_keeps_its(spark, folder):
    own = spark.table("queried.trend").where("added_later IS NULL AND metric = 'first_night' AND k = 10")
    assert own.count() == 5 * 2 * 3
    assert spark.sql("SELECT sum(first_night) FROM queried.user_metrics WHERE k = 10").first()[0] == 4 * (60 + 30)
