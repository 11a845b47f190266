"""Figures that pytrec_eval and trec_eval computed on public data."""

import json

import pandas
import pytest

import sparkrec
from tests.support import ROOT, stored

TREC_NAMES = {"P": "precision", "recall": "recall", "map_cut": "map_trec", "ndcg_cut": "ndcg", "success": "hit_rate"}


@pytest.mark.slow
def test_retail_tables_as_delta_rs_reads_them(spark, cli, real_data, tmp_path):
    data = real_data / "retail"
    status, *_ = cli(
        *("evaluate", "--recs", f"als={data}/als.parquet", "--recs", f"knn={data}/knn.parquet"),
        *("--truth", data / "truth.parquet", "--k", "5,10,50", "--output", tmp_path, "--run-id", "november"),
        *("--metrics", "map,map_trec,ndcg,recall,precision,jaccard,hit_rate"),
    )
    expected = json.loads((data / "expected.json").read_text())
    summary = stored(tmp_path, "summary")
    assert status == 0
    for model, means in expected["summary"].items():
        found = {f"{row['metric']}@{row['k']}": row["value"] for row in summary if row["model"] == model}
        assert found == pytest.approx(means, abs=1e-9)
    assert len(stored(tmp_path, "user_metrics")) == 2 * 3 * expected["users"]
    counted = json.loads(stored(tmp_path, "runs")[0]["diagnostics"])["knn"]
    assert all(counted[name] == expected[name] for name in ("users", "users_without_list", "users_without_truth"))


@pytest.mark.slow
def test_the_retail_job_from_the_raw_log(spark, cli, real_data):
    data = real_data / "retail"
    sources = {"split.events": "online_retail.csv.gz", "recs.als": "als.parquet", "recs.knn": "knn.parquet"}
    settings = [f"--set={key}={data / name}" for key, name in (sources | {"segments": "users.parquet"}).items()]
    found = json.loads(cli("run", ROOT / "conf/retail.yaml", *settings, "--set=baselines=[popular]", "--json")[1])

    def by_model(table, metric, column):
        rows = [row for row in found[table] if (row["segment"], row["metric"]) == ("all", metric)]
        return {row["model"]: row[column] for row in rows}

    ndcg = by_model("summary", "ndcg", "value")
    assert [round(ndcg[model], 4) for model in ("als", "knn", "popular")] == [0.2021, 0.2067, 0.0829]
    assert round(by_model("comparisons", "ndcg", "p_value")["knn"], 3) == 0.259
    coverage = by_model("summary", "coverage", "value")
    assert coverage["popular"] < 0.005 < min(coverage["als"], coverage["knn"])
    assert [found["details"]["split"][part]["rows"] for part in ("train", "test")] == [316_049, 81_835]


@pytest.mark.parametrize(
    ("run", "judgements", "expected", "threshold", "measures"),
    [
        ("results.test", "qrels.test", "out.test.aq", [], TREC_NAMES),
        ("results.trunc", "qrels.test", "out.test.aqc", [], TREC_NAMES),
        ("results.test", "qrels.rel_level", "out.test.aql", ["--threshold", 2], TREC_NAMES.keys() - {"ndcg_cut"}),
        ("results.test", "qrels.rel_level", "out.test.aql", [], ["ndcg_cut"]),
    ],
)
def test_trec_files_per_topic(spark, cli, real_data, tmp_path, run, judgements, expected, threshold, measures):
    data = real_data / "trec"
    (tmp_path / "topics.csv").write_text("user_id,topic\n301,301\n302,302\n303,303\n")
    _, out, _ = cli(
        *("evaluate", "--recs", data / run, "--truth", data / judgements, *threshold, "--json"),
        *("--k", "1,5,10,15,20,30,100,200,500,1000", "--segments", tmp_path / "topics.csv"),
        *("--metrics", ",".join(TREC_NAMES.values())),
    )
    ours = {(row["metric"], row["k"], row["segment_value"]): row["value"] for row in json.loads(out)["summary"]}
    lines = [line.split() for line in (data / expected).read_text().splitlines()]
    theirs = {
        (TREC_NAMES[name], int(k), topic): float(value)
        for (name, _, k), topic, value in ((line[0].rpartition("_"), *line[1:]) for line in lines)
        if name in measures
    }
    assert len(theirs) >= 36
    assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=0.0000501)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("judgements", "expected", "threshold"),
    [("qrels.test", "out.test.aq", None), ("qrels.rel_level", "out.test.aql", 2)],
)
def test_bpref_and_judged_on_trec_files(spark, real_data, judgements, expected, threshold):
    data = real_data / "trec"
    result = sparkrec.evaluate(
        data / "results.test",
        data / judgements,
        k=[5, 10, 20, "all"],
        metrics=["bpref", "judged"],
        threshold=threshold,
        population="in_truth",
    )
    lines = map(str.split, (data / expected).read_text().splitlines())
    theirs = {name: value for name, topic, value in lines if topic == "all"}
    assert result.value("bpref@all") == pytest.approx(float(theirs["bpref"]), abs=0.0000501)
    for k in (5, 10, 20):
        assert 1 - result.value(f"judged@{k}") == pytest.approx(float(theirs[f"unj_{k}"]), abs=0.0000501)


@pytest.mark.slow
def test_position_bias_of_the_shuffled_bandit_log(spark, cli, real_data):
    path = real_data / "bandit/random.csv.gz"
    rates = pandas.read_csv(path).groupby("position")["click"].mean()
    status, out, _ = cli("position-bias", path, "--json")
    assert status == 0
    assert [row["value"] for row in json.loads(out)["position_bias"]] == pytest.approx(list(rates / rates[1]))
