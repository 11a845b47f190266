"""A session that sparkrec did not start keeps its settings, whichever thread calls."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor

import pytest

from sparkrec.cli.session import open_session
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
