"""Lists without truth, against each formula in plain Python."""

import random
from collections import Counter
from itertools import combinations
from statistics import mean

import pytest
from scipy import stats

import sparkrec
from sparkrec import Columns, Rule
from tests.report.terms import unexplained
from tests.support import events, frame, lists, row_of, value_of

draw = random.Random(3)
ITEMS = [f"i{n}" for n in range(30)]
# Five items are out of stock, and two are in stock but never shown. One item has two sellers, and one has none.
OFFERS = [*((item, f"s{n % 7}") for n, item in enumerate(ITEMS[:24])), ("i0", "s9"), ("i24", None)]
OFFERS += [("x", "s8"), ("y", "s1")]
STOCK = {item for item, _ in OFFERS}
SMALL = {item for item in STOCK if item.endswith(("1", "2", "3"))}


def drawn(users):
    """Short lists, empty ones and repeats. Every fifth user has the bestsellers, in an order of their own."""
    return {
        str(user): draw.choices(ITEMS, k=user % 7) if user % 5 else [*draw.sample(ITEMS[:4], 4), "i9"] for user in users
    }


MODELS = {"old": drawn(range(120)), "new": drawn(range(10, 130))}
EARLIER = drawn(range(5, 100))
ACTIVE = [str(user) for user in range(3, 135)]
K = 4


def top(of, user, k=K):
    return set(of.get(user, [])[:k])


def scores(of, users, k):
    tops = [top(of, user, k) for user in users]
    shown = [each for each in tops if each]
    both = [(now, was) for user in users if (now := top(of, user, k)) and (was := top(EARLIER, user, k))]
    commonest = Counter(frozenset(each & STOCK) for each in shown).most_common(1)[0][0]
    return {
        "fill_rate": [len(each) / k for each in tops],
        "commonest_list_share": [float(each & STOCK == commonest) for each in shown],
        "unknown_item_share": [len(each - STOCK) / len(each) for each in shown],
        "churn": [1 - len(now & was) / max(len(now), len(was)) for now, was in both],
    }


def small_share(of):
    tops = [top(of, user) for user in of]
    return sum(len(each & SMALL) for each in tops) / sum(map(len, tops))


def stock(spark):
    rows = [(item, seller, "small" if item in SMALL else "large") for item, seller in OFFERS]
    return frame(spark, "item_id string, seller_id string, seller_size string", rows)


def on_small(metric="exposure_share@4", value="small", **limits):
    return Rule(metric, item_group=("seller_size", value), **limits)


@pytest.fixture(scope="module")
def result(spark):
    return sparkrec.monitor(
        {name: lists(spark, of) for name, of in MODELS.items()},
        items=stock(spark),
        earlier=lists(spark, EARLIER),
        population=ACTIVE,
        segments=frame(spark, "user_id string, half int", [(user, int(user) % 2) for user in ACTIVE]),
        k=[2, K],
        control="old",
        metrics="fill_rate,commonest_list_share,unknown_item_share,churn,coverage,provider_coverage,provider_gini",
        gate=[
            on_small(at_least=0.01),
            on_small(at_least=0.9),
            on_small(max_drop=0.6),
            on_small(value="tiny", at_least=0.01),
            Rule("fill_rate@4", at_least=0.98),
            Rule("churn@4", at_least=0.99),
        ],
    )


@pytest.mark.portable
@pytest.mark.parametrize("k", [2, K])
@pytest.mark.parametrize("model", MODELS)
def test_means_are_over_the_population(result, model, k):
    for metric, each in scores(MODELS[model], ACTIVE, k).items():
        row = row_of(result, model=model, metric=metric, k=k)
        assert (row["value"], row["users"]) == (pytest.approx(mean(each)), len(each))


