import json
import random
from statistics import fmean

import pandas
import pytest
from scipy import stats

import sparkrec
from sparkrec import Rule
from sparkrec.api.job_file import parse_job
from tests.support import EVENTS, code_blocks, events, frame, lists, row_of, stored
from tests.test_docs import files  # noqa: F401

draw = random.Random(4)
ITEMS = [f"i{n}" for n in range(30)]
USERS = [f"u{n}" for n in range(60)]
TRUTH = {user: draw.sample(ITEMS, draw.randint(1, 12)) for user in USERS}
# Retrieval repeats items, lacks u0 and has a user without truth. The filters add an item, and the ranker lacks u1.
RETRIEVAL = {user: draw.choices(ITEMS, k=60) for user in [*USERS[1:], "no truth"]}
FILTERS = {user: [*sorted(set(RETRIEVAL.get(user, [])))[:14], *TRUTH[user][:1]] for user in USERS}
RANKER = {user: draw.sample(FILTERS[user], len(FILTERS[user])) for user in USERS if user != "u1"}
STAGES = {"retrieval": RETRIEVAL, "filters": FILTERS, "ranker": RANKER}


def by_hand(stages, truth, k):
    """Each user's score, by stage and metric."""
    found, last = {}, list(stages)[-1]
    for user, items in truth.items():
        kept = relevant = set(items)
        for name, stage in stages.items():
            held = relevant & set(stage.get(user, [])[: k if name == last else None])
            before, kept = kept, kept & held
            counts = {"kept": len(kept), "lost": len(before - kept), "added_hits": len(held - kept) * len(relevant)}
            if name == last:
                counts["lost_to_slots"] = max(len(before) - k, 0)
            for metric, count in counts.items():
                found.setdefault((name, metric), {})[user] = count / len(relevant)
    return found


def means(found):
    return {key: fmean(scores.values()) for key, scores in found.items() if key[1] != "added_hits"}


def overall(summary, k):
    return {(row["model"], row["metric"]): row["value"] for row in summary if (row["segment"], row["k"]) == ("all", k)}


@pytest.fixture(scope="module")
def result(spark):
    retrieval = events(spark, RETRIEVAL | {None: ["i1"]})
    return sparkrec.funnel(
        {"retrieval": retrieval, "filters": lists(spark, FILTERS), "ranker": lists(spark, RANKER)},
        events(spark, TRUTH),
        k=[3, 10],
        segments=frame(spark, "user_id string, half int", [(user, n % 2) for n, user in enumerate(USERS)]),
        gate=[Rule("lost@10", model="filters", at_most=0.1), Rule("lost_to_slots@10", at_most=0.5)],
    )


@pytest.mark.portable
@pytest.mark.parametrize("k", [3, 10])
def test_each_figure_follows_its_formula(result, k):
    assert overall(result.findings.tables["summary"], k) == pytest.approx(means(by_hand(STAGES, TRUTH, k)))


def test_intervals_and_segments_are_over_users(result):
    lost = by_hand(STAGES, TRUTH, 10)["filters", "lost"]
    row = row_of(result, model="filters", metric="lost", k=10)
    assert row["standard_error"] == pytest.approx(stats.sem(list(lost.values())))
    assert result.value("lost@10", "filters", ("half", 1)) == pytest.approx(fmean(lost[user] for user in USERS[1::2]))


def test_added_hits_and_missing_lists_are_counted(result):
    expected, counted = by_hand(STAGES, TRUTH, 10), result.diagnostics
    added = [sum(expected[stage, "added_hits"].values()) for stage in STAGES]
    assert [counted[stage]["added_hits"] for stage in STAGES] == added
    assert added[1] > 0
    assert [counted[stage]["users_without_list"] for stage in STAGES] == [1, 0, 1]
    assert (counted["retrieval"]["rows"], counted["retrieval"]["rows_without_id"]) == (60 * 60 + 1, 1)


def test_the_report_names_the_stage_that_loses_most_and_the_gate_judges_it(result):
    lost = means(by_hand(STAGES, TRUTH, 10))["filters", "lost"]
    assert result.to_text().startswith(f"filters loses most: {lost:.1%} of the relevant items")
    assert {row["model"]: row["verdict"] for row in result.findings.tables["gates"]} == {
        "filters": "fail",
        "ranker": "pass",
    }
    page = result.to_html()
    assert "The funnel" in page
    assert "Leaderboard" not in page


