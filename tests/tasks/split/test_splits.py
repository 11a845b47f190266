import json
import random
from collections import Counter
from datetime import date

import pytest

import sparkrec
from sparkrec.engine.frames import union
from sparkrec.tasks.split.config import SplitPlan, split_rule
from tests.support import EVENTS, frame, lists, row_of

draw = random.Random(8)
USABLE = [(str(draw.randrange(40)), str(draw.randrange(90)), f"2026-01-{draw.randint(1, 20):02}") for _ in range(200)]
USABLE += [("cold", "1", "2026-01-16"), *USABLE[:20]]
ROWS = [*USABLE, (None, "1", "2026-01-01"), ("1", "1", None)]


@pytest.fixture(scope="module")
def log(spark):
    return frame(spark, f"{EVENTS}, timestamp date", ROWS)


def as_written(rows, *further):
    return rows.selectExpr("user_id", "item_id", "string(timestamp) AS timestamp", *further)


def parts(events, **plan):
    """The three parts, which must add up to the input."""
    found = sparkrec.split(events, **plan)
    names = ("train", "test", "left_out")
    rows = union(as_written(getattr(found, name), f"'{name}' AS part") for name in names).collect()
    train, test, left_out = (Counter(row[:3] for row in rows if row.part == name) for name in names)
    assert train + test + left_out == Counter(ROWS)
    assert (found.counts["train"]["rows"], found.counts["test"]["rows"]) == (train.total(), test.total())
    return train, test, found.counts


@pytest.mark.portable
def test_a_time_cut_relative_to_the_runs_date(log):
    train, test, counts = parts(as_written(log), cut="{as_of-4d}", end="{as_of}", as_of="2026-01-19")
    assert train == Counter(row for row in USABLE if row[2] < "2026-01-15")
    assert test == Counter(row for row in USABLE if "2026-01-15" <= row[2] < "2026-01-19")
    assert counts["cold_users"] == len({row[0] for row in test} - {row[0] for row in train}) > 0
    assert (counts["without_id"]["rows"], counts["without_time"]["rows"]) == (1, 1)


def test_short_histories_and_cold_users_and_items_can_be_dropped(log):
    train, test, counts = parts(log, cut="2026-01-15", min_history=3, drop_cold_users=True, drop_cold_items=True)
    history, known = Counter(row[0] for row in train.elements()), {row[1] for row in train}
    assert test == Counter(r for r in USABLE if r[2] >= "2026-01-15" and history[r[0]] >= 3 and r[1] in known)
    assert all(counts[reason]["rows"] for reason in ("short_history", "cold_user", "cold_item"))


def test_the_last_events_of_each_user(log):
    train, test, counts = parts(log, last=2)
    assert Counter(row[0] for row in test) == {u: min(n, 2) for u, n in Counter(r[0] for r in set(USABLE)).items()}
    assert not train & test
    latest = {user: sorted((r[2] for r in set(USABLE) if r[0] == user), reverse=True) for user, _, _ in USABLE}
    assert counts["ties"] == sum(len(times) > 2 and times[1] == times[2] for times in latest.values()) > 0
    assert all(early[2] <= late[2] for early in train for late in test if early[0] == late[0])


def test_a_share_follows_the_seed_and_not_the_partitioning(log):
    train, test, _ = parts(log, share=0.3)
    sizes = Counter(row[0] for row in set(ROWS) if row[0])
    assert not train & test
    assert Counter(row[0] for row in test) == +Counter({u: int(0.3 * n + 0.5) for u, n in sizes.items()})
    assert Counter(map(tuple, as_written(sparkrec.split(log.repartition(5), share=0.3).test).collect())) == test
    assert Counter(map(tuple, as_written(sparkrec.split(log, share=0.3, seed=1).test).collect())) != test


