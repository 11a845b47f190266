"""The same events give the same values and figures as a Spark frame, a pandas frame, Parquet or CSV.

Each seed draws a log of events, and takes its types and its shape in turn from the tables below.
"""

import random
import uuid
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

import sparkrec
from sparkrec.data.ids import id_sql
from sparkrec.data.numbers import number_sql
from sparkrec.data.read import Reader
from sparkrec.data.times import time_sql
from tests.data.test_files import read_lists
from tests.support import frame, value_of

ZONE = "America/New_York"
# The clocks go forward within the events' days.
START, CUT = datetime(2026, 3, 4, tzinfo=ZoneInfo(ZONE)), datetime(2026, 3, 9, tzinfo=ZoneInfo(ZONE))

# The type in Spark, the type in pandas, and the value for a number or a time.
IDS = [
    ("bigint", "Int64", lambda n: 2**60 + n),
    ("string", "object", lambda n: "7".zfill(n + 1)),
    ("double", "float64", lambda n: n),
    ("string", "category", lambda n: f'"é", {n}'),
    ("decimal(20,0)", "UInt64", lambda n: 2**63 + n),
    ("string", "string", lambda n: str(uuid.UUID(int=n))),
    ("int", "Int32", lambda n: n),
]
TIMES = [
    ("timestamp_ntz", "datetime64[ns]", lambda time: time.replace(tzinfo=None)),
    ("timestamp", "datetime64[ns, Asia/Seoul]", lambda time: time.astimezone(timezone.utc)),
    ("bigint", "Int64", lambda time: int(f"{time:%Y%m%d%H}")),
    ("timestamp_ntz", "datetime64[us]", lambda time: time.replace(tzinfo=None)),
    ("double", "float64", lambda time: time.timestamp() * 1000),
    ("string", "object", lambda time: f"{time:%d.%m.%Y %H:%M}"),
    ("timestamp", "datetime64[ms, UTC]", lambda time: time.astimezone(timezone.utc)),
]
SCORES = [("double", "float64", lambda n: n / 8), ("float", "float32", lambda n: n / 8), ("int", "Int16", lambda n: n)]


@dataclass(frozen=True)
class Event:
    user: int
    item: int | None
    score: int
    time: datetime


def draw(seed):
    """Six users with five items each, and one event without an item."""
    chance = random.Random(seed)

    def time():
        return START + timedelta(days=chance.randrange(10), hours=chance.choice([0, 1, 12, 23]))

    scored = (zip(chance.sample(range(9), 5), chance.sample(range(-9, 30), 5), strict=True) for _ in range(6))
    events = [Event(user, item, score, time()) for user, pairs in enumerate(scored) for item, score in pairs]
    return [*events, Event(0, None, 99, time())]


def kinds_of(seed):
    return IDS[seed % 7], IDS[(3 * seed + 1) % 7], SCORES[seed % 3], TIMES[seed % 7]


def in_every_form(spark, file, columns):
    """`columns` gives each name its type in Spark, its type in pandas, and its values."""
    table = pd.DataFrame({name: pd.Series(values, dtype=dtype) for name, (_, dtype, values) in columns.items()})
    table.to_parquet(file.with_suffix(".parquet"))
    table.to_csv(file.with_suffix(".csv"))
    rows = zip(*(values for _, _, values in columns.values()), strict=True)
    rows = [[cell.isoformat() if isinstance(cell, datetime) else cell for cell in row] for row in rows]
    typed = frame(spark, ", ".join(f"{name} {kind}" for name, (kind, _, _) in columns.items()), rows)
    return {"spark": typed, "pandas": table, "parquet": file.with_suffix(".parquet"), "csv": file.with_suffix(".csv")}


def event_columns(events, seed):
    fields = {"user_id": "user", "item_id": "item", "score": "score", "timestamp": "time"}
    return {
        name: (kind, dtype, [None if (value := getattr(event, field)) is None else spell(value) for event in events])
        for (name, field), (kind, dtype, spell) in zip(fields.items(), kinds_of(seed), strict=True)
    }


SEEDS = [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 7))]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_values_are_the_same(spark, tmp_path, seed):
    events = draw(seed)
    user, item, score, _ = (spell for _, _, spell in kinds_of(seed))
    expected = {
        (str(user(e.user)), None if e.item is None else str(item(e.item)), score(e.score), e.time.timestamp() * 1e6)
        for e in events
    }
    for form, source in in_every_form(spark, tmp_path / "events", event_columns(events, seed)).items():
        given = Reader(spark, None).open("events", source)
        values = given.frame.selectExpr(
            id_sql(given.require("user")),
            id_sql(given.require("item")),
            number_sql(given.require("score")),
            time_sql(given.frame, given.require("timestamp"), ZONE),
        )
        assert set(map(tuple, values.collect())) == expected, form


def list_columns(ranked, seed):
    """The users' rankings as rows with a rank, as arrays or as numbered columns."""
    (user_kind, user_dtype, user), (item_kind, item_dtype, item), _, _ = kinds_of(seed)
    users, lists = list(map(user, ranked)), [list(map(item, items)) for items in ranked.values()]
    if seed % 3 == 0:
        return {
            "user_id": (user_kind, user_dtype, [each for each in users for _ in range(5)]),
            "item_id": (item_kind, item_dtype, [each for items in lists for each in items]),
            "rank": ("int", "int8", list(range(5)) * len(users)),
        }
    if seed % 3 == 1:
        return {"user_id": (user_kind, user_dtype, users), "items": (f"array<{item_kind}>", "object", lists)}
    numbered = {f"rec_{i}": (item_kind, item_dtype, [items[i] for items in lists]) for i in range(5)}
    return {"user_id": (user_kind, user_dtype, users), **numbered}


def best_first(events):
    ranked = sorted((event for event in events if event.item is not None), key=lambda event: -event.score)
    return {user: [event for event in ranked if event.user == user] for user in range(6)}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [2, 3, 4, 5, 7])
def test_the_lists_are_the_same(spark, tmp_path, seed):
    ranked = {user: [event.item for event in own] for user, own in best_first(draw(seed)).items()}
    (_, _, user), (_, _, item), _, _ = kinds_of(seed)
    expected = {str(user(each)): [str(item(one)) for one in items] for each, items in ranked.items()}
    for form, source in in_every_form(spark, tmp_path / "lists", list_columns(ranked, seed)).items():
        assert read_lists(spark, source) == expected, form


@pytest.mark.slow
def test_the_figures_are_the_same(spark, tmp_path, seed=0):
    events = draw(seed)
    by_user = best_first(events)
    first_hits = [next((i for i, e in enumerate(own, 1) if e.time >= CUT), None) for own in by_user.values()]
    reciprocals = [1 / position for position in first_hits if position]
    logs = in_every_form(spark, tmp_path / "events", event_columns(events, seed))
    ranked = {user: [event.item for event in own] for user, own in by_user.items()}
    lists = in_every_form(spark, tmp_path / "lists", list_columns(ranked, seed))
    # Each form's truth meets another form's lists, so that ids must be spelled alike across them.
    for (form, log), recs in zip(logs.items(), reversed(lists.values()), strict=True):
        test = sparkrec.split(log, cut="2026-03-09", timezone=ZONE, spark=spark).test
        truth = test.select("user_id", "item_id")
        result = sparkrec.evaluate({"model": recs}, truth, metrics="mrr", spark=spark)
        assert value_of(result, "mrr") == pytest.approx(sum(reciprocals) / len(reciprocals)), form
        result.release()