def test_a_request_that_never_reaches_the_ranker_counts_and_slots_are_not_blamed(spark):
    by_request = "user_id string, request_id int, items array<string>"
    retrieval = frame(spark, by_request, [("ann", 1, list("abcd")), ("ann", 2, list("abc"))])
    ranker = frame(spark, by_request, [("ann", 1, list("ab"))])
    found = sparkrec.funnel({"retrieval": retrieval, "ranker": ranker}, events(spark, {"ann": "abcdefg"}), k=1)
    assert found.value("lost", "retrieval") == pytest.approx(3.5 / 7)
    assert (found.value("lost", "ranker"), found.value("lost_to_slots", "ranker")) == pytest.approx((3 / 7, 2.5 / 7))
    opening = "50.0% of the relevant items. Next is ranker, with 7.1%. Another 35.7% could never fit in 1 slot."
    assert opening in " ".join(found.to_text().split())


def test_a_stage_whose_ids_are_spelled_otherwise_is_refused(spark):
    shouting = frame(spark, EVENTS, [(user, item.upper()) for user, items in TRUTH.items() for item in items])
    with pytest.raises(sparkrec.InputError, match=r"retrieval: 0 item ids match .* letter case"):
        sparkrec.funnel({"retrieval": shouting, "ranker": lists(spark, RANKER)}, events(spark, TRUTH))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"funnel": {"stages": {"ranker": "b"}}}, "at least two stages"),
        ({"truth": None}, "needs a `truth`"),
        ({"gate": [{"metric": "kept", "max_drop": 0.1}]}, "no control"),
        ({"gate": [{"metric": "kept", "at_least": 0.1, "model": "rank"}]}, "no such model"),
        ({"gate": [{"metric": "lost_to_slots", "at_most": 0.1, "model": "retrieval"}]}, "Only the last stage"),
        ({"recs": "a"}, "cannot have `recs`"),
        ({"funnel": None, "recs": "a", "metrics": "kept"}, "needs the input `stages`"),
    ],
)
def test_jobs_that_cannot_be_meant_are_refused(keys, message):
    with pytest.raises(sparkrec.ConfigError, match=message):
        parse_job({"funnel": {"stages": {"retrieval": "a", "ranker": "b"}}, "truth": "t"} | keys, "The job")


@pytest.mark.slow
def test_the_manuals_example_and_a_gate_against_its_stored_run(files, cli, capsys):  # noqa: F811
    names = {}
    exec(code_blocks("docs/stages.md", "python")[0], names)
    assert capsys.readouterr().out.startswith("No stage loses a relevant item, apart from the 50.0% that 1 slot")
    names["result"].save(files / "runs", as_of="2026-09-01")
    assert {(row["model"], row["kept"], row["lost_to_slots"]) for row in stored(files / "runs", "user_metrics")} == {
        ("retrieval", 1, None),
        ("ranker", 0.5, 0.5),
    }
    (files / "champion.csv").write_text((files / "champion.csv").read_text().replace("a b", "b x"))
    gate = ("--gate", "metric=kept,model=retrieval,max_drop=5%,against=previous", "--per-user-k", "none")
    command = code_blocks("docs/stages.md", "sh")[0].split()[1:]
    status, out, _ = cli(*command, *gate, "--output", files / "runs", "--as-of", "2026-09-02")
    assert (status, out.startswith("retrieval loses most: 50.0%")) == (3, True)


@pytest.mark.slow
@pytest.mark.usefixtures("codegen")
def test_retail_figures_match_pandas(cli, real_data, tmp_path):
    data = real_data / "retail"
    knn, truth = (pandas.read_parquet(data / f"{name}.parquet") for name in ("knn", "truth"))
    allowed = knn[~knn.item_id.str.startswith("23")]
    allowed.to_parquet(tmp_path / "allowed.parquet")
    ranked = allowed.sort_values(["score", "item_id"], ascending=False)
    stages = {"retrieval": knn, "filters": allowed, "ranker": ranked}
    *by_user, relevant = (rows.groupby("user_id").item_id.agg(list).to_dict() for rows in (*stages.values(), truth))
    _, out, errors = cli(
        *("funnel", "--stage", f"retrieval={data}/knn.parquet", "--truth", data / "truth.parquet", "--json"),
        *("--k", 5, "--stage", f"filters={tmp_path}/allowed.parquet", f"ranker={tmp_path}/allowed.parquet"),
    )
    assert out, errors
    expected = means(by_hand(dict(zip(stages, by_user, strict=True)), relevant, 5))
    assert overall(json.loads(out)["summary"], 5) == pytest.approx(expected, abs=1e-9)