def test_unfinished_truth_and_an_empty_side_are_refused(log):
    with pytest.raises(sparkrec.InputError, match=r"after the data does.*2026-01-20.*grace_days"):
        sparkrec.split(log, cut="2026-01-15", end="2026-01-22")
    with pytest.raises(sparkrec.InputError, match="leaves test empty"):
        sparkrec.split(log, cut="2027-01-01")


def test_the_verb_writes_both_sides_and_overwrites_nothing(spark, log, cli, tmp_path):
    log.write.parquet(str(tmp_path / "log"))
    command = ("split", tmp_path / "log", "--cut", "2026-01-15", "--output", tmp_path / "out")
    status, out, _ = cli(*command)
    assert (status, "left out: no time" in out) == (0, True)
    assert spark.read.parquet(str(tmp_path / "out/test")).count() == sum(row[2] >= "2026-01-15" for row in USABLE)
    assert cli(*command)[0] == 2


def values(rows, *columns):
    return sorted(map(tuple, rows.selectExpr(*columns).collect()))


@pytest.mark.portable
def test_a_basket_stays_together_at_the_time_of_its_first_row(spark):
    # Order 2 ends after order 3 has begun, and after the cut. Both users have an order 1.
    rows = [
        *[("ann", item, f"2026-01-0{day}", order) for item, day, order in ("a11", "b11", "c22", "d92", "e53", "f63")],
        ("ann", "g", None, "3"),
        ("ann", "h", "2026-01-09", None),
        ("bob", "i", "2026-01-08", "1"),
    ]
    orders = frame(spark, f"{EVENTS}, timestamp date, order_id string", rows)

    def tested(found):
        return "".join(item for (item,) in values(found.test, "item_id"))

    last = sparkrec.split(orders, last=1, basket="order_id", columns=sparkrec.Columns(request="order_id"))
    assert (tested(last), last.counts["without_basket"]["rows"], last.counts["ties"]) == ("efgi", 1, 0)
    assert tested(sparkrec.split(orders, cut="2026-01-04", basket="Order ID")) == "efgi"
    assert tested(sparkrec.split(orders, share=0.4, basket="order_id")) in ("ab", "cd", "efg")
    with pytest.raises(sparkrec.InputError, match="no column 'invoice' for `basket`"):
        sparkrec.split(orders, last=1, basket="invoice")


def test_only_a_split_with_a_basket_has_it_among_its_rules():
    plain = {"last": 1, "timezone": "UTC", "by_time": False}
    assert split_rule(SplitPlan(last=1).describe()) == plain
    assert split_rule(SplitPlan(last=1, basket="Order_ID").describe()) == plain | {"basket": "orderid"}


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"last": 1, "drop_cold_users": "no"}, "True or False"),
        ({"last": 1, "drop_cold_items": "false"}, "True or False"),
        ({"cut": "2026-01-01", "order_by": "step"}, "can only be used with `last`"),
        ({"last": 1, "train_until": "2026-01-02", "end": "2026-01-01"}, "must come after"),
    ],
)
def test_settings_that_cannot_be_meant_are_refused(plan, message):
    with pytest.raises(sparkrec.ConfigError, match=message):
        sparkrec.split("never read", **plan)


def test_order_by_settles_ties_and_can_stand_for_the_time(spark):
    rows = [(str(user), f"item {step}", "2026-01-01", str(step)) for user in range(5) for step in (8, 9, 10)]
    steps = frame(spark, f"{EVENTS}, timestamp date, step string", rows)
    for events in (steps, steps.drop("timestamp")):
        found = sparkrec.split(events, last=1, order_by="step")
        assert (values(found.test, "item_id"), found.counts["ties"]) == ([("item 10",)] * 5, 0)
    with pytest.raises(sparkrec.InputError, match="no column 'stop' for order_by"):
        sparkrec.split(steps, last=1, order_by="stop")


