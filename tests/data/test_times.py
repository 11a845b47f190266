from datetime import datetime
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

from sparkrec import ConfigError, InputError, Source
from sparkrec.api.job_file import parse_job
from sparkrec.data.read import Reader
from sparkrec.data.times import time_sql
from sparkrec.engine.errors import explaining_spark_errors
from sparkrec.tasks.backtest.config import BacktestConfig
from sparkrec.tasks.impact.config import ImpactPlan
from sparkrec.tasks.split.config import SplitPlan
from tests.support import frame

SEOUL = ZoneInfo("Asia/Seoul")
MOMENT, MIDNIGHT = datetime(2026, 9, 25, 14, 30, tzinfo=SEOUL), datetime(2026, 9, 25, tzinfo=SEOUL)


def read_times(rows, **options):
    return times_of(rows.sparkSession, Source(rows, options=options))


def times_of(spark, source):
    with explaining_spark_errors():
        given = Reader(spark, None).open("events", source)
        micros = given.frame.selectExpr(*(time_sql(given.frame, field, "Asia/Seoul") for field in given.fields))
        return [value and datetime.fromtimestamp(value / 1e6, SEOUL) for row in micros.collect() for value in row]


def texts(spark, *values):
    return frame(spark, "timestamp string", [(value,) for value in values])


@pytest.mark.portable
def test_spellings_of_one_moment(spark):
    seconds = int(MOMENT.timestamp())
    moments = [
        *["25/09/2026 14:30", "25.09.26 14:30:00", "2026-09-25 14:30:00", "2026-09-25T05:30:00Z", " 2026/9/25 2:30 PM"],
        *["2026-09-25T07:30:00.000+02:00", "Sep 25, 2026 14:30", "25-Sep-26 14:30", str(seconds), f"{seconds}000"],
        *["46290.604167", "46290,604167"],
    ]
    days = ["2026-09-25", "20260925", "25 September 2026"]
    assert read_times(texts(spark, *moments, *days, "", None)) == [MOMENT] * 12 + [MIDNIGHT] * 3 + [None] * 2


@pytest.mark.portable
def test_typed_times_do_not_depend_on_the_sessions_zone(spark):
    seconds = int(MOMENT.timestamp())
    typed = spark.sql(
        f"SELECT timestamp_seconds({seconds}) a, TIMESTAMP_NTZ '2026-09-25 14:30:00' b, {seconds} c, "
        f"{seconds}000D d, DATE '2026-09-25' e"
    )
    assert read_times(typed) == [MOMENT] * 4 + [MIDNIGHT]


def test_a_number_is_a_day_only_in_a_column_of_days(spark):
    def numbers(*values):
        return read_times(frame(spark, "timestamp double", [(value,) for value in values]))

    assert numbers(20260925, 46290 + 14.5 / 24) == [MIDNIGHT, MOMENT]
    assert [time.timestamp() for time in numbers(46290, 20260925, 60)] == [46290, 20260925, 60]


def test_a_date_and_a_time_in_one_number(spark):
    compact = ["20260925143000", "202609251430", "20260925143000000", "2026092500", "20260925"]
    assert read_times(texts(spark, *compact)) == [MOMENT] * 3 + [MIDNIGHT] * 2
    with pytest.raises(InputError, match="'0', which is not a time like the other rows'"):
        read_times(frame(spark, "timestamp long", [(0,), (20260925143000,), (20260926143000,)]))


SECONDS = int(MOMENT.timestamp())
NUMBERS = [SECONDS, SECONDS * 10**3, SECONDS * 10**6, SECONDS * 10**9, 20260925143000, 202609251430]


@pytest.mark.parametrize("number", [*NUMBERS, float(SECONDS), SECONDS * 1e9, str(SECONDS)])
def test_a_setting_that_is_a_number_becomes_the_time_that_it_would_be_in_a_log(number):
    shown, zone = "2026-09-25 14:30:00", {"timezone": "Asia/Seoul"}
    assert SplitPlan(cut=number, end=20260926, **zone) == SplitPlan(cut=shown, end="2026-09-26", **zone)
    assert SplitPlan(last=1, train_until=number, **zone).train_end_micros == SECONDS * 10**6
    assert ImpactPlan(start=0, launch=number, **zone) == ImpactPlan(start="1970-01-01 09:00:00", launch=shown, **zone)
    folds = BacktestConfig(
        "log", baselines="popular", cuts=f"{number}..{SECONDS + 86400}", horizon="1d", **zone
    ).folds()
    assert [fold.name for fold in folds] == [shown, "2026-09-26 14:30:00"]
    job = {"split": {"events": "log", "cut": str(number), **zone}, "baselines": "popular"}
    assert parse_job(job, "job").tasks[0].split.cut == shown


def test_an_epoch_keeps_its_fraction_and_its_side_of_a_change_of_the_clocks():
    repeated = datetime(2026, 10, 25, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"), fold=1).timestamp()
    for seconds in (45_000, repeated, repeated - 3600, repeated + 86400.25):
        assert SplitPlan(cut=seconds, timezone="Europe/Berlin").train_end_micros == seconds * 10**6


@pytest.mark.parametrize("number", [20260231, 20260139, 10**30, float("nan"), True])
def test_a_number_that_is_no_time_is_refused_as_a_setting(number):
    with pytest.raises(ConfigError, match="cut must be a time like"):
        SplitPlan(cut=number)


@pytest.mark.parametrize(("zone", "name"), [(None, "a.parquet"), ("UTC", "a.parquet"), (None, "a.parquet.gzip")])
def test_nanoseconds_in_parquet_keep_their_zone_or_their_lack_of_one(spark, tmp_path, zone, name):
    times = pd.Series([MIDNIGHT, MOMENT]).dt.as_unit("ns")
    times = times.dt.tz_convert(zone) if zone else times.dt.tz_localize(None)
    pd.DataFrame({"timestamp": times}).to_parquet(tmp_path / name)
    source = Source(tmp_path / name, where="timestamp > '2026-09-25 09:00'")
    assert times_of(spark, source) == [MOMENT]


@pytest.mark.portable
def test_day_or_month_first(spark):
    assert read_times(texts(spark, "01/02/2026", "09/25/2026"))[0] == datetime(2026, 1, 2, tzinfo=SEOUL)
    assert read_times(texts(spark, "01/02/2026"), day_first=True) == [datetime(2026, 2, 1, tzinfo=SEOUL)]
    with pytest.raises(InputError, match=r"'01/02/2026'.*--option day_first="):
        read_times(texts(spark, "01/02/2026"))


@pytest.mark.parametrize("values", [["yesterday"], ["2026-02-30"], ["25/09/2026", "09/25/2026"]])
def test_what_is_no_time_is_refused(spark, values):
    with pytest.raises(InputError, match=f"'{values[-1]}', which is not a time"):
        read_times(texts(spark, *values))
