"""What a monitor is asked for, and what it refuses."""

import pytest

import sparkrec
from sparkrec import ConfigError, InputError, Rule
from sparkrec.api.job_file import parse_job
from sparkrec.tasks.monitor.config import MonitorConfig
from tests.support import frame, lists

USERS = [str(user) for user in range(40)]
GOOD = {user: ["1", "2", user] for user in USERS}


def names_of(config):
    return [metric.name for metric in config.metrics]


def test_the_default_metrics_follow_from_the_inputs_and_the_rules():
    assert names_of(MonitorConfig("lists")) == ["fill_rate", "commonest_list_share", "personalization"]
    full = MonitorConfig("lists", items="stock", earlier="old", gate=Rule("provider_gini", at_most=0.9))
    assert {"unknown_item_share", "churn", "coverage", "provider_gini"} <= set(names_of(full))
    assert "fill_rate" not in names_of(MonitorConfig("lists", k="all"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metrics": "ndcg"}, "ndcg needs the truth"),
        ({"metrics": "recall_new", "train": "log"}, "recall_new needs the truth"),
        ({"metrics": sparkrec.Metric("own", per_user="hits")}, "own needs the truth"),
        ({"gate": Rule("ndcg", at_least=0.1)}, "ndcg needs the truth"),
        ({"metrics": "churn"}, "churn needs the input `earlier`"),
        ({"metrics": "unknown_item_share", "train": "log"}, "needs the input `items`"),
        ({"threshold": 4}, "no setting 'threshold'"),
        ({"population": "in_truth"}, "cannot be in_truth"),
        ({"gate": Rule("exposure_share", at_least=0.1)}, "must say which items"),
        ({"gate": Rule("recall", at_least=0.1, item_group="size:small"), "items": "stock"}, "only exposure_share"),
        ({"gate": Rule("exposure_share", at_least=0.1, item_group="size:small")}, "'size' needs the input `items`"),
        ({"gate": Rule("exposure_share@2", at_least=0.1, item_group="a:b"), "k": "1..5", "items": "s"}, "add 2 to `k`"),
    ],
)
def test_settings_that_cannot_be_meant(settings, message):
    with pytest.raises(ConfigError, match=message):
        MonitorConfig("lists", **settings)


@pytest.mark.parametrize("written", [["is_new", "true"], "is_new:true", "is_new=true", {"is_new": True}])
def test_a_job_file_switches_it_on_and_names_a_group_in_any_usual_way(written):
    rule = {"metric": "exposure_share@10", "at_least": "10%", "item_group": written}
    [config] = parse_job({"monitor": "true", "recs": "lists", "items": "stock", "gate": [rule]}, "job").tasks
    assert (config.task_name(), config.item_groups) == ("monitor", ("is_new",))
    assert config.gate == (Rule("exposure_share@10", at_least=0.1, item_group=("is_new", True)),)


def test_a_job_is_a_monitor_or_an_evaluation():
    job = {"recs": "lists", "truth": "orders"}
    assert [task.task_name() for task in parse_job(job | {"monitor": "false"}, "job").tasks] == ["evaluate"]
    with pytest.raises(ConfigError, match="`monitor` cannot have `truth`"):
        parse_job(job | {"monitor": "true"}, "job")
    with pytest.raises(ConfigError, match="monitor: This must be true or false"):
        parse_job({"recs": "lists", "monitor": "nightly"}, "job")
    with pytest.raises(ConfigError, match="no lists to check"):
        parse_job({"monitor": "true"}, "job")


def test_an_item_group_is_a_column_and_a_value():
    for wrong in ("small", ("a", "b", "c"), ("size", None)):
        with pytest.raises(ConfigError, match="a column of `items` and one of its values"):
            Rule("exposure_share", at_least=0.1, item_group=wrong)


def two_nights(spark):
    rows = [
        (user, item, n, day) for user in USERS for day in ("2026-09-01", "2026-09-02") for n, item in enumerate("ab")
    ]
    return frame(spark, "user_id string, item_id string, rank int, dt string", rows)


def ids(spark, column, values):
    return frame(spark, f"{column} string", [(value,) for value in values])


BAD_INPUT = {
    "no recommendations": lambda spark: {"recommendations": lists(spark, GOOD).limit(0)},
    "nothing says which item comes first": lambda spark: {"recommendations": two_nights(spark).drop("rank", "dt")},
    "'dt' seems to tell several lists apart": lambda spark: {"recommendations": two_nights(spark)},
    "earlier.*'dt' seems to tell several lists apart": lambda spark: {"earlier": two_nights(spark)},
    "filler": lambda spark: {"recommendations": lists(spark, {user: [user, "-1", "-1"] for user in USERS})},
    "items.*leading zeros": lambda spark: {"items": ids(spark, "item_id", [f"0{user}" for user in USERS])},
    "population.*no user in common": lambda spark: {"population": ["ann", "bob"]},
    "population has no user": lambda spark: {"population": ids(spark, "user_id", [])},
    "earlier.*no user in common": lambda spark: {"earlier": lists(spark, {"ann": ["1"]})},
    "b: .*leading zeros": lambda spark: {
        "recommendations": {"a": lists(spark, GOOD), "b": lists(spark, {f"0{u}": each for u, each in GOOD.items()})},
        "metrics": "served_share",
    },
    "no provider column": lambda spark: {"items": ids(spark, "item_id", USERS), "metrics": "provider_gini"},
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input_gets_the_questions_of_an_evaluation(spark, message):
    with pytest.raises(InputError, match=message):
        sparkrec.monitor(**{"recommendations": lists(spark, GOOD)} | BAD_INPUT[message](spark))


def test_the_verb_takes_its_inputs_columns_and_rules_as_flags(spark, cli, tmp_path):
    (tmp_path / "lists.csv").write_text("user_id,items\n" + "".join(f"{user},a b\n" for user in USERS))
    (tmp_path / "stock.csv").write_text("item_id,shop,size\na,1,small\nb,1,large\nc,2,large\n")
    status, out, _ = cli(
        *("monitor", "--recs", tmp_path / "lists.csv", "--items", tmp_path / "stock.csv", "--columns", "provider=shop"),
        *("--metrics", "provider_coverage", "--gate", "metric=exposure_share,at_least=60%,item_group=size:small"),
    )
    assert status == 3
    assert '"lists: exposure_share@10 of size small >= 0.6" fails: 0.5' in " ".join(out.split())
    assert "scores 0.5000 on provider_coverage@10" in out
