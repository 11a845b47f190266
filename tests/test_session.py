"""A session that sparkrec did not start keeps its settings, whichever thread calls."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor

import pytest

from sparkrec.cli.session import open_session
from sparkrec.engine.cache import Cache
from sparkrec.engine.session import session_for

ZONE = "spark.sql.session.timeZone"


@pytest.mark.portable
@pytest.mark.parametrize(
    "find",
    [
        lambda: session_for(None, "lists.csv"),
        lambda: open_session(Namespace(debug=False, conf=[]), {ZONE: "Asia/Seoul"}),
    ],
    ids=["library", "command"],
)
def test_a_new_thread_takes_the_running_session_as_it_is(spark, find):
    before = sorted(spark.sql("SET").collect())
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(find).result() is spark
    assert sorted(spark.sql("SET").collect()) == before


def test_our_own_session_puts_no_time_limit_on_a_broadcast(spark):
    """Spark reads a negative limit as the longest time that there is."""
    assert spark._jsparkSession.sessionState().conf().broadcastTimeout() == 2**63 - 1
    assert spark.range(5).join(spark.range(3).hint("broadcast"), "id").count() == 3


@pytest.mark.parametrize(("version", "is_on"), [("3.5.0", "false"), ("3.5.1-amzn-1", "false"), ("3.5.10", "true")])
def test_on_a_platforms_older_spark_a_cached_frame_keeps_its_partitioning(spark, monkeypatch, version, is_on):
    key, frame = "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning", spark.range(1)
    seen = []
    monkeypatch.setattr(type(spark), "version", property(lambda _: version))
    monkeypatch.setattr(type(frame), "persist", lambda _: seen.append(spark.conf.get(key)))
    Cache().keep(frame)
    assert seen == [is_on]
