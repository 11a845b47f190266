"""Lists are cut before they are gathered. No score, count or refusal may show it."""

import random
from collections import Counter

import pyarrow as pa
import pytest
from pyarrow import parquet

import sparkrec
from sparkrec.engine.bloom_filter import is_among_sql, keeping_users
from sparkrec.metrics.ranking import RANKING_METRICS
from tests import oracle

draw = random.Random(4)


def drawn_list():
    """Of any length, with or without ties, repeats, empty slots and padding."""
    spread, gaps = draw.choice([3, 12, 10**9]), draw.choice([0, 0, 0.3])
    items = draw.sample(range(90), draw.choice([1, 3, 5, 6, 20, 80]))
    items += items[: draw.random() < 0.1]
    scored = [(None if draw.random() < gaps else item, float(draw.randrange(spread))) for item in items]
    return scored + [(None, -1.0)] * draw.choice([0, 0, 8]) + [(7, None)] * (draw.random() < 0.1)


SCORED = {user: drawn_list() for user in range(150)}
RANKED = {user: oracle.by_score(scored) for user, scored in SCORED.items()}
# A third of the lists have no truth, and some users with truth have no list.
TRUTH = {user: draw.sample(range(90), 25) for user in range(50, 160)}
SEEN = {user: draw.sample(range(90), draw.choice([2, 60])) for user in range(0, 160, 2)}
CLEAN = {f"u{u}": [(f"i{i}", draw.random()) for i in draw.sample(range(60), 20)] for u in range(300)}
CLEAN_TRUTH = {user: [f"i{i}" for i in draw.sample(range(60), 6)] for user in CLEAN}


def write(file, names, rows):
    parquet.write_table(pa.Table.from_pylist([dict(zip(names.split(), row, strict=True)) for row in rows]), file)
    return str(file)


def pairs(by_user, as_id=lambda item: item):
    return [(user, as_id(item)) for user, items in by_user.items() for item in items]


def ranks_of(user, scored):
    """Tied scores share a rank. Ranks start at 0, at 1 or far down, and may have gaps."""
    first, step = ((1, 1), (0, 1), (1, 3), (500, 1))[user % 4]
    distinct = sorted({score for _, score in scored if score is not None}, reverse=True)
    return [(item, None if score is None else first + step * distinct.index(score)) for item, score in scored]


def shapes(folder, as_id):
    def rows(of_user):
        found = [(user, as_id(item), value) for user in SCORED for item, value in of_user(user, SCORED[user])]
        return draw.sample(found, len(found))

    arrays = [(user, [*map(as_id, items), None]) for user, items in RANKED.items()]
    structs = [(user, [{"item_id": as_id(i), "score": s} for i, s in scored]) for user, scored in SCORED.items()]
    return {
        "scores": write(folder / "scores.parquet", "user_id item_id score", rows(lambda _, scored: scored)),
        "ranks": write(folder / "ranks.parquet", "user_id item_id rank", rows(ranks_of)),
        "arrays": write(folder / "arrays.parquet", "user_id items", arrays),
        "structs": sparkrec.Source(
            write(folder / "structs.parquet", "user_id items", structs), columns=sparkrec.Columns(score="score")
        ),
    }


@pytest.mark.parametrize(
    ("id_type", "cutoffs", "excludes"),
    [
        pytest.param(int, [2, 5], False, marks=pytest.mark.portable),
        pytest.param(str, [5], True, marks=pytest.mark.slow),
        pytest.param(int, [5, 60], False, marks=pytest.mark.slow),
    ],
)
def test_every_shape_gives_the_oracles_scores_and_counts(spark, tmp_path, id_type, cutoffs, excludes):
    def as_id(item):
        return None if item is None else id_type(item)

    def without_excluded(user, items):
        excluded = {"3", *map(str, SEEN.get(user, ()))} if excludes else ()
        return [item for item in items if item not in excluded]

    models, k = shapes(tmp_path, as_id), max(cutoffs)
    excluding = {
        "train": write(tmp_path / "train.parquet", "user_id item_id", pairs(SEEN, as_id)),
        "exclude": sparkrec.Exclude(items=[3], seen=True),
    }
    result = sparkrec.evaluate(
        models,
        write(tmp_path / "truth.parquet", "user_id item_id", pairs(TRUTH, as_id)),
        k=cutoffs,
        metrics=[metric.name for metric in RANKING_METRICS],
        **(excluding if excludes else {}),
    )
    lists = {user: without_excluded(user, RANKED.get(user, [])) for user in TRUTH}
    found = [row.asDict() for row in result.per_user.collect()]
    assert len(found) == len(models) * len(TRUTH) * len(cutoffs)
    for row in found:
        about = _, user, cutoff = row.pop("model"), int(row.pop("user_id")), row.pop("k")
        grades = dict.fromkeys(without_excluded(user, map(str, TRUTH[user])), 1)
        assert row == pytest.approx(oracle.user_scores(lists[user], grades, cutoff), abs=1e-12), about

    expected = Counter(users_with_list=sum(bool(lists.get(user, RANKED[user])) for user in RANKED))
    for user, items in lists.items():
        top, given = items[:k], RANKED.get(user, [])[:k]
        expected["empty_slots"] += top.count(None)
        expected["repeated_items"] += len(top) - top.count(None) - len(set(top) - {None})
        expected["excluded_items"] += len(given) - len(without_excluded(user, given))
    for model, counts in result.diagnostics.items():
        assert {name: counts[name] for name in expected} == expected, model
    rows = [row for scored in SCORED.values() for row in scored]
    totals = len(rows), sum(item is None for item, _ in rows), sum(score is None for _, score in rows)
    for model in ("scores", "ranks", "structs"):
        counts = result.diagnostics[model]
        assert (counts["rows"], counts["rows_without_id"], counts["rows_without_score"]) == totals, model
    assert result.diagnostics["scores"]["tied_hits"] == result.diagnostics["ranks"]["tied_hits"] > 0


