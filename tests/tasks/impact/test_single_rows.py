"""No single row decides a test, and neither does the order of the rows or the way in which it is run."""

import json

import numpy as np
import pandas as pd
import pytest

import sparkrec
from sparkrec import Rule
from tests.tasks.impact.arms import arm_row

START, USERS = pd.Timestamp("2026-06-01"), 600


def week(draw, lift):
    """When users enter, and what they buy from then until the week ends."""
    users = pd.DataFrame({"user_id": range(USERS), "arm": np.resize(["control", "new"], USERS)})
    users["timestamp"] = START + pd.to_timedelta(draw.uniform(0, 7 * 86400, USERS).round(), "s")
    orders = users.loc[users.index.repeat(draw.poisson(2, USERS))].reset_index(drop=True)
    orders["timestamp"] += ((START + pd.Timedelta("7D") - orders.timestamp) * draw.random(len(orders)) ** 4).dt.floor(
        "s"
    )
    orders["revenue"] = draw.uniform(20, 40, len(orders)) * np.where(orders.arm == "new", 1 + lift, 1)
    return users, orders.assign(order_id=orders.index)


def arm_on_every_event(users, orders):
    return {"events": pd.concat([users.assign(event="impression"), orders.assign(event="purchase")])}, {}


def mailing(users, orders):
    sent, bought = users.assign(event="impression", timestamp=START), orders.assign(event="purchase", arm=None)
    return {"events": pd.concat([sent, bought])}, {"start": "2026-06-01", "end": "2026-06-08"}


def dated_orders(users, orders):
    return {
        "events": orders.drop(columns="arm").assign(timestamp=orders.timestamp.dt.floor("D")),
        "assignments": users,
    }, {}


def assignments_without_times(users, orders):
    return {"events": orders.drop(columns="arm"), "assignments": users.drop(columns="timestamp")}, {}


def repeated(draw, rows):
    return pd.concat([rows, rows.sample(1, random_state=draw)])


def stray(draw, rows):
    """A row at any time of a day near the test or far from it, perhaps in another arm or a misspelt one."""
    row = rows.sample(1, random_state=draw).copy()
    if "timestamp" in row:
        row["timestamp"] = START + pd.Timedelta(
            days=draw.choice([-400, -1, 3, 7, 9, 400]), seconds=draw.integers(86400)
        )
    if "arm" in row:
        row["arm"] = draw.choice(["control", "new", "nwe"])
    return pd.concat([rows, row])


def shuffled(draw, rows):
    return rows.sample(frac=1, random_state=draw)


def outcome(row, verdict):
    return str(row["first_day"]), str(row["last_day"]), row["finding"], verdict


def written(folder, tables):
    folder.mkdir()
    for name, rows in tables.items():
        rows.to_parquet(folder / f"{name}.parquet", index=False, coerce_timestamps="us")
    return {name: str(folder / f"{name}.parquet") for name in tables}


SHAPES = [arm_on_every_event, mailing, dated_orders, assignments_without_times]


@pytest.mark.parametrize(
    ("shape", "seed"),
    [(mailing, 0), *(pytest.param(shape, seed, marks=pytest.mark.slow) for seed, shape in enumerate(SHAPES))],
)
def test_one_row_or_their_order_changes_neither_the_period_nor_the_verdict(spark, cli, tmp_path, shape, seed):
    draw, is_gain = np.random.default_rng([seed, SHAPES.index(shape)]), seed % 2
    tables, settings = shape(*week(draw, 0.6 if is_gain else -0.4))
    expected = ("2026-06-01", "2026-06-07", *(("higher", "pass") if is_gain else ("lower", "fail")))
    for change in (repeated, stray, shuffled):
        paths = written(tmp_path / change.__name__, {name: change(draw, rows) for name, rows in tables.items()})
        result = sparkrec.impact(**paths, **settings, gate=Rule("revenue_per_user", max_drop=0.01), spark=spark)
        assert outcome(arm_row(result), result.verdict) == expected, change.__name__

    job = {"impact": paths | settings | {"gate": [{"metric": "revenue_per_user", "max_drop": 0.01}]}}
    (tmp_path / "job.yaml").write_text(json.dumps(job))
    found = json.loads(cli("run", tmp_path / "job.yaml", "--json")[1])
    [row] = [row for row in found["impact"] if (row["comparison"], row["measure"]) == ("arms", "revenue_per_user")]
    assert outcome(row, found["verdict"]) == expected
    assert row["lift_ci_low"] == pytest.approx(arm_row(result)["lift_ci_low"])
