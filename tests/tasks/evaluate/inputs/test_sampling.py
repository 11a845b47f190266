import json
import random
from collections import Counter, defaultdict

import pytest
from scipy.stats import chisquare

import sparkrec
from tests.support import EVENTS, GRADED, frame, row_of

draw = random.Random(3)
CATALOGUE = range(600)
# One user has seen all but three items, and one most of them. Item 0 is far more popular than the others.
TRAIN = [(user, draw.choice(CATALOGUE)) for user in range(20) for _ in range(30)] + [(user, 0) for user in range(900)]
TRAIN += [(1, item) for item in CATALOGUE if item > 3] + [(2, item) for item in CATALOGUE if item < 400]
TRUTH = [(user, item) for user in (*range(3, 20), 2, 5000) for item in (1, 1000 + user)] + [(1, 1)]
INTS = "user_id int, item_id int"


def by_owner(rows):
    found = defaultdict(list)
    for *owner, item in rows:
        found[tuple(owner)].append(item)
    return found


@pytest.mark.portable
@pytest.mark.parametrize("by", ["uniform", pytest.param("popularity", marks=pytest.mark.slow)])
def test_each_user_gets_the_relevant_items_and_exactly_so_many_others(spark, by):
    truth, train = frame(spark, INTS, TRUTH), frame(spark, INTS, TRAIN)
    rows = sparkrec.sample_candidates(truth, train, negatives=40, by=by).collect()
    seen, relevant, found = by_owner(TRAIN), by_owner(TRUTH), by_owner(rows)
    assert (found.keys(), len(set(rows))) == (relevant.keys(), len(rows))
    for user, items in found.items():
        allowed = {item for _, item in TRAIN} - {*seen[user], *relevant[user]}
        assert set(items) - allowed == set(relevant[user])
        assert len(items) - len(relevant[user]) == min(40, len(allowed))


@pytest.mark.slow
def test_the_draw_follows_the_seed_and_not_the_partitioning_or_the_types(spark):
    def drawn(truth, train, seed=0):
        rows = sparkrec.sample_candidates(truth, train, 5, "popularity", seed).collect()
        return {(str(user), str(item)) for user, item in rows}

    truth, train = frame(spark, INTS, TRUTH), frame(spark, INTS, TRAIN)
    as_text = train.selectExpr("string(user_id) AS user_id", "string(item_id) AS item_id")
    assert drawn(truth, train) == drawn(truth.repartition(3), as_text.repartition(5)) != drawn(truth, train, seed=1)


@pytest.mark.slow
@pytest.mark.parametrize(("by", "size"), [("popularity", 8), ("popularity", 400), ("uniform", 400)])
def test_the_chances_are_as_asked_for(spark, by, size):
    """A small catalogue is drawn from in another way than a large one."""
    train = frame(spark, INTS, [(-user, item) for item in range(size) for user in range(1, 2 + item % 4)])
    truth = spark.range(4000).selectExpr("id AS user_id", "-1 AS item_id")
    rows = sparkrec.sample_candidates(truth, train, negatives=1, by=by).where("item_id >= 0").collect()
    counts, weights = Counter(item for _, item in rows), [1 + item % 4 * (by != "uniform") for item in range(size)]
    expected = [4000 * weight / sum(weights) for weight in weights]
    assert chisquare([counts[item] for item in range(size)], expected).pvalue > 0.001


def test_each_named_request_has_its_own_draw_under_the_users_names(spark):
    rows = [("u", "a", 1, "v", 1), ("u", "b", 1, "v", 2), ("u", "c", 0, "v", 2)]
    truth = frame(spark, f"{GRADED}, visit string, page int", rows).withColumnRenamed("user_id", "customer")
    train = frame(spark, EVENTS, [("u", "d"), *(("w", item) for item in "abcdef")])
    columns = sparkrec.Columns(user="customer", request=["visit", "page"])
    found = sparkrec.sample_candidates(truth, train, columns=columns)
    assert found.columns == ["customer", "visit", "page", "item_id"]
    items = {owner: "".join(sorted(items)) for owner, items in by_owner(found.collect()).items()}
    assert items == {("u", "v", 1): "aef", ("u", "v", 2): "bef"}


@pytest.mark.parametrize("settings", [{"negatives": 0}, {"negatives": 1.5}, {"by": "popular"}, {"seed": -1}])
def test_settings_are_checked_before_anything_is_read(settings):
    with pytest.raises(sparkrec.ConfigError):
        sparkrec.sample_candidates("never", "read", **settings)


@pytest.mark.slow
def test_a_job_and_the_verb_sample_alike_and_the_settings_are_rules(spark, cli, tmp_path):
    for name, rows in (("truth", [(1, 3), (2, 0)]), ("train", [(9, item) for item in range(30)] + [(1, 5), (2, 5)])):
        frame(spark, INTS, rows).write.parquet(str(tmp_path / name))
    recs = spark.sql("SELECT explode(array(1, 2)) AS user_id, sequence(29, 0) AS items")
    recs.write.parquet(str(tmp_path / "recs"))
    flags = ("--truth", tmp_path / "truth", "--train", tmp_path / "train", "--negatives", 4)
    assert cli("sample-candidates", *flags, "--output", tmp_path / "out")[0] == 0
    [of_job] = json.loads(cli("evaluate", *flags, "--recs", tmp_path / "recs", "--metrics", "mrr", "--json")[1])[
        "summary"
    ]
    drawn = by_owner(spark.read.parquet(str(tmp_path / "out")).collect())
    assert of_job["value"] == pytest.approx((1 / sum(item >= 3 for item in drawn[1,]) + 1 / 5) / 2)

    def rules_id(candidates):
        with sparkrec.evaluate(recs, tmp_path / "truth", candidates=candidates, metrics="mrr") as result:
            return row_of(result)["rules_id"]

    other = sparkrec.sample_candidates(tmp_path / "truth", tmp_path / "train", negatives=4, seed=1)
    assert rules_id(tmp_path / "out") == of_job["rules_id"] != rules_id(other)
