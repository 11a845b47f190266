"""`compare` names a change in the truth or in the lists' length before it blames the ranking."""

import random
from dataclasses import replace
from statistics import fmean

import pytest

import sparkrec
from sparkrec.findings.findings import Findings
from sparkrec.metrics.registry import find_metric
from sparkrec.report.render import as_text
from sparkrec.tasks.compare.explanation import explain_change
from sparkrec.tasks.compare.pair import Both, RunPair
from sparkrec.tasks.compare.sections import change_sections
from sparkrec.tasks.compare.sentence import explain
from sparkrec.tasks.compare.sizes import Size, Sizes, _per_list
from tests.support import events, frame, lists

draw = random.Random(1)
USERS = [str(n) for n in range(300)]
ITEMS = [str(n) for n in range(40)]
LISTS = {user: draw.sample(ITEMS, 10) for user in USERS}


def a_nights_truth():
    """Each user takes some listed items, mostly from the top, and a few others."""
    return {
        user: [item for i, item in enumerate(listed) if draw.random() < 0.7**i * 0.8]
        + draw.sample([item for item in ITEMS if item not in listed], draw.randint(1, 4))
        for user, listed in LISTS.items()
    }


TRUTH = a_nights_truth()
# Each user keeps one miss, so the hits fall by more than the truth does.
THINNED = {user: [item for item in items[:-1] if draw.random() < 0.4] + items[-1:] for user, items in TRUTH.items()}
MODELS = {
    "same": LISTS,
    "cut": {user: items[:3] for user, items in LISTS.items()},
    "reversed": {user: items[::-1] for user, items in LISTS.items()},
    "random": {user: draw.sample(ITEMS, 10) for user in USERS},
}
SMALLER, LARGER, SHORTER, LONGER, WORSE = "smaller truth", "larger truth", "shorter lists", "longer lists", "worse rank"
BETTER = "better rank"


@pytest.fixture(scope="module")
def night(spark):
    """One model of one of three evaluations, as if it had been a run's only one."""
    truths, runs = {"whole": TRUTH, "thinned": THINNED, "next": a_nights_truth()}, {}
    models = {name: lists(spark, each) for name, each in MODELS.items()}

    def of(truth, model):
        if truth not in runs:
            runs[truth] = sparkrec.evaluate(models, events(spark, truths[truth]), metrics="ndcg").data
        run, found = runs[truth], runs[truth].findings
        summary = [row for row in found.tables["summary"] if row["model"] == model]
        config, counts = found.config | {"models": [model]}, {model: found.diagnostics[model]}
        return replace(run, findings=replace(found, tables={"summary": summary}, config=config, diagnostics=counts))

    return of


def named(sentence):
    causes = (SMALLER, LARGER, SHORTER, LONGER, WORSE, BETTER)
    return sorted((words for words in causes if words in sentence), key=sentence.index)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("earlier", "later", "causes"),
    [
        (("whole", "same"), ("thinned", "same"), [SMALLER]),
        (("whole", "same"), ("whole", "cut"), [SHORTER, WORSE]),
        (("thinned", "same"), ("whole", "same"), [LARGER]),
        (("whole", "cut"), ("whole", "same"), [LONGER, BETTER]),
        (("whole", "same"), ("thinned", "cut"), [SMALLER, SHORTER, WORSE]),
        (("whole", "same"), ("thinned", "random"), [SMALLER, WORSE]),
        (("whole", "cut"), ("whole", "reversed"), [WORSE]),
        (("whole", "same"), ("thinned", "reversed"), [SMALLER, WORSE]),
        (("whole", "same"), ("next", "reversed"), [WORSE]),
    ],
)
def test_the_planted_causes_are_named_in_order(night, earlier, later, causes):
    runs = night(*earlier), night(*later)
    found = explain_change(RunPair(*runs))
    assert named(found.sentence) == causes
    pruned = explain_change(RunPair(*(replace(run, large_tables={}) for run in runs)))
    assert named(pruned.sentence) == ([] if causes == [WORSE] else causes)
    assert ("not ruled out" in found.sentence) == (SHORTER in causes or LONGER in causes)
    if later == ("thinned", "same"):
        [size] = found.sizes
        means = [fmean(map(len, truth.values())) for truth in (TRUTH, THINNED)]
        assert [size["earlier"], size["later"]] == pytest.approx(means)
        assert "the rest, among users" in " ".join(as_text(change_sections(found)).split())


