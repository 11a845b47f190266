"""The shortcuts for large inputs, taken here on small files and held to the plain-Python oracle."""

import random
import re

import pyarrow as pa
import pytest
from pyarrow import parquet

import sparkrec
from sparkrec.engine.scans import columnar_bytes
from sparkrec.engine.sieve import Sieve
from sparkrec.tasks.evaluate.scoring import hits, shortcuts
from sparkrec.tasks.evaluate.scoring.shortcuts import Shortcut
from tests import oracle

pytestmark = pytest.mark.portable
K, METRICS = 5, ("ndcg", "map", "jaccard")
draw = random.Random(4)
CLEAN = {f"u{u}": [(f"i{i}", draw.random()) for i in draw.sample(range(60), 20)] for u in range(300)}
# Whichever way the hashes of a pair of items are ordered, one of each two users has the relevant one first.
ODD = {
    "tied first": [("a", 1.0), ("b", 1.0), ("c", 0.5)],
    "tied second": [("a", 1.0), ("b", 1.0), ("c", 0.5)],
    "repeating": [("a", 0.9), ("a", 0.8), ("b", 0.7)],
    "unscored": [("a", None), ("b", 0.7), (None, 0.9)],
    "cut in a tie": [(f"t{i:04}", 1.0) for i in range(3000)],
}
ODD_TRUTH = {"tied first": "b", "tied second": "a", "repeating": "b", "unscored": "b", "no list": "a"}
TRUTH = {user: [f"i{i}" for i in draw.sample(range(60), 6)] for user in CLEAN}
TRUTH |= {user: [item] for user, item in (ODD_TRUTH | {"cut in a tie": "t2998"}).items()}


def write(file, names, rows):
    parquet.write_table(pa.Table.from_pylist([dict(zip(names, row, strict=True)) for row in rows]), file)
    return str(file)


@pytest.fixture
def evaluate(spark, tmp_path, monkeypatch):
    """Gives the result and the shortcut that it took. Only the clean lists are in the first rows."""
    taken, choose = [], hits.choose_shortcut
    monkeypatch.setattr(shortcuts, "LARGE_FROM_BYTES", 1)
    monkeypatch.setattr(shortcuts, "_ALWAYS_LOOK_FROM_BYTES", 1)
    monkeypatch.setattr(shortcuts, "_FIRST_ROWS", 2000)
    monkeypatch.setattr(hits, "choose_shortcut", lambda *a, **kw: taken.append(choose(*a, **kw)) or taken[-1])

    def run(lists, truth, **settings):
        rows = [(user, *pair) for user, pairs in lists.items() for pair in pairs]
        recs = write(tmp_path / "recs.parquet", ("user_id", "item_id", "score"), rows)
        pairs = [(user, item) for user, items in truth.items() for item in items]
        events = write(tmp_path / "truth.parquet", ("user_id", "item_id"), pairs)
        return sparkrec.evaluate({"m": recs}, events, **{"k": K, "metrics": METRICS} | settings), *taken

    return run


def assert_right(result, lists, truth):
    found = {row.user_id: row.asDict() for row in result.per_user.collect()}
    assert found.keys() == truth.keys()
    for user, items in truth.items():
        ranked = oracle.by_score([pair for pair in lists.get(user, ()) if pair[0]])
        expected = oracle.user_scores(ranked, dict.fromkeys(items, 1), K)
        shared = expected.keys() & found[user].keys()
        assert {name: found[user][name] for name in shared} == pytest.approx({name: expected[name] for name in shared})


@pytest.mark.parametrize("odd", [{}, ODD], ids=["no ties", "some ties"])
def test_text_items_are_hashed_and_ties_still_go_by_the_text(evaluate, odd):
    result, taken = evaluate(CLEAN | odd, TRUTH)
    assert taken is Shortcut.HASHED_ITEMS
    assert_right(result, CLEAN | odd, TRUTH)
    counts = result.findings.diagnostics["m"]
    assert (counts["rows"], counts["repeated_items"]) == (6000 + sum(map(len, odd.values())), int(bool(odd)))