@pytest.fixture
def evaluate(spark, tmp_path):
    def run(lists, truth):
        rows = [(user, *pair) for user, scored in lists.items() for pair in scored]
        recs = write(tmp_path / "recs.parquet", "user_id item_id score", rows)
        events = write(tmp_path / "truth.parquet", "user_id item_id", pairs(truth))
        return sparkrec.evaluate({"model": recs}, events, k=5, metrics="ndcg")

    return run


@pytest.mark.slow
def test_a_list_without_truth_is_only_counted_and_can_still_be_inspected(evaluate):
    result = evaluate(CLEAN | {None: [("a", 1.0)]}, {user: CLEAN_TRUTH[user] for user in ("u2", "u3")})
    expected = {"users_without_truth": 298, "lists_only_counted": 298, "rows": 6001, "rows_without_id": 1}
    assert {name: result.diagnostics["model"][name] for name in expected} == expected
    shown = result.inspect(users="u1").orderBy("position").collect()
    assert [row.item_id for row in shown] == oracle.by_score(CLEAN["u1"])[:5]


def test_a_filler_and_ids_that_nearly_match_are_refused(evaluate):
    padded = {f"u{u}": [("i1", 1.0), ("<pad>", 0.2), ("<pad>", 0.1)] for u in range(40)}
    with pytest.raises(sparkrec.SparkrecError, match="'<pad>' appears several times"):
        evaluate(CLEAN | padded, CLEAN_TRUTH)
    with pytest.raises(sparkrec.SparkrecError, match="leading zeros, letter case"):
        evaluate(CLEAN, {user: [item.upper() for item in items] for user, items in CLEAN_TRUTH.items()})


def test_merged_lists_are_refused_however_few_users_have_truth_and_whatever_the_top_holds(evaluate):
    two_nights = {user: scored + [(item, score - 1) for item, score in scored] for user, scored in CLEAN.items()}
    with pytest.raises(sparkrec.InputError, match="for 300 of the 300 users, an item comes again"):
        evaluate(two_nights, {user: CLEAN_TRUTH[user] for user in ("u1", "u2", "u3")})


@pytest.mark.portable
def test_the_lists_that_are_scored_decide_a_refusal_however_many_others_there_are(spark):
    """Of 3,000 users, the 30 with truth have two days' lists."""
    rows = spark.range(15_000).selectExpr("id DIV 5 AS user_id", "id % 5 + 1 AS rank", "id % 97 AS item_id", "2 AS dt")
    both = rows.union(rows.where("user_id < 30").selectExpr("user_id", "rank", "item_id + 500", "1"))
    with pytest.raises(sparkrec.InputError, match=r"'dt' seems to tell several lists apart for 30 of the users"):
        sparkrec.evaluate(both, spark.range(30).selectExpr("id AS user_id", "id AS item_id"), k=2, metrics="recall")


@pytest.mark.portable
def test_a_bloom_filter_passes_its_users_and_hardly_any_other(spark):
    users = spark.range(20_000).selectExpr("nullif(id, 0) AS user")
    chosen = users.where("user IS NULL OR user < 200")
    # 19,800 others, each with a chance of 200 in 2^26, or in 2^16.
    for kept, most in ((keeping_users(chosen)(users), 203), (users.where(is_among_sql(chosen)), 300)):
        passing = {row.user for row in kept.collect()}
        assert {None, *range(1, 200)} <= passing
        assert len(passing) <= most
