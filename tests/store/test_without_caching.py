import pytest

import sparkrec
from tests.store.support import lean
from tests.support import events, lists, stored, versions

pytestmark = [pytest.mark.serverless, pytest.mark.usefixtures("caching_refused")]


@pytest.mark.slow
def test_a_delta_source_that_changes_leaves_the_tables_in_agreement(spark, tmp_path):
    recs, truth = str(tmp_path / "recs"), str(tmp_path / "truth")
    lists(spark, {"u": "ab"}).write.format("delta").save(recs)
    events(spark, {"u": "a"}).write.format("delta").save(truth)
    result = sparkrec.evaluate(recs, truth, metrics="mrr", spark=spark)
    lists(spark, {"u": "ba"}).write.format("delta").mode("overwrite").save(recs)
    lean(result).save(tmp_path / "out")
    assert stored(tmp_path / "out", "summary")[0]["value"] == stored(tmp_path / "out", "user_metrics")[0]["mrr"] == 1


def test_any_other_source_that_changes_is_refused(spark, tmp_path):
    (tmp_path / "recs.csv").write_text("user_id,items\nu,a b\n")
    result = sparkrec.evaluate(tmp_path / "recs.csv", events(spark, {"u": "a"}), metrics="mrr")
    (tmp_path / "recs.csv").write_text("user_id,items\nu,b a\n")
    with pytest.raises(sparkrec.InputError, match="A source has changed"):
        result.save(tmp_path / "out")
    assert versions(tmp_path / "out") == {"failures": 1}
