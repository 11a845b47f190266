import pytest

import sparkrec
from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.table import Column
from tests.support import documented_queries, events, frame, lists

pytestmark = pytest.mark.slow
USERS = [str(user) for user in range(60)]


def test_each_documented_query(spark, monkeypatch):
    """The candidate is right for everyone on the first night. On the second it fails user 42."""
    own = sparkrec.Metric("first_night", "Hits.", per_user="hits")
    for day, failed in (("2026-09-01", None), ("2026-09-02", "42")):
        if failed:
            # The second night has no metric of its own, and is stored by a version with a further column.
            monkeypatch.setitem(SUMMARY.columns, "added_later", Column("DOUBLE", "A column of a later version"))
        sparkrec.evaluate(
            {
                "candidate": lists(spark, {user: "b" if user == failed else "a" for user in USERS}),
                "champion": lists(spark, {user: "a" if int(user) < 30 else "b" for user in USERS}),
            },
            events(spark, dict.fromkeys(USERS, "a")),
            metrics=["ndcg"] if failed else ["ndcg", own],
            control="champion",
            segments=frame(spark, "user_id string, parity int", [(user, int(user) % 2) for user in USERS]),
        ).save("spark_catalog.queried", name="homepage", as_of=day)
    spark.catalog.setCurrentDatabase("queried")
    try:
        found = {title: spark.sql(query).collect() for title, query in documented_queries().items()}
    finally:
        spark.catalog.setCurrentDatabase("default")
    assert [row.value for row in found.pop("The trend")] == [1, 59 / 60]
    assert [row[:3] for row in found.pop("The leaderboard")] == [
        ("candidate", 59 / 60, pytest.approx(29 / 30)),
        ("champion", 0.5, None),
    ]
    assert found.pop("The worst segments") == [("parity", "0", 29 / 30, 30), ("parity", "1", 1, 30)]
    assert found.pop("The users who lost most between two runs") == [("42", -1)]
    assert [row.hits for row in found.pop("One user's scores")] == [1, 0, 0, 0]
    assert not found
    assert spark.table("queried.trend").where("added_later IS NULL AND metric = 'first_night'").count() == 2 * 3
    assert spark.sql("SELECT sum(first_night) FROM queried.user_metrics").first()[0] == 60 + 30