def test_with_a_sparse_truth_the_other_lists_are_only_counted(evaluate):
    truth = {user: items for user, items in TRUTH.items() if user not in CLEAN or user.endswith("0")}
    lists = CLEAN | ODD | {"unscored, no truth": ODD["unscored"], None: [("a", 1.0)]}
    result, taken = evaluate(lists, truth, exclude=sparkrec.Exclude(items=["absent"]), control="m")
    assert taken is Shortcut.SPARSE_TRUTH
    assert_right(result, lists, truth)
    expected = {"users_without_truth": 271, "lists_only_counted": 271, "users_without_list": 1}
    expected |= {"rows": sum(map(len, lists.values())), "rows_without_id": 3, "rows_without_score": 2}
    assert {name: result.findings.diagnostics["m"][name] for name in expected} == expected
    assert re.search(r"not checked for repeats or exclusions +271", result.to_text())
    shown = result.inspect(users="u1").orderBy("position").collect()
    assert [row.item_id for row in shown] == oracle.by_score(CLEAN["u1"])[:K]


@pytest.mark.slow
@pytest.mark.parametrize(("small_truth", "expected"), [(0.0, Shortcut.HASHED_ITEMS), (0.5, Shortcut.SPARSE_TRUTH)])
def test_lists_of_middling_size_are_only_looked_at_beside_a_small_truth(evaluate, monkeypatch, small_truth, expected):
    monkeypatch.setattr(shortcuts, "_ALWAYS_LOOK_FROM_BYTES", 2**30)
    monkeypatch.setattr(shortcuts, "_SMALL_TRUTH", small_truth)
    assert evaluate(CLEAN, {user: TRUTH[user] for user in ("u1", "u2", "u3")})[1] is expected


def test_a_metric_of_all_lists_and_many_ties_each_take_no_shortcut(evaluate):
    rounded = {user: [(item, round(score, 1)) for item, score in pairs] for user, pairs in CLEAN.items()}
    assert evaluate(rounded, TRUTH)[1:] == (Shortcut.NONE,)
    assert evaluate(CLEAN, {"u0": ["i1"], "u1": ["i2"]}, metrics="entropy")[2:] == (Shortcut.NONE,)


def test_a_filler_and_ids_that_nearly_match_are_still_refused_with_hashes(evaluate):
    padded = {f"p{u}": [("i1", 1.0), ("<pad>", 0.2), ("<pad>", 0.1)] for u in range(40)}
    with pytest.raises(sparkrec.SparkrecError, match="'<pad>' appears several times"):
        evaluate(CLEAN | padded, TRUTH)
    with pytest.raises(sparkrec.SparkrecError, match="leading zeros, letter case"):
        evaluate(CLEAN, {user: [item.upper() for item in items] for user, items in TRUTH.items()})


def test_merged_lists_are_refused_however_few_users_have_truth(evaluate):
    two_nights = {user: pairs + [(item, score / 2) for item, score in pairs] for user, pairs in CLEAN.items()}
    with pytest.raises(sparkrec.InputError, match="for 300 of the 300 users, an item comes again"):
        evaluate(two_nights, {user: TRUTH[user] for user in ("u1", "u2", "u3")})


def test_a_size_needs_only_what_spark_connect_3_5_has_and_leaves_no_trace(spark, tmp_path, monkeypatch):
    real = type(spark).sql
    monkeypatch.setattr(type(spark), "sql", lambda self, text, args=None: real(self, text, args))
    rows = spark.read.parquet(write(tmp_path / "rows.parquet", ("user",), [(1,)]))
    views = spark.sql("SHOW VIEWS").collect()
    assert columnar_bytes(rows) > 0
    assert columnar_bytes(rows.cache()) is None
    assert (rows.storageLevel.useMemory, spark.sql("SHOW VIEWS").collect()) == (True, views)


def test_only_a_plain_read_of_columnar_files_has_a_size(spark, tmp_path):
    file = tmp_path / "rows.parquet"
    rows = spark.read.parquet(write(file, ("user",), [(n,) for n in range(5000)]))
    assert columnar_bytes(rows.where("user > 3").union(rows)) == pytest.approx(2 * file.stat().st_size, rel=0.01)
    rows.write.format("delta").save(str(tmp_path / "delta"))
    assert columnar_bytes(spark.read.format("delta").load(str(tmp_path / "delta"))) > 0
    assert [columnar_bytes(each) for each in (rows.distinct(), rows.join(rows, "user"), spark.range(3))] == [None] * 3


def test_a_sieve_passes_its_users_and_hardly_any_other(spark):
    users = spark.range(20_000).selectExpr("nullif(id, 0) AS user")
    sieve = Sieve.of(users.where("user IS NULL OR user < 2000"))
    passing = {row.user for row in sieve.passing(users).collect()}
    assert {None, *range(1, 2000)} <= passing
    # 18,000 others, each with a chance of 2,000 in 2^26.
    assert len(passing) == 20_000 - sieve.failing(users).count() <= 2005
