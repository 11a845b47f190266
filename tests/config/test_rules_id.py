"""What changes `rules_id`, and what does not."""

import hashlib

import pytest

import sparkrec
from sparkrec.api.job_file import parse_job
from sparkrec.config.dates import path_without_dates, without_dates
from sparkrec.config.identity import source_rule
from sparkrec.tasks.split.config import split_rule
from tests.support import frame, lists, row_of


@pytest.mark.parametrize(
    ("tonight", "tomorrow"),
    [
        ("day = '2026-09-30' AND kind = 'buy'", "day  = '2026-10-01' AND kind = 'buy'"),
        ("at >= TIMESTAMP '2026-09-30 02:00:00'", "at >= TIMESTAMP '2026-10-01 02:15:07'"),
        ("dt BETWEEN 20260923 AND 20260930", "dt BETWEEN 20260924 AND 20261001"),
        ("at > 1790000000000 AND at < 1790086400000", "at > 1790086400000 AND at < 1790172800000"),
        ("year = 2026 AND month = 9 AND day = 30", "year = 2026 AND month = 10 AND day = 1"),
        ("yyyy = '2026' AND mm = '12' AND dd = '31'", "yyyy = '2027' AND mm = '01' AND dd = '01'"),
        ("p_day = 30 AND p_month = 9 AND p_year = 2026", "p_day = 1 AND p_month = 10 AND p_year = 2026"),
        ("year(at) = 2026 AND month(at) = 9 AND day(at) = 30", "year(at) = 2026 AND month(at) = 10 AND day(at) = 1"),
        ("dt = '2026-09-30' AND hour = 23", "dt = '2026-10-01' AND hour = 0"),
        ("dt = make_date(2026, 9, 30)", "dt = make_date(2026, 10, 1)"),
        ("dt = '30-Sep-26' OR dt = 'Sep 30, 2026'", "dt = '01-Oct-26' OR dt = 'Oct 1, 2026'"),
        ("dt IN ('01/09/2026', '02/09/2026')", "dt IN ('12/09/2026', '13/09/2026')"),
        ("week >= 100 AND week < 102", "week >= 101 AND week < 103"),
        ("joined > '2020-01-01' AND dt = '2026-09-30'", "joined > '2020-01-01' AND dt = '2026-10-01'"),
        # The second of these days has 23 hours.
        ("at >= 1774652400 AND at < 1774738800", "at >= 1774738800 AND at < 1774821600"),
    ],
)
def test_dates_that_move_are_no_change(tonight, tomorrow):
    assert without_dates(tonight) == without_dates(tomorrow)


@pytest.mark.parametrize(
    "path", ["/cohorts/{}/{}/{}/users.csv", "prod.active_{}{}{}", "/v20200101/yyyy={}/mm={}/dd={}", "/y={}/m={}/d={}/a"]
)
def test_dates_in_a_path_are_no_change(path):
    assert path_without_dates(path.format(2026, "09", "30")) == path_without_dates(path.format(2026, "10", "01"))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("price > 2000", "price > 2010"),
        ("shop = 10203040", "shop = 10203041"),
        ("stars >= 3.5", "stars >= 4.5"),
        ("mm = 35", "mm = 50"),
        ("year >= 1990", "year >= 2020"),
        ("hour < 6", "hour < 23"),
        ("dt = '2026-09-01' AND hour BETWEEN 0 AND 5", "dt = '2026-09-01' AND hour BETWEEN 6 AND 11"),
        ("dt >= '2026-09-01' AND dt < '2026-09-02'", "dt >= '2026-09-01' AND dt < '2026-09-29'"),
        ("dt BETWEEN DATE '2026-09-01' AND DATE '2026-09-02'", "dt BETWEEN DATE '2026-09-01' AND DATE '2026-09-29'"),
        (
            "'2026-09-01 00:00' <= at AND at < '2026-09-01 06:00'",
            "'2026-09-01 00:00' <= at AND at < '2026-09-01 12:00'",
        ),
        ("at > 1790000000 AND at < 1790086400", "at > 1790000000 AND at < 1792419200"),
        ("week >= 100 AND week < 101", "week >= 100 AND week < 104"),
    ],
)
def test_other_numbers_and_other_lengths_of_time_are_a_change(one, other):
    assert without_dates(one) != without_dates(other)


def test_a_job_counts_by_its_template():
    def rule(as_of, where):
        document = {"as_of": as_of, "recs": "r.csv", "truth": {"data": "/{as_of:%j}", "where": where}}
        return source_rule(parse_job(document, "job").tasks[0].truth.describe())

    where = "dt >= '{as_of-7d}' AND tag = '{as_of:%a%d}' AND joined > '2020-01-01'"
    first = rule("2026-09-01", where)
    assert first == rule("2027-01-01", where) == rule("2026-09-01", where.replace("-7d", " - 1w"))
    assert first != rule("2026-09-01", where.replace("-7d", "-28d"))
    assert first != rule("2026-09-01", where.replace("2020", "2021"))


def test_a_split_counts_by_its_window_and_not_its_dates():
    def rule(cut, end):
        return split_rule({"cut": cut, "end": end, "last": None, "timezone": "Europe/Berlin"})

    assert rule("2026-03-01", "2026-03-08") == rule("2026-03-25", "2026-04-01") != rule("2026-03-01", "2026-03-15")


@pytest.mark.slow
def test_the_population_and_the_truths_filter_are_part_of_it(spark):
    truth = frame(spark, "user_id string, item_id string, kind string", [("u", "a", "buy"), ("v", "b", "view")])

    def rules_id(truth, **settings):
        with sparkrec.evaluate(lists(spark, {"u": "ax", "v": "ax"}), truth, metrics="mrr", **settings) as result:
            return row_of(result)["rules_id"]

    found = [rules_id(truth, population=users) for users in (None, ["u"], ["v"])]
    assert len({*found, rules_id(sparkrec.Source(truth, where="kind = 'buy'"))}) == 4
    # A job without any rule has the hash that it had in format 1.
    assert found[0] == hashlib.sha256(b"{}").hexdigest()[:12]


def test_a_split_without_an_end_counts_by_how_long_before_the_run_it_is_cut():
    def rule(as_of, cut):
        job = parse_job({"as_of": as_of, "recs": "r.csv", "split": {"events": "e.csv", "cut": cut}}, "job")
        return split_rule(job.tasks[0].split.describe())

    assert rule("2026-09-01", "{as_of-7d}") == rule("2026-09-02", "{as_of-1w}") != rule("2026-09-02", "{as_of-28d}")
