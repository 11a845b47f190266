"""The manual's queries, in both engines.

The candidate is right for all 60 users on the first night. On the second it has no list for user 42, and shows
only half of the catalogue, which its gate does not allow. The third night is refused, as was a first try at the second.
The champion is right for 30 users.
"""

import re
from datetime import date

import pytest

import sparkrec
from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.table import Column
from sparkrec.store.location import Location
from tests.support import ROOT, documented_queries, duckdb_with_delta, events, frame, lists, versions

pytestmark = pytest.mark.slow
USERS, SCHEMA = [str(user) for user in range(60)], "spark_catalog.queried"
FIRST, SECOND, THIRD = (date(2026, 9, day) for day in (1, 2, 3))


@pytest.fixture(scope="module")
def folder(spark):
    """That of the catalog's schema, so that the same tables can be read by name and by path."""

    def store(day, served, metrics):
        sparkrec.evaluate(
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
        ).save(SCHEMA, name="homepage", as_of=day)

    def refuse(day):
        with pytest.raises(sparkrec.InputError), sparkrec.record_failures(spark, SCHEMA, name="homepage", as_of=day):
            sparkrec.evaluate(spark.range(1), spark.range(1))

    store(FIRST, USERS, ["ndcg", "coverage", sparkrec.Metric("first_night", "Hits.", per_user="hits")])
    refuse(SECOND)
    with pytest.MonkeyPatch.context() as patch:
        # The second night has no metric of its own, and is stored by a version with a further column.
        patch.setitem(SUMMARY.columns, "added_later", Column("DOUBLE", "A column of a later version"))
        store(SECOND, [user for user in USERS if user != "42"], ["ndcg", "coverage"])
    refuse(THIRD)
    return Location.open(spark, SCHEMA).local_folder()


@pytest.fixture
def engine(request, spark, folder, tmp_path):
    """Gives a query's rows. The tables get their names as the manual says."""
    page, is_spark = (ROOT / "docs/queries.md").read_text("utf-8"), request.param == "Spark SQL"
    naming = re.search(rf"{request.param} \| For each table: `+(.*?) ?`+ \|", page)[1]
    session = spark.newSession() if is_spark else duckdb_with_delta(tmp_path)
    for table in versions(folder):
        session.sql(naming.replace("runs", table).replace("/evaluations", str(folder)))
    return lambda query: list(map(tuple, session.sql(query).collect() if is_spark else session.sql(query).fetchall()))


@pytest.mark.parametrize("engine", ["Spark SQL", "DuckDB"], indirect=True)
def test_each_documented_query(engine):
    queries = documented_queries()
    found = {title: engine(query) for title, query in queries.items()}
    for title in ("The leaderboard", "The users who lost most between two runs"):
        assert engine(queries[title].replace("k = 10", "k IS NULL")) == found[title]
    assert found.pop("The nights of a job") == [
        (FIRST, "pass", None),
        (SECOND, "fail", None),
        (THIRD, "refused", "input"),
    ]
    assert [(row[0], row[3]) for row in found.pop("Why the gate stopped a night")] == [(SECOND, "fail")]
    assert [(row[1], row[-1]) for row in found.pop("The trend")] == [(1, None), (59 / 60, None), (None, "input")]
    assert [row[2] for row in found.pop("Users without a list, night by night")] == [0, 0, 1, 0]
    assert [row[:3] for row in found.pop("The leaderboard")] == [
        ("candidate", 59 / 60, pytest.approx(29 / 30)),
        ("champion", 0.5, None),
    ]
    assert found.pop("The worst segments") == [("parity", "0", 29 / 30, 30), ("parity", "1", 1, 30)]
    assert found.pop("The users who lost most between two runs") == [("42", -1)]
    assert [row[2] for row in found.pop("One user's scores")] == [1, 0, 0, 0]
    assert not found


def test_the_views_gain_columns_and_an_own_metric_keeps_its(spark, folder):
    own = spark.table("queried.trend").where("added_later IS NULL AND metric = 'first_night' AND k = 10")
    assert own.count() == 2 * 3
    assert spark.sql("SELECT sum(first_night) FROM queried.user_metrics WHERE k = 10").first()[0] == 60 + 30
