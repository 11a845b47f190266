"""Run by test_comet.py, on a session with Comet."""

import sparkrec
from sparkrec.engine.cache import Cache


def test_the_pass_over_ordinary_lists_is_native(spark, tmp_path, monkeypatch):
    rows = spark.range(200).selectExpr("id DIV 10 AS user_id", "id % 10 AS item_id", "hash(id) / 1e9 AS score")
    rows.write.parquet(str(tmp_path / "recs"))
    rows.where("item_id < 3").drop("score").write.parquet(str(tmp_path / "truth"))
    plans, keep = [], Cache.keep

    def explaining(cache, frame, **how):
        plan = frame.selectExpr("*")._jdf.queryExecution().executedPlan()
        plans.append(spark._jvm.org.apache.comet.ExtendedExplainInfo().generateExtendedInfo(plan))
        return keep(cache, frame, **how)

    monkeypatch.setattr(Cache, "keep", explaining)
    sparkrec.evaluate(str(tmp_path / "recs"), str(tmp_path / "truth"))
    [plan] = plans
    assert "eligible operators (100%)" in plan
