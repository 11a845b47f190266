"""Several lists per user: each way to find a request's truth, against the oracle."""

import random
from collections import defaultdict
from statistics import fmean

import pytest
from sklearn.metrics import ndcg_score

import sparkrec
from sparkrec import Columns, Exclude, InputError, Source
from tests import oracle
from tests.support import events, frame, lists, row_of

draw = random.Random(3)
ITEMS = [f"i{n}" for n in range(12)]
START, WINDOW = 1_780_000_000, 1800
# Request numbers come again for other users. Some events are exactly at a window's start or end.
SERVED = {
    (f"u{user}", number): (START + 600 * draw.randrange(20), draw.sample(ITEMS, draw.choice([3, 5])), draw.choice("ab"))
    for user in range(15)
    for number in range(draw.randint(1, 4))
}
CLICKS = [(f"u{draw.randrange(17)}", draw.choice(ITEMS), START + 300 * draw.randrange(40)) for _ in range(150)]
TRAIN = {f"u{user}": draw.sample(ITEMS, 2) for user in range(15)}
LOG = "user_id string, request_id int, timestamp bigint, items array<string>, page string"
TIMED = "user_id string, item_id string, timestamp bigint"
BY_REQUEST = "user_id string, request_id int, item_id string"


@pytest.fixture(scope="module")
def served(spark):
    return frame(spark, LOG, [(*request, *row) for request, row in SERVED.items()])


def expected(ranked, relevant, k=3, column="ndcg"):
    return {
        request: oracle.user_scores(ranked(request), dict.fromkeys(items, 1), k)[column]
        for request, items in relevant.items()
        if items
    }


def per_request(result):
    """Each model's NDCG by user and request."""
    found = defaultdict(dict)
    for row in result.per_request.collect():
        found[row.model][row.user_id, int(row.request_id)] = row.ndcg
    return found


@pytest.mark.portable
@pytest.mark.slow
def test_a_window_with_history_baselines_and_segments(spark, served):
    result = sparkrec.evaluate(
        {"model": served},
        frame(spark, TIMED, CLICKS),
        window="30m",
        k=3,
        metrics=["ndcg", "seen_share"],
        train=events(spark, TRAIN),
        exclude=Exclude(seen=True),
        baselines=[sparkrec.Baseline("fixed", items=ITEMS[:6])],
        control="fixed",
        segment_by=["page", "list_length"],
    )
    last = max(time for *_, time in CLICKS)
    finished = {request: start for request, (start, *_) in SERVED.items() if start + WINDOW <= last}
    relevant = {
        (user, n): {i for u, i, time in CLICKS if u == user and start <= time < start + WINDOW} - set(TRAIN[user])
        for (user, n), start in finished.items()
    }
    ours = expected(lambda request: [i for i in SERVED[request][1] if i not in TRAIN[request[0]]], relevant)
    theirs = expected(lambda request: [i for i in ITEMS[:6] if i not in TRAIN[request[0]]], relevant)
    assert per_request(result) == {"model": pytest.approx(ours), "fixed": pytest.approx(theirs)}
    assert row_of(result, "comparisons", metric="ndcg")["difference"] == pytest.approx(
        fmean(ours.values()) - fmean(theirs.values())
    )
    assert result.value("ndcg", "model", ("page", "a")) == pytest.approx(
        fmean(score for request, score in ours.items() if SERVED[request][2] == "a")
    )
    assert result.value("ndcg", "fixed", ("list_length", 5)) == pytest.approx(
        fmean(score for request, score in theirs.items() if len(SERVED[request][1]) == 5)
    )
    by_user = defaultdict(list)
    for (user, _), score in ours.items():
        by_user[user].append(score)
    assert {row.user_id: row.ndcg for row in result.per_user.where("model = 'model'").collect()} == pytest.approx(
        {user: fmean(scores) for user, scores in by_user.items()}
    )
    in_a_window = sum(
        any(u == user and start <= time < start + WINDOW for (u, _), (start, *_) in SERVED.items())
        for user, _, time in CLICKS
    )
    counts = result.diagnostics["model"]
    assert 0 < counts["requests_unfinished"] == len(SERVED) - len(finished)
    assert 0 < counts["events_in_no_window"] == len(CLICKS) - in_a_window
    assert (counts["requests"], counts["users"]) == (len(ours), len(by_user))