@pytest.mark.slow
def test_more_requests_are_not_more_truth(spark):
    def run(requests, items):
        rows = [(user, request, items) for user in USERS[:40] for request in range(requests)]
        served = frame(spark, "user_id string, request_id int, items array<string>", rows)
        return sparkrec.evaluate(served, events(spark, dict.fromkeys(USERS[:40], "a")), metrics="mrr", average="user")

    change = sparkrec.compare(run(4, ["a", "b"]), run(2, ["b", "a"]))
    assert (named(change.sentence), change.sizes) == ([WORSE], [])


@pytest.mark.parametrize(
    ("of_length", "ending"),
    [
        (-0.36, "can explain 90% of that, and 10% of it is worse ranking for the same 400 users."),
        (-0.4, "can explain all of that, though worse ranking is not ruled out."),
        (-1e-9, "fell by 80%; all of that is worse ranking for the same 400 users."),
    ],
)
def test_shorter_lists_never_stand_alone_and_are_not_named_for_nothing(of_length, ending):
    assert sentence_on_400_users(of_length, with_a_list=400).endswith(ending)


def test_the_same_users_are_not_taken_to_have_a_list_each():
    assert sentence_on_400_users(0, with_a_list=330).endswith(
        "for the same 400 users. It has a list for 330 of the 400 users (earlier 330 of 400), and the others score 0."
    )


def sentence_on_400_users(of_length, with_a_list):
    row = {"model": "als", "metric": "ndcg", "k": 10, "change": -0.4, "relative_change": -0.8}
    row |= {"users_in_both": 400, "ci_low": -0.45, "ci_high": -0.35}
    parts = [{"users": 0, "contribution": 0}] * 4 + [{"users": 400, "contribution": -0.4}]
    sizes = [{"cause": "length", "earlier": 3, "later": 1, "contribution": of_length}]
    counts = {"users": 400, "users_served": with_a_list, "requests": None, "ci_low": None, "ci_high": None}
    both = Both(*({("all", "all"): counts | {"value": value}} for value in (0.5, 0.1)))
    return explain(row, find_metric("ndcg"), both, parts, [], sizes)


SAME, HALVED, DOUBLED = Size(4, 4, 1), Size(8, 4, 0.5), Size(4, 8, 2)


@pytest.mark.parametrize(
    ("metric", "sizes", "expected"),
    [
        # Half the truth can take half of the score, and no more.
        ("precision", Sizes(HALVED, SAME, (0.4, 0.1)), {"truth": -0.2}),
        ("precision", Sizes(HALVED, HALVED, (0.4, 0.2)), {"truth": -0.1, "length": -0.1}),
        # The hits fell to a quarter, so the ranking lost half of them, which is all that recall lost.
        ("recall", Sizes(HALVED, SAME, (0.4, 0.2), hits=(4000, 1000)), {"truth": 0}),
        ("recall", Sizes(HALVED, SAME, (0.4, 0.2), hits=(8, 2)), {"truth": -0.2}),
        ("recall", Sizes(HALVED, SAME, (0.4, 0.1), hits=(4000, 500), is_same_ranking=True), {"truth": -0.3}),
        ("ndcg", Sizes(SAME, HALVED, (0.2, 0.3)), {"length": 0}),
        ("precision_listed", Sizes(SAME, HALVED, (0.2, 0.3)), {"length": 0.1}),
        # A larger truth removes no hit, whether all or a few are gone, and whatever the other users did.
        ("ndcg", Sizes(DOUBLED, SAME, (0.5, 0.0), hits=(200, 0)), {"truth": 0}),
        ("hit_rate", Sizes(DOUBLED, SAME, (0.5, 0.45), hits=(200, 180)), {"truth": 0}),
        ("hit_rate", Sizes(DOUBLED, SAME, (0.5, 0.25), hits=(200, 100), is_same_ranking=True), {"truth": 0}),
        ("precision", Sizes(DOUBLED, HALVED, (0.4, 0.2), hits=(200, 100)), {"truth": 0, "length": -0.2}),
        ("recall", Sizes(DOUBLED, SAME, (0.4, 0.18), hits=(200, 180)), {"truth": -0.2}),
    ],
)
def test_a_size_explains_no_more_than_its_own_change(metric, sizes, expected):
    parts = sizes.parts(find_metric(metric), sizes.scores[1] - sizes.scores[0])
    assert {part["cause"]: part["contribution"] for part in parts} == pytest.approx(expected)


@pytest.mark.parametrize("found", [{"excluded_items": 400}, {"excluded_items": 40, "lists_only_counted": 90}])
def test_lists_are_as_long_whether_or_not_most_were_only_counted(found):
    # 100 lists of 10 items lose 4 each.
    counts = {"rows": 1000, "users_with_list": 100, "users": 10, "truth_rows": 30} | found
    assert _per_list(Findings(diagnostics={"als": counts}), "als", k=20) == (3, 6)
