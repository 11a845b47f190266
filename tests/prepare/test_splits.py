import random
from collections import Counter

import pytest

import sparkrec
from tests.support import EVENTS, frame

draw = random.Random(8)
USABLE = [(str(draw.randrange(40)), str(draw.randrange(90)), f"2026-01-{draw.randint(1, 20):02}") for _ in range(200)]
USABLE += [("cold", "1", "2026-01-16"), *USABLE[:20]]
ROWS = [*USABLE, (None, "1", "2026-01-01"), ("1", "1", None)]


@pytest.fixture(scope="module")
def log(spark):
    return frame(spark, f"{EVENTS}, timestamp string", ROWS)


def parts(events, **plan):
    """The three parts, which must add up to the input."""
    found = sparkrec.split(events, **plan)
    train, test, left_out = (
        Counter(tuple(r)[:3] for r in part.collect()) for part in (found.train, found.test, found.left_out)
    )
    assert train + test + left_out == Counter(ROWS)
    assert (found.counts["train"]["rows"], found.counts["test"]["rows"]) == (train.total(), test.total())
    return train, test, found.counts


@pytest.mark.portable
def test_a_time_cut_relative_to_the_runs_date(log):
    train, test, counts = parts(log, cut="{as_of-4d}", end="{as_of}", as_of="2026-01-19")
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
    train, test, _ = parts(log, last=2)
    assert Counter(row[0] for row in test.elements()) == {
        u: min(n, 2) for u, n in Counter(r[0] for r in USABLE).items()
    }
    assert all(early[2] <= late[2] for early in train for late in test if early[0] == late[0])


def test_a_share_follows_the_seed_and_not_the_partitioning(log):
    _, test, _ = parts(log, share=0.3)
    sizes = Counter(row[0] for row in ROWS if row[0])
    assert Counter(row[0] for row in test.elements()) == +Counter({u: int(0.3 * n + 0.5) for u, n in sizes.items()})
    assert Counter(map(tuple, sparkrec.split(log.repartition(5), share=0.3).test.collect())) == test
    assert Counter(map(tuple, sparkrec.split(log, share=0.3, seed=1).test.collect())) != test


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
