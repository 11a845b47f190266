"""Per-user rows are the summary's, or are refused."""

import pytest

import sparkrec
from tests.support import events, lists, versions

CHANGED = "no longer add up to the summary's hit_rate of model"


@pytest.mark.portable
@pytest.mark.slow
def test_a_source_that_is_rewritten_is_refused_wherever_the_rows_are_read(spark, tmp_path):
    file = tmp_path / "recs.csv"
    file.write_text("user_id,items\nu,a b\nv,a b\n")
    result = sparkrec.evaluate({"model": file}, events(spark, {"u": "a", "v": "a"}), metrics="hit_rate")
    taken_before = result.per_user
    file.write_text("user_id,items\nu,a b\nv,c b\n")
    spark.catalog.clearCache()
    with pytest.raises(sparkrec.InputError, match=CHANGED):
        result.per_user.collect()
    with pytest.raises(Exception, match=CHANGED):
        taken_before.where("user_id = 'v'").collect()
    with pytest.raises(sparkrec.InputError, match=CHANGED):
        result.save(tmp_path / "out")
    assert versions(tmp_path / "out") == {"failures": 1}


def test_a_source_that_this_session_overwrites_is_refused(spark, tmp_path):
    """Spark then fills the cache again, from the new files. The mean stays, but the hit is another user's."""
    lists(spark, {"u": "a", "v": "b"}).write.parquet(str(tmp_path / "recs"))
    result = sparkrec.evaluate({"model": tmp_path / "recs"}, events(spark, {"u": "a", "v": "a"}), metrics="hit_rate")
    lists(spark, {"u": "b", "v": "a"}).write.mode("overwrite").parquet(str(tmp_path / "recs"))
    with pytest.raises(sparkrec.InputError, match=CHANGED):
        result.save(tmp_path / "out")
