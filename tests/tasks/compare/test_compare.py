from dataclasses import replace
from statistics import fmean

import pytest
from scipy import stats

import sparkrec
from sparkrec.findings.findings import Figure
from sparkrec.report.render import as_text
from sparkrec.tasks.compare.explanation import explain_change
from sparkrec.tasks.compare.pair import RunPair
from sparkrec.tasks.compare.sections import change_sections
from tests.support import events, frame
from tests.tasks.compare.shop import LOST_LISTS, SHIFTED, USUAL, WORSE_IN_KR, night

NDCG = Figure("als", "ndcg", 10)
PLANTED = {"lost lists": LOST_LISTS, "shift": SHIFTED, "worse": WORSE_IN_KR}


def mean(users, names=None):
    return fmean(users[name].ndcg for name in names or users)


@pytest.fixture(scope="module")
def earlier(spark):
    return night(spark, USUAL)


@pytest.fixture(scope="module")
def later(spark):
    return {cause: night(spark, users) for cause, users in PLANTED.items()}


@pytest.fixture(scope="module")
def changes(earlier, later):
    return {cause: sparkrec.compare(earlier, result) for cause, result in later.items()}


def summaries_only(run, **config):
    findings = replace(run.findings, config=run.findings.config | {"per_user_k": []} | config)
    return replace(run, findings=findings, large_tables={})


@pytest.mark.parametrize(
    ("cause", "named", "named_from_summaries"),
    [
        ("lost lists", "is 117 users who lost their list", "is fewer users having a list: 50%, from 100%"),
        ("shift", *["is a shift in the mix of country (KR from 25% to 60%, UK from 50% to 20%)"] * 2),
        ("worse", *["is worse ranking in country KR"] * 2),
    ],
)
def test_a_planted_cause_is_named_first(earlier, later, changes, cause, named, named_from_summaries):
    change, drop = changes[cause], 1 - mean(PLANTED[cause]) / mean(USUAL)
    assert change.sentence.startswith(f"als: ndcg@10 fell by {drop:.0%}; ")
    assert named in change.sentence
    assert change.sentence in " ".join(str(change).split())
    rough = explain_change(RunPair(summaries_only(earlier.data), later[cause].data))
    assert named_from_summaries in rough.sentence
    assert (rough.parts, "the earlier run were never stored" in rough.missing[0]) == ({}, True)


@pytest.mark.portable
def test_the_parts_are_the_formulas_and_the_interval_is_scipys(changes):
    change, both = changes["lost lists"], sorted(USUAL.keys() & LOST_LISTS.keys())
    lost = [user for user in both if LOST_LISTS[user].position is None]
    assert {row.cause: (row.users, row.contribution) for row in change.parts.collect()} == {
        "users_left": (6, pytest.approx(mean(USUAL, both) - mean(USUAL))),
        "users_joined": (7, pytest.approx(mean(LOST_LISTS) - mean(LOST_LISTS, both))),
        "lost_list": (117, pytest.approx(-sum(USUAL[user].ndcg for user in lost) / len(both))),
        "gained_list": (0, 0),
        "same_service": (117, pytest.approx(0)),
    }
    paired = stats.ttest_rel(*([users[user].ndcg for user in both] for users in (LOST_LISTS, USUAL)))
    [row] = change.summary.where("metric = 'ndcg'").collect()
    assert (row.ci_low, row.ci_high) == pytest.approx(tuple(paired.confidence_interval()))
    assert "als: users without a list, scored 0 was 0, and is now 120" in map(str, change.differences)


@pytest.mark.parametrize("cause", PLANTED)
def test_parts_and_segments_each_add_up_to_the_change(changes, cause):
    found, total = changes[cause].explanation, pytest.approx(mean(PLANTED[cause]) - mean(USUAL), abs=1e-12)
    assert sum(part["contribution"] for part in found.parts[NDCG]) == total
    assert sum(row["mix"] + row["within"] for row in found.segments[NDCG]) == total
    if cause == "shift":
        assert [row["within"] for row in found.segments[NDCG]] == pytest.approx([0] * 3)


def with_rules(run, threshold):
    rules = run.findings.config["rules"] | {"threshold": threshold}
    other = summaries_only(run, threshold=threshold, rules=rules, rules_id="other")
    summary = [row | {"rules_id": "other"} for row in run.findings.tables["summary"]]
    return replace(other, findings=replace(other.findings, tables={"summary": summary}))


def test_other_rules_are_said_first(earlier):
    found = explain_change(RunPair(earlier.data, with_rules(earlier.data, 4)))
    assert found.sentence.startswith("The scores are not comparable, since the scoring rules differ (threshold).")
    assert list(map(str, found.differences)) == ["the scoring rule threshold was not set, and is now 4"]
    assert "not comparable" in as_text(change_sections(found)[:1])


def test_what_cannot_be_compared_is_refused(spark, earlier):
    with pytest.raises(sparkrec.ConfigError, match="load_run"):
        sparkrec.compare("home-2026-09-01", earlier)
    empty = replace(earlier.data, findings=replace(earlier.findings, tables={}))
    with pytest.raises(sparkrec.ConfigError, match="The earlier one has no scores, and the later one ndcg@10"):
        explain_change(RunPair(empty, earlier.data))


@pytest.mark.slow
def test_requests_are_weighed_as_the_summary_has_them_and_a_renamed_model_is_followed(spark):
    """A request's MRR is 1 for the list [a], and 0.5 for [b, a]. u makes one more request, v leaves and w joins."""
    hit, second = ["a"], ["b", "a"]

    def run(model, rows):
        served = frame(spark, "user_id string, request_id int, items array<string>", rows)
        return sparkrec.evaluate({model: served}, events(spark, {row[0]: "a" for row in rows}), metrics="mrr", k="all")

    change = sparkrec.compare(
        run("v1", [("u", 1, hit), ("u", 2, hit), ("v", 3, second)]),
        run("v2", [("u", 4, hit), ("u", 5, second), ("u", 6, second), ("w", 7, hit)]),
    )
    parts = {row.cause: row.contribution for row in change.parts.where("users > 0 AND k IS NULL").collect()}
    assert parts == pytest.approx({"users_left": 1 - 2.5 / 3, "users_joined": 3 / 4 - 2 / 3, "same_service": 2 / 3 - 1})
    assert change.missing == ["v1 in the earlier run is taken to be v2 in the later one."]