@pytest.mark.portable
def test_the_columns_of_a_csv_file_get_the_types_that_lose_nothing(spark, tmp_path):
    columns = {
        "user_id": ("17850.0", "12", "int", [12, 17850]),
        "item_id": ("1.1", "2.5", "string", ["1.1", "2.5"]),
        "timestamp": ("13/01/2026 09:00", "14/01/2026 09:00", "timestamp", None),
        "price": ("2.50", "3", "double", [2.5, 3.0]),
        "long": ("9007199254740993", "-1", "bigint", [-1, 9007199254740993]),
        "huge": ("1" * 20, "1", "string", ["1", "1" * 20]),
        "zip": ("01234", "10115", "string", ["01234", "10115"]),
        "phone": ("+4930", "+4940", "string", ["+4930", "+4940"]),
        "version": ("1.1", "1.10", "string", ["1.1", "1.10"]),
        "joined": ("2020-02-29", "", "date", [date(2020, 2, 29)]),
        "no_day": ("2020-02-30", "2020-02-01", "string", ["2020-02-01", "2020-02-30"]),
    }
    first, second = (",".join(cells[i] for cells in columns.values()) for i in (0, 1))
    (tmp_path / "log.csv").write_text(f"{','.join(columns)}\n{first}\n{second}\n")
    found = sparkrec.split(tmp_path / "log.csv", cut="2026-01-14", timezone="Asia/Seoul")
    assert dict(found.train.dtypes) == dict(found.test.dtypes) == {name: each[2] for name, each in columns.items()}
    rows = found.train.union(found.test).selectExpr("*", "unix_seconds(timestamp) AS seconds").collect()
    for name, (*_, expected) in columns.items():
        assert expected is None or sorted(row[name] for row in rows if row[name] is not None) == expected
    # Nine in Seoul is midnight in UTC.
    assert rows[0].seconds == (date(2026, 1, 13) - date(1970, 1, 1)).days * 86_400


@pytest.mark.slow
def test_als_takes_the_train_of_a_csv_file(spark, tmp_path):
    from pyspark.ml.recommendation import ALS

    lines = [f"{user};{item};{item},5;2026-01-0{item} 10:00:00\n" for user in range(4) for item in range(1, 5)]
    (tmp_path / "log.csv").write_text("user_id;item_id;rating;timestamp\n" + "".join(lines))
    found = sparkrec.split(tmp_path / "log.csv", share=0.25)
    assert [kind for _, kind in found.train.dtypes] == ["int", "int", "double", "timestamp"]
    assert all(rating == item + 0.5 for item, rating in values(found.train, "item_id", "rating"))
    als = ALS(userCol="user_id", itemCol="item_id", rank=1, maxIter=1, numUserBlocks=1, numItemBlocks=1)
    assert als.fit(found.train).userFactors.count() == 4


@pytest.mark.portable
def test_an_order_with_an_array_of_items_is_one_event(spark):
    rows = [("u", 1, "AB"), ("u", 2, ""), ("u", 5, "AD"), ("v", 2, "C"), ("v", 6, "BE")]
    orders = frame(
        spark,
        "user_id string, timestamp long, items array<struct<item_id: string, price: double>>",
        [(user, time, [{"item_id": item, "price": 1} for item in items]) for user, time, items in rows],
    )
    found, ids = sparkrec.split(orders, last=1), "array_join(items.item_id, '')"
    assert (values(found.train, ids), values(found.test, ids)) == ([("AB",), ("C",)], [("AD",), ("BE",)])
    assert [found.counts[part]["items"] for part in ("train", "test", "without_id")] == [3, 4, 0]
    assert values(sparkrec.split(orders, last=1, drop_cold_items=True).test, ids) == [("A",), ("B",)]


def test_an_array_of_timed_events_is_taken_apart(spark):
    events = [{"aid": item, "ts": 1_700_000_000 + time} for item, time in (("b", 2), ("c", 3), ("a", 1))]
    sessions = frame(spark, "session int, events array<struct<aid: string, ts: long>>", [(1, events)])
    found = sparkrec.split(sessions, last=1, columns=sparkrec.Columns(user="session", item="aid", timestamp="ts"))
    assert (values(found.train, "events.aid"), values(found.test, "events.aid")) == ([(["a"],), (["b"],)], [(["c"],)])


