"""Comparing and gating from the stored tables."""

import json
import shutil
from datetime import date

import pytest

import sparkrec
from sparkrec import Rule
from sparkrec.config.identity import Run
from sparkrec.findings.findings import Figure, Findings
from sparkrec.report.tables import history_section
from sparkrec.run_history.reference import Bar
from sparkrec.store.location import Location
from sparkrec.store.past_runs import past_runs
from tests.store.support import append
from tests.store.test_format_1 import TABLES
from tests.support import stored
from tests.tasks.compare.shop import LOST_LISTS, USUAL, items_of


def copy_run(location, table, day, **changes):
    """The rows of format 1's run, as those of another night."""
    stamps = {"run_id": f"night-{day}", "attempt_id": str(day), "as_of": date(2026, 9, day)}
    append(location, table, [row | stamps | changes for row in stored(TABLES, table)])


@pytest.mark.slow
def test_format_1_gives_the_earlier_runs_and_can_be_compared(spark, cli, tmp_path):
    """Of the nights up to the 5th, the 3rd is unfinished, the 4th has other rules and the 5th failed."""
    location = tmp_path / "tables"
    for table in ("runs", "summary", "user_metrics"):
        shutil.copytree(TABLES / table, location / table)
    in_summary = {3: {"attempt_id": "stopped"}, 4: {"rules_id": "other"}}
    for day, verdict in {2: None, 3: "pass", 4: "pass", 5: "fail", 6: "pass", 7: "pass"}.items():
        copy_run(location, "runs", day, verdict=verdict)
        copy_run(location, "summary", day, **in_summary.get(day, {}))
    copy_run(location, "user_metrics", 7)
    backfill, rules = Run.new_attempt("fixture", "2026-09-05", None), [Rule("mrr@2", max_drop=0.1, against="previous")]
    rules_id = stored(TABLES, "summary")[0]["rules_id"]
    tonight = Findings(config={"rules_id": rules_id, "models": ["good"]})
    bar = Bar(past_runs(Location.open(spark, location), backfill, None, rules).accepted, tonight)
    found = [night.findings.run.run_id for night in bar.nights(Figure("good", "mrr", 2))]
    assert found == ["night-2", "fixture-2026-09-01"]

    whole = json.loads(cli("compare", location, "fixture-2026-09-01", "night-7", "--json")[1])
    assert whole["sentence"] == "good: mrr@2 stayed at 1.0000."
    assert {(part["cause"], part["contribution"]) for part in whole["parts"] if part["users"]} == {("same_service", 0)}
    pruned = json.loads(cli("compare", location, "--json")[1])
    assert (pruned["earlier"], pruned["later"], pruned["parts"]) == ("night-6", "night-7", [])
    assert "night-6 have been partly or wholly pruned" in pruned["missing"][0]


@pytest.mark.slow
def test_a_nightly_job_fails_on_a_drop_says_why_and_starts_anew_where_it_is_told(cli, tmp_path):
    def run(day, users, *flags):
        lists = (f"{name},{' '.join(items_of(user))}" for name, user in users.items() if user.position)
        (tmp_path / "als.csv").write_text("\n".join(["user_id,items", *lists]))
        (tmp_path / "truth.csv").write_text("\n".join(["user_id,item_id", *(f"{name},a" for name in users)]))
        inputs = ("--recs", tmp_path / "als.csv", "--truth", tmp_path / "truth.csv", "--metrics", "mrr")
        gate = ("--gate", "metric=mrr@10,max_drop=20%,against=previous")
        return cli("evaluate", *inputs, *gate, "--output", tmp_path / "out", "--as-of", f"2026-09-0{day}", *flags)

    status, printed, _ = run(1, USUAL)
    assert (status, "there is no previous run" in printed) == (0, True)
    assert run(2, LOST_LISTS, "--report", tmp_path / "report.html", "--markdown", tmp_path / "summary.md")[0] == 3
    for file in ("report.html", "summary.md"):
        text = (tmp_path / file).read_text()
        assert "Since the last run, sparkrec-2026-09-01" in text
        assert "117 users who lost their list" in text
    status, _, said = run(2, LOST_LISTS, "--previous", "sparkrec-2026-09-01", "--reuse")
    assert (status, "reused: previous was not set, and is now sparkrec-2026-09-01. " in said) == (2, True)
    assert run(3, LOST_LISTS, "--previous", "sparkrec-2026-09-02", "--per-user-k", "none")[0] == 0
    status, printed, _ = run(4, LOST_LISTS, "--json", "--per-user-k", "none")
    used = json.loads(printed)["details"]["previous"]["run_ids"]
    assert (status, used) == (0, ["sparkrec-2026-09-03", "sparkrec-2026-09-02"])
    status, printed, _ = run(5, LOST_LISTS, "--json", "--per-user-k", "none", "--population", "served")
    reason = json.loads(printed)["gates"][0]["reason"]
    assert (status, "population was not set, and is now served" in reason) == (3, True)
    assert reason.endswith("--previous sparkrec-2026-09-05")


def test_previous_without_a_rule_for_it_is_refused(spark):
    with pytest.raises(sparkrec.ConfigError, match="no rule has against='previous'"):
        sparkrec.evaluate("recs.csv", "truth.csv", previous="home-2026-09-01", spark=spark)


@pytest.mark.parametrize(
    ("gate", "all_models", "shown"),
    [([], False, ["new"]), ([{"model": "old"}], False, ["old"]), ([], True, ["new", "old", "popular"])],
)
def test_history_shows_the_judged_model_and_not_the_best(gate, all_models, shown):
    values, figure = {"new": 0.1, "old": 0.2, "popular": 0.3}, {"metric": "ndcg", "k": 10}
    summary = [
        figure | {"model": model, "segment": "all", "value": value, "ci_low": value - 0.02, "ci_high": value + 0.02}
        for model, value in values.items()
    ]
    config = {"models": list(values), "metrics": ["ndcg"], "named_k": [10], "control": "old"}
    config |= {"baselines": [{"name": "popular"}], "gate": [rule | figure for rule in gate]}
    runs = [(Run.new_attempt("home", "2026-09-01", None), Findings({"summary": summary}, config=config), None)]
    rows = history_section(runs, all_models=all_models).rows
    assert [row[-3:] for row in rows] == [[model, "ndcg@10", f"{values[model]:.3f}"] for model in shown]