def test_times_without_an_offset_are_in_the_jobs_zone(spark):
    """Ten in Seoul is one in UTC. Taken for UTC, the window would hold the click on the first item instead."""
    log = frame(spark, "user_id int, items array<int>, timestamp timestamp_ntz", [(1, [7, 8], "2026-09-01T10:00:00")])
    times = {8: "2026-09-01T03:10:00+02:00", 7: "2026-09-01T10:10:00Z", 9: "2026-09-02T00:05:00Z"}
    clicks = frame(spark, "user_id int, item_id int, timestamp string", [(1, *click) for click in times.items()])
    result = sparkrec.evaluate(log, clicks, window="30m", timezone="Asia/Seoul", metrics="mrr")
    assert result.value("mrr") == 1 / 2


def test_a_request_of_the_truth_scores_0_for_a_model_that_lacks_it(spark, served):
    relevant = {request: draw.sample(ITEMS, 2) for request in SERVED}
    rows = [(*request, item) for request, items in (relevant | {("u0", 99): ["i1"]}).items() for item in items]
    lost = next(iter(SERVED))
    models = {"model": served, "lossy": served.where(f"NOT (user_id = '{lost[0]}' AND request_id = {lost[1]})")}
    result = sparkrec.evaluate(models, frame(spark, BY_REQUEST, rows), k=3, metrics="ndcg")
    scores = expected(lambda request: SERVED[request][1], relevant) | {("u0", 99): 0}
    assert per_request(result) == {"model": pytest.approx(scores), "lossy": pytest.approx(scores | {lost: 0})}
    assert [result.diagnostics["lossy"][name] for name in ("unanswered_requests", "requests_without_list")] == [1, 2]


@pytest.mark.slow
def test_a_named_request_of_the_truth_gets_its_users_list(spark):
    orders = frame(spark, "user_id string, shop int, bill int, item_id string", [
        ("u", 1, 1, "a"), ("u", 1, 2, "b"), ("u", 2, 1, "x"), ("v", 1, 3, "a"), ("v", 1, None, "a"),
    ])  # fmt: skip
    result = sparkrec.evaluate(
        lists(spark, {"u": "ab"}), orders, metrics="mrr", columns=Columns(request=["shop", "bill"])
    )
    assert result.value("mrr") == pytest.approx((1 + 1 / 2 + 0 + 0) / 4)
    assert result.diagnostics["model"]["truth_rows_without_id"] == 1


@pytest.mark.slow
def test_truth_without_users_borrows_them_and_truth_without_requests_holds_for_each(spark):
    log = frame(spark, "user_id int, qid string, items array<int>", [(1, "p", [7, 8]), (1, "q", [8, 7]), (2, "r", [9])])
    by_request = sparkrec.evaluate(log, frame(spark, "qid string, item_id int", [("p", 8), ("q", 8)]), metrics="mrr")
    assert {(r.user_id, r.request_id, r.mrr) for r in by_request.per_request.collect()} == {
        ("1", "p", 0.5),
        ("1", "q", 1),
    }
    by_user = sparkrec.evaluate(log, frame(spark, "user_id int, item_id int", [(1, 7), (3, 7)]), metrics="mrr")
    assert (by_user.value("mrr"), by_user.diagnostics["model"]["users_without_request"]) == (0.75, 1)


def test_a_baselines_list_is_no_answer_to_a_request(spark):
    """The candidate answers one of four requests. Only the baseline has a list for the user 3."""
    truth = frame(spark, "user_id int, request_id int, item_id int", [(1, 1, 7), (1, 2, 8), (2, 3, 8), (3, 4, 7)])
    models = {
        "champion": frame(spark, "user_id int, items array<int>", [(1, [7, 8]), (2, [7, 8])]),
        "candidate": frame(spark, "user_id int, request_id int, items array<int>", [(1, 1, [7])]),
    }
    fixed = sparkrec.Baseline("fixed", items=[7])
    result = sparkrec.evaluate(models, truth, metrics="mrr,served_share", baselines=[fixed])
    assert [result.value("mrr", model) for model in models] == pytest.approx([(1 + 1 / 2 + 1 / 2) / 4, 1 / 4])
    assert result.value("served_share", "candidate") == pytest.approx(1 / 4)
    assert result.diagnostics["candidate"]["unanswered_requests"] == 1


@pytest.mark.portable
def test_a_request_without_a_user_is_its_own_user(spark):
    """The request 7 is not the user 7. In request 2 the visitor signs in before clicking."""
    served = [(7, 1, [10, 20]), (None, 2, [10, 20]), (None, 7, [10, 20]), (None, 8, [20, 30, 10])]
    clicks = [(7, 1, 10), (7, 2, 20), (None, 7, 20), (None, 8, 10)]
    result = sparkrec.evaluate(
        frame(spark, "user_id int, request_id int, items array<int>", served),
        frame(spark, "user_id int, request_id int, item_id int", clicks),
        metrics="mrr",
    )
    row = row_of(result)
    assert (row["value"], row["requests"], row["users"]) == (pytest.approx((1 + 1 / 2 + 1 / 2 + 1 / 3) / 4), 4, 3)