SESSIONS = sparkrec.Columns(request="session")


@pytest.fixture(scope="module")
def sessions(spark):
    visits = [("u", "s1", 1, "ab"), ("u", "s2", 11, "cde"), ("v", "s1", 1, "ad"), ("v", "s3", 21, "b")]
    rows = [
        (user, item, session, f"2026-01-{day + i:02}", "web")
        for user, session, day, items in [*visits, ("v", None, 5, "z")]
        for i, item in enumerate(items)
    ]
    return frame(spark, f"{EVENTS}, session string, timestamp date, device string", rows)


def test_each_session_is_split_at_its_last_event(sessions):
    found = sparkrec.split(sessions, last=1, columns=SESSIONS)
    expected = [("u", "s1", "b"), ("u", "s2", "e"), ("v", "s1", "d"), ("v", "s3", "b")]
    assert values(found.test, "user_id", "session", "item_id") == expected
    counts = [found.counts[name] for name in ("requests", "requests_without_context", "users_with_later_train")]
    assert (counts, found.counts["without_request"]["rows"], "train_until" in repr(found)) == ([4, 1, 1], 1, True)


@pytest.mark.slow
def test_the_next_item_is_scored_by_session_with_users_as_the_unit(spark, sessions):
    found = sparkrec.split(sessions, last=1, columns=SESSIONS)
    served = [("u", "s1", ["b"]), ("u", "s2", ["x", "e"]), ("v", "s1", ["x"]), ("v", "s3", ["b"])]
    recs = frame(spark, "user_id string, session string, items array<string>", served)
    with sparkrec.evaluate(recs, found.test, train=found.train, metrics="mrr", columns=SESSIONS) as result:
        row = row_of(result, metric="mrr")
    assert (row["value"], row["users"], row["requests"]) == (pytest.approx((1 + 1 / 2 + 0 + 1) / 4), 2, 4)


def test_train_until_keeps_later_sessions_out_of_train(sessions):
    found = sparkrec.split(sessions, last=1, train_until="2026-01-10", columns=SESSIONS)
    items = [values(part, "item_id") for part in (found.train, found.context, found.test)]
    assert ["".join(item for (item,) in part) for part in items] == ["aabd", "cd", "be"]
    assert found.counts["users_with_later_train"] == 0


def test_a_mistyped_session_column_is_refused(sessions):
    with pytest.raises(sparkrec.InputError, match="no request column 'sesion'"):
        sparkrec.split(sessions, last=1, columns=sparkrec.Columns(request="sesion"))


@pytest.mark.slow
def test_rules_id_covers_the_split_however_its_test_arrives(spark, log, cli, tmp_path):
    recs = lists(spark, {"1": "123"})
    recs.write.parquet(str(tmp_path / "recs"))
    log.write.parquet(str(tmp_path / "log"))
    events = sparkrec.Source(log, where="item_id != '5'")

    def rules_id(truth):
        with sparkrec.evaluate(recs, truth, metrics="mrr", trust_ids=True) as result:
            return row_of(result)["rules_id"]

    flags = ("--cut", "2026-01-10", "--end", "2026-01-17", "--where", "events:item_id != '5'")
    scoring = ("--recs", tmp_path / "recs", "--metrics", "mrr", "--trust-ids", "--json")
    of_job = json.loads(cli("evaluate", "--events", tmp_path / "log", *flags, *scoring)[1])["summary"][0]["rules_id"]
    assert cli("split", tmp_path / "log", *flags, "--output", tmp_path / "out")[0] == 0
    a_day_later = sparkrec.split(events, cut="2026-01-11", end="2026-01-18").test
    assert rules_id(tmp_path / "out/test") == of_job
    assert rules_id(a_day_later.where("user_id != '2'").select("item_id", "user_id")) == of_job
    assert rules_id(sparkrec.split(events, cut="2026-01-10", end="2026-01-18").test) != of_job
