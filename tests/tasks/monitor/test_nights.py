"""One night against others: a gate, and `compare`."""

import pytest

import sparkrec
from sparkrec import Rule

GUARDS = [
    Rule("exposure_share@4", max_drop=0.2, against="previous", item_group=("size", "small")),
    Rule("commonest_list_share@4", max_drop=0.2, against="previous"),
]


def batch(spark, fall_back="false", length=4):
    """Items below 100 are of small sellers. The bestsellers are not."""
    own = f"transform(sequence(1, {length}), n -> (id + 50 * n) % 200)"
    return {"als": spark.range(400).selectExpr("id AS user_id", f"if({fall_back}, sequence(196L, 199L), {own}) items")}


def test_a_fall_back_stops_the_night_against_earlier_runs(spark):
    stock = spark.range(200).selectExpr("id AS item_id", "if(id < 100, 'small', 'large') AS size")

    def night(lists, users, previous=None):
        due = spark.range(users).toDF("user_id")
        settings = {"k": 4, "gate": GUARDS, "metrics": "commonest_list_share", "previous": previous}
        return sparkrec.monitor(lists, items=stock, population=due, **settings)

    first = night(batch(spark), 400)
    good, bad = night(batch(spark), 390, first), night(batch(spark, "id % 2 = 0"), 400, first)
    assert (first.verdict, good.verdict, bad.verdict) == (None, "pass", "fail")
    of_list, of_sellers = bad.findings.tables["gates"]
    assert of_list["reason"].startswith("many users get the same list")
    assert (of_sellers["verdict"], of_sellers["model_value"], of_sellers["control_value"]) == ("fail", 0.25, 0.5)
    assert "The lists show" not in sparkrec.compare(first, good).sentence
    sentence = sparkrec.compare(first, bad).sentence
    assert sentence.endswith("less exposure for size small (exposure_share@4 went from 50.0% to 25.0%).")


def test_a_batch_is_held_to_its_control_exactly_and_each_rule_has_one_row(spark):
    stock = spark.range(200).selectExpr("id AS item_id", "if(id < 100, 'small', 'large') AS size")
    live = batch(spark)["als"]
    short = live.selectExpr("user_id", "if(user_id < 20, slice(items, 1, 3), items) AS items")
    rules = [
        Rule("fill_rate", max_drop=0.01),
        Rule("unknown_item_share", max_drop=0.1),
        Rule("exposure_share", max_drop=0.1, item_group=("size", "small")),
    ]
    models = {"live": live, "same": live, "short": short}
    settings = {"k": 4, "metrics": "fill_rate,unknown_item_share", "control": "live"}
    rows = sparkrec.monitor(models, items=stock, gate=rules, **settings).findings.tables["gates"]
    assert len(rows) == 6
    [stopped] = [row for row in rows if row["verdict"] != "pass"]
    assert (stopped["model"], stopped["metric"], stopped["verdict"]) == ("short", "fill_rate", "fail")
    assert stopped["lift"] == pytest.approx(-20 / 1600)


def test_a_country_that_lost_its_lists_is_noticed_without_a_population(spark):
    countries = "CASE WHEN id < 40 THEN 'fr' WHEN id < 80 THEN 'de' WHEN id < 120 THEN 'it' ELSE 'uk' END AS Country"
    rule = Rule("fill_rate", max_drop=0.1, against="previous", segments=["country"])
    settings = {"k": 4, "metrics": "fill_rate", "gate": rule}
    settings["segments"] = spark.range(400).selectExpr("id AS user_id", countries)
    whole = sparkrec.monitor(batch(spark), **settings)
    part = sparkrec.monitor(
        {"als": batch(spark)["als"].where("user_id >= 115 OR user_id IN (78, 79)")}, previous=whole, **settings
    )
    rows = {row["segment_value"]: row for row in part.findings.tables["gates"]}
    codes = {value: (row["segment"], row["reason_code"]) for value, row in rows.items()}
    assert codes == {
        "fr": ("Country", "no_lists"),
        "de": ("Country", "no_lists"),
        "it": ("Country", "too_partial"),
        "uk": ("Country", "met"),
    }
    assert "only 5 users, from 40" in rows["it"]["reason"]
    assert part.verdict == "inconclusive"
    assert "none of the 40 users here has a list" in rows["fr"]["reason"]
    assert "only 2 of the 40 users here have a list" in rows["de"]["reason"]


def test_the_opening_says_which_lists_went_unchecked_and_compare_starts_from_what_moved(spark):
    due = spark.range(100, 500).toDF("user_id")
    bad, good = (sparkrec.monitor(batch(spark, each), k=4, population=due) for each in ("id % 2 = 0", "false"))
    text = " ".join(str(good).split())
    assert "a list for 300 of the 400 users (75%). Those without a list have a fill_rate of 0" in text
    assert "lists for 100 users outside the population" in text
    assert sparkrec.compare(bad, good).sentence.startswith("als: commonest_list_share@4 fell by 96%")


@pytest.fixture(scope="module")
def evaluated(spark):
    truth = spark.range(400).selectExpr("id AS user_id", "(id + 200) % 200 AS item_id")
    return lambda lists: sparkrec.evaluate(lists, truth, k=4, metrics="ndcg,fill_rate,commonest_list_share")


def test_compare_names_a_fall_back_or_a_shortfall_and_not_the_ranking(spark, evaluated):
    usual = evaluated(batch(spark))
    sentence = sparkrec.compare(usual, evaluated(batch(spark, "id % 2 = 0"))).sentence
    assert "ranking" not in sentence
    assert sentence.endswith("most popular items (commonest_list_share@4 went from 2.0% to 50.0%).")
    sentence = sparkrec.compare(usual, evaluated(batch(spark, length=3))).sentence
    assert sentence.endswith("The lists show a shortfall (fill_rate@4 went from 100.0% to 75.0%).")


def test_half_a_batch_is_noticed_without_a_population(spark):
    settings = {"k": 4, "metrics": "fill_rate", "gate": Rule("fill_rate", max_drop=0.1, against="previous")}
    whole = sparkrec.monitor(batch(spark), **settings)
    half = sparkrec.monitor({"als": batch(spark)["als"].where("user_id < 200")}, previous=whole, **settings)
    assert half.verdict == "inconclusive"
    assert "lists for only 200 users, from 400" in half.findings.tables["gates"][0]["reason"]
    assert sparkrec.compare(whole, half).sentence.endswith("fewer users with a list (200, from 400).")