def test_a_split_keeps_the_requests_without_a_user(spark):
    log = [(None, request, f"i{time}", time) for request in (1, 2) for time in (100, 200)] + [(None, None, "i", 300)]
    parts = sparkrec.split(frame(spark, f"{BY_REQUEST}, timestamp int", log), last=1)
    assert (parts.counts["test"], parts.counts["without_id"]["rows"]) == ({"rows": 2, "users": 2, "items": 1}, 1)
    assert "user = user_id; request = request_id" in str(parts)


def test_requests_that_would_mislead_are_refused(spark, served):
    clicks = frame(spark, TIMED, CLICKS)
    with pytest.raises(InputError, match="Give a window"):
        sparkrec.evaluate(served, clicks)
    with pytest.raises(InputError, match="no request's window of 7d has ended"):
        sparkrec.evaluate(served, clicks, window="1w")
    with pytest.raises(InputError, match="only a date"):
        sparkrec.evaluate(
            served, clicks.selectExpr("user_id", "item_id", "DATE '2026-06-01' AS timestamp"), window="1h"
        )
    arms = {page: Source(served, where=f"page = '{page}'") for page in "ab"}
    with pytest.raises(InputError, match=r"A/B test: 0 of the \d+ requests"):
        sparkrec.evaluate(arms, clicks.drop("timestamp"))


GROUPS = {query: [(draw.random(), draw.choice([0, 0, 1, 3])) for _ in range(draw.randint(2, 8))] for query in range(30)}
# All scores are equal, and the one relevant row comes first or last.
TIED = {100 + query: [(0.5, int(place == 2 * query)) for place in range(3)] for query in (0, 1)}


@pytest.fixture(scope="module")
def labelled(spark):
    rows = [(query, *row, query in TIED) for query, rows in (GROUPS | TIED).items() for row in rows]
    table = frame(spark, "qid int, score double, label int, is_tied boolean", rows)
    return sparkrec.evaluate(table, k=[3, "all"], metrics="ndcg,mrr", segment_by="is_tied")


@pytest.mark.portable
def test_a_table_of_scores_and_labels_matches_scikit_learn(labelled):
    judged = [list(zip(*rows, strict=True)) for rows in GROUPS.values() if any(label for _, label in rows)]
    for k in (3, None):
        theirs = fmean(ndcg_score([labels], [scores], k=k) for scores, labels in judged)
        assert labelled.value(f"ndcg@{k or 'all'}", segment=("is_tied", False)) == pytest.approx(theirs)
    assert 0 < labelled.diagnostics["model"]["requests_without_truth"] == len(GROUPS) - len(judged)
    assert {row.k for row in labelled.summary.collect()} == {3, None}
    assert all("ndcg@all" in text for text in (str(labelled), labelled.to_html(), labelled.to_markdown()))


def test_row_order_does_not_break_ties_for_the_model(labelled):
    assert labelled.value("mrr@all", segment=("is_tied", True)) == pytest.approx(1 / 3)


def test_a_table_needs_labels_that_are_not_its_scores(spark):
    table = frame(spark, "qid int, item_id int, score double", [(1, 1, 0.5)])
    with pytest.raises(InputError, match="there is no truth"):
        sparkrec.evaluate(table)
    with pytest.raises(InputError, match="both the model's score and the grade"):
        sparkrec.evaluate(table, columns=Columns(relevance="score"))


def test_candidates_narrow_the_lists_and_the_truth_and_baselines_rank_them(spark):
    result = sparkrec.evaluate(
        {"model": lists(spark, {"u": "abcd", "v": "abcd"})},
        events(spark, {"u": "dx", "v": "b"}),
        candidates=events(spark, {"u": "bdz", "v": "bc"}),
        train=events(spark, {"u": "a", "w": "ac", "x": "acd", "y": "acdb"}),
        baselines=["popular"],
        k=2,
        metrics=["mrr", "recall"],
    )
    scores = {(row.model, row.user_id): (row.mrr, row.recall) for row in result.per_user.collect()}
    assert scores == {
        ("model", "u"): (0.5, 1),
        ("model", "v"): (1, 1),
        ("popular", "u"): (1, 1),
        ("popular", "v"): (0.5, 1),
    }
    assert result.diagnostics["model"]["truth_rows_excluded"] == 1
