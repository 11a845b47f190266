"""A finished run stands only for the job that made it."""

import pytest
import yaml

import sparkrec
from sparkrec.findings.findings import Findings
from sparkrec.store import differences
from sparkrec.store.redaction import without_secrets
from tests.support import lists, stored, versions

RULE = {"metric": "mrr", "k": 10, "at_least": 0.5, "at_most": None}
CONFIG = {"metrics": ["mrr", "map"], "gate": [RULE], "threshold": None, "columns": {}, "per_user_k": [10]}
SOURCE = {"role": "als", "data": "a.csv", "format": "csv", "where": None, "columns": {}, "options": {}, "version": 1}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"metrics": ("map", "mrr"), "per_user_k": [], "new_setting": 1, "gate": [RULE | {"new_key": 1}]}, []),
        ({"threshold": 0}, ["threshold was not set, and is now 0"]),
        ({"metrics": ["mrr"]}, ["metrics was [mrr, map], and is now [mrr]"]),
        ({"columns": {"score": "p"}}, ["columns.score was not set, and is now p"]),
        ({"gate": []}, ["gate was [{metric: mrr, k: 10, at_least: 0.5}], and is now not set"]),
    ],
)
def test_which_settings_count(change, named):
    assert list(map(str, differences.of_settings(CONFIG, CONFIG | change))) == named


@pytest.mark.parametrize(
    ("earlier", "later", "named"),
    [
        ({}, {"data": "./a.csv", "format": None, "version": 2, "options": {"fs.s3a.secret.key": "***"}}, []),
        ({"options": {"nullValue": "***"}}, {"options": {"nullvalue": "NA"}}, []),
        ({"where": "a  = 1"}, {"where": "a = 1"}, []),
        ({}, {"data": "b.csv"}, ["the source of als"]),
        ({}, {"role": "knn"}, ["the source of als", "the source of knn"]),
        ({}, {"where": "a = 1", "format": "json"}, ["the row filter of als", "format of als"]),
        ({"where": "p = 'https://shop?tab=1'"}, {"where": "p = 'https://shop?tab=2'"}, ["the row filter of als"]),
        ({}, {"options": {"sep": ";"}, "columns": {"item": "sku"}}, ["columns.item of als", "options.sep of als"]),
    ],
)
def test_what_counts_of_a_source(earlier, later, named):
    old, new = (without_secrets(Findings(inputs=[SOURCE | change])).inputs for change in (earlier, later))
    assert [each.what for each in differences.of_sources(old, new)] == named


@pytest.mark.slow
def test_a_job_reuses_its_own_run_and_no_other(spark, cli, tmp_path):
    recs, out, file = str(tmp_path / "recs"), tmp_path / "out", tmp_path / "job.yaml"
    lists(spark, {"u": "ba", "v": "ba"}).write.format("delta").save(recs)
    (tmp_path / "log.csv").write_text("user_id,item_id,timestamp,page\nu,c,2026-01-01,\nu,a,2026-02-01,\n")
    events = {"data": str(tmp_path / "log.csv"), "where": "page IS NULL OR page != 'https://ann:hunter2@host'"}
    job = {
        "recs": {"als": recs},
        "split": {"events": events, "cut": "2026-01-15"},
        "population": ["u", "v"],
        "metrics": ["mrr"],
        "gate": [{"metric": "mrr", "at_least": 0.9}],
        "as_of": "2026-09-01",
        "output": str(out),
        "reuse": True,
        "labels": {"model_version": "v8", "registry": "https://ann:hunter2@host"},
    }
    file.write_text(yaml.safe_dump(job))
    first, before = cli("run", file, "--report", tmp_path / "report.html"), versions(out)
    assert first[0] == 3
    kept = stored(out, "runs"), stored(out, "labels"), (tmp_path / "report.html").read_text()
    assert "hunter2" not in f"{first}{kept}"
    lists(spark, {"u": "ab"}).write.format("delta").mode("overwrite").save(recs)
    status, printed, said = cli("run", file, "--set", "per_user_k=none")
    assert (status, printed) == first[:2]
    assert "the version of als was 0, and is now 1" in said
    changes = ("recs.als=other", "gate=[{metric: mrr, at_least: 0.1}]", "split.cut=2026-01-16", "population=[u]")
    status, _, said = cli("run", file, "--labels", "model_version=v9", *(f"--set={change}" for change in changes))
    assert status == 2
    for named in ("the source of als", "at_least: 0.9", "at_least: 0.1", "split.cut", "population_ids", "is now v9"):
        assert named in said
    assert versions(out) == before
    history = sparkrec.history(spark, out)
    assert history.runs[0]["summary"][0]["value"] == 0.5
    assert history.runs[0]["labels"] == {"model_version": "v8", "registry": "https://***@host"}
    assert "model_version=v8" in str(history)
