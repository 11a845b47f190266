import pytest

import sparkrec
from tests.report.runs import HOSTILE
from tests.support import events, frame, lists


@pytest.fixture(scope="package")
def small(spark):
    segments = frame(spark, "user_id string, country string", [("u", HOSTILE), ("v", "대한민국"), ("w", "ไทย")])
    recs = {HOSTILE: lists(spark, {"u": "ab", "v": "ba"})}
    return sparkrec.evaluate(recs, events(spark, dict.fromkeys("uvw", "a")), metrics="mrr", segments=segments)