def test_intervals_segments_and_comparisons_are_as_in_an_evaluation(result):
    old, new = (scores(of, ACTIVE, K)["fill_rate"] for of in MODELS.values())
    row = row_of(result, model="new", metric="fill_rate", k=K)
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(stats.ttest_1samp(new, 0).confidence_interval())
    odd = [score for user, score in zip(ACTIVE, new, strict=True) if int(user) % 2]
    assert value_of(result, "fill_rate", model="new", k=K, segment_value="1") == pytest.approx(mean(odd))
    assert row_of(result, "comparisons", metric="fill_rate", k=K)["difference"] == pytest.approx(mean(new) - mean(old))


@pytest.mark.portable
def test_providers_are_counted_over_every_list(result):
    times = Counter(item for user in MODELS["old"] for item in top(MODELS["old"], user))
    sellers = {seller: sum(times[item] for item, its in OFFERS if its == seller) for _, seller in OFFERS if seller}
    # What is out of stock counts for the seller who is shown most.
    sellers[max(sellers, key=sellers.get)] += sum(times[item] for item in times.keys() - STOCK)
    gaps = sum(abs(a - b) for a, b in combinations(sellers.values(), 2))
    expected = {
        "coverage": len(STOCK & set(times)) / len(STOCK),
        "provider_coverage": sum(map(bool, sellers.values())) / len(sellers),
        "provider_gini": gaps / len(sellers) / sum(sellers.values()),
    }
    assert {metric: value_of(result, metric, model="old", k=K) for metric in expected} == pytest.approx(expected)
    assert {"input": "items", "column": "seller_id", "role": "provider", "named": False} in result.reading


def test_what_is_left_out_is_counted_and_nothing_is_said_of_a_truth(result):
    old, counts = MODELS["old"], result.diagnostics["old"]
    assert counts["users"] == len(ACTIVE)
    assert counts["users_without_list"] == sum(not old.get(user) for user in ACTIVE)
    assert counts["users_outside_population"] == sum(bool(old[user]) for user in old.keys() - ACTIVE)
    assert counts["items_without_provider"] == 1
    assert [name for name in counts if "truth" in name or "relevant" in name] == []
    assert [word for word in ("truth", "relevant", "recall") if word in result.to_text()] == []
    assert "There is no <a" in result.to_html()
    assert unexplained(result.to_html(), result.findings) == []
    assert result.to_text().startswith("A check of the lists alone.")
    row = result.per_user.where("model = 'old' AND user_id = '3' AND k = 4").first()
    assert (row.fill_rate, row.n_relevant, row.hits) == (len(top(old, "3")) / K, None, None)


@pytest.mark.portable
def test_a_rule_on_a_group_of_items_judges_its_exposure_over_all_lists(result):
    old, new = map(small_share, MODELS.values())
    rows = {row["rule"].partition(" of ")[2]: row for row in result.findings.tables["gates"] if row["item_group"]}
    assert {rule: row["verdict"] for rule, row in rows.items()} == {
        "seller_size small >= 0.01": "pass",
        "seller_size small >= 0.9": "fail",
        "seller_size small >= 0.4 x old": "pass",
        "seller_size tiny >= 0.01": "inconclusive",
    }
    paired = rows["seller_size small >= 0.4 x old"]
    assert (paired["model_value"], paired["control_value"]) == pytest.approx((new, old))
    assert rows["seller_size small >= 0.9"]["value"] == pytest.approx(new)
    assert "the groups are large, small" in rows["seller_size tiny >= 0.01"]["reason"]
    assert {row["metric"] for row in result.findings.tables["item_groups"]} == {"exposure_share"}


def test_a_failed_rule_names_the_fault_only_where_that_is_the_fault(result):
    assert row_of(result, "gates", metric="fill_rate")["reason"].startswith("too few slots hold an item: ")
    assert row_of(result, "gates", metric="churn")["reason"].startswith("0.")


def test_the_worst_lists_can_be_looked_at(result):
    rows = result.inspect(users=["10"], model="old").collect()
    assert [(row.item_id, row.is_relevant) for row in rows] == [(item, None) for item in MODELS["old"]["10"][:K]]


def test_without_a_population_everyone_counts_whom_any_model_has(spark):
    rows = [(name, user, items) for name, of in MODELS.items() for user, items in of.items()]
    table = frame(spark, "model string, user_id string, items array<string>", rows)
    earlier = table.where("model = 'old'").unionByName(table.where("model = 'old'").replace("old", "gone", "model"))
    found = sparkrec.monitor(table, k=K, earlier=earlier, metrics="fill_rate,churn")
    everyone = MODELS["old"].keys() | MODELS["new"].keys()
    expected = mean(scores(MODELS["new"], everyone, K)["fill_rate"])
    assert value_of(found, "fill_rate", model="new") == pytest.approx(expected)
    # Each model is held to its own earlier lists, and the new one has none.
    assert [value_of(found, "churn", model=model) for model in MODELS] == [0, None]


def test_a_limit_is_held_against_the_exact_value(spark):
    """An interval over 40 users would hold both limits, and stop a batch that has no fault."""
    batch = spark.range(40).selectExpr("id AS user_id", "sequence(id, id + 8) AS items")
    rules = [Rule("fill_rate@10", at_least=0.9), Rule("unknown_item_share@10", at_most=0)]
    found = sparkrec.monitor(batch, items=spark.range(50).toDF("item_id"), gate=rules, k="8..10")
    assert found.verdict == "pass"
    assert [value_of(found, "fill_rate", k=k) for k in (8, 10)] == pytest.approx([1, 0.9])


def test_requests_baselines_and_train(spark):
    served = [("a", "home", ["1", "2"]), ("a", "cart", ["3"]), ("b", "home", ["1", "3"]), ("z", "home", ["1"])]
    before = [("a", "home", ["2", "9"]), ("a", "cart", ["3"])]
    tonight, earlier = (frame(spark, "user_id string, page string, items array<string>", r) for r in (served, before))
    found = sparkrec.monitor(
        {"m": tonight},
        earlier=earlier,
        train=events(spark, {"a": "1", "b": "12", "c": "4"}),
        columns=Columns(request="page"),
        population=["a", "b", "c"],
        baselines="popular",
        k=2,
        metrics=["fill_rate", "churn", "seen_share", sparkrec.Metric("length", per_user="n_recommended")],
    )
    figures = [found.value(metric, "m") for metric in ("fill_rate", "churn", "seen_share", "length")]
    assert figures == pytest.approx([2.5 / 3, 0.25, 1 / 3, 5 / 3])
    assert found.value("fill_rate", "popular") == 1
    counts = found.diagnostics["m"]
    assert [counts[name] for name in ("requests", "users_without_request", "requests_outside_population")] == [3, 1, 1]


def test_an_evaluation_has_these_metrics_and_rules_too(spark):
    truth = {user: draw.sample(ITEMS, 15) for user in ACTIVE[:100]}
    found = sparkrec.evaluate(
        {name: lists(spark, of) for name, of in MODELS.items()},
        events(spark, truth),
        items=stock(spark),
        earlier=lists(spark, EARLIER),
        k=K,
        control="old",
        metrics="ndcg,fill_rate,commonest_list_share,unknown_item_share,churn",
        gate=[on_small("recall", "large", max_drop=0.1), on_small(at_least=0.01)],
    )
    for metric, each in scores(MODELS["new"], truth, K).items():
        assert value_of(found, metric, model="new") == pytest.approx(mean(each))
    wanted = {user: large for user, items in truth.items() if (large := set(items) & STOCK - SMALL)}
    old, new = ([len(top(of, user) & each) / len(each) for user, each in wanted.items()] for of in MODELS.values())
    row = row_of(found, "gates", metric="recall")
    assert (row["model_value"], row["control_value"]) == pytest.approx((mean(new), mean(old)))
    margins = [ours - 0.9 * theirs for ours, theirs in zip(new, old, strict=True)]
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(stats.ttest_1samp(margins, 0).confidence_interval())
    assert found.findings.headline == ("ndcg", K)
