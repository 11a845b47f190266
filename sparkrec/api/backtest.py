"""Backtests, from Python."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from pyspark.sql import SparkSession

from sparkrec.api.previous import judged, previous_data
from sparkrec.api.result import Result
from sparkrec.config.columns import Columns
from sparkrec.config.dates import TimeLike, expand, parse_date, parse_duration, show_duration
from sparkrec.config.source import SourceLike, as_source
from sparkrec.config.values import as_list, as_plan
from sparkrec.data.read import Reader
from sparkrec.engine.cache import Cache
from sparkrec.engine.errors import reading
from sparkrec.engine.session import session_for
from sparkrec.findings.findings import Findings
from sparkrec.tasks.backtest.config import BacktestPlan, parse_settings
from sparkrec.tasks.backtest.models import Model
from sparkrec.tasks.backtest.steps import Backtest, run_backtest
from sparkrec.tasks.evaluate.config.sources import Sources
from sparkrec.tasks.evaluate.sampling.plan import Sampling, check_can_sample
from sparkrec.tasks.evaluate.scoring.trial import try_own_metrics


def backtest(
    events: SourceLike,
    models: Any = None,
    *,
    cuts: TimeLike | Iterable[TimeLike],
    horizon: str | timedelta,
    step: str | timedelta | None = None,
    min_history: int = 0,
    drop_cold_users: bool = False,
    drop_cold_items: bool = False,
    timezone: str = "UTC",
    grace_days: float | None = None,
    as_of: TimeLike | None = None,
    items: "SourceLike | None" = None,
    segments: "SourceLike | None" = None,
    candidates: "SourceLike | None" = None,
    sample_candidates: Mapping[str, Any] | None = None,
    population: Any = None,
    previous: Result | Sequence[Result] | None = None,
    columns: Columns | None = None,
    spark: SparkSession | None = None,
    **settings: Any,
) -> Result:
    """An evaluation at each of several cuts: train is all before the cut, and the truth the `horizon` from it.

    The segment `cut` has each fold. The overall figures are means over all pairs of user and cut, with the wider of
    the intervals over users and over folds. The arguments that are not listed here are those of `split` and `evaluate`.

    >>> log = spark.sql("SELECT 1 AS user_id, 7 AS item_id, date_add('2026-09-01', int(id)) AS timestamp FROM range(3)")
    >>> result = sparkrec.backtest(log, baselines="popular", cuts="2026-09-02..2026-09-03", horizon="1d", metrics="mrr")
    >>> result.value("mrr@10", segment=("cut", "2026-09-03"))
    1.0

    Args:
        models: By name: a function that takes train and returns lists; a source with `{cut}` in its path or row
            filter; or a dict with a source for each cut. With `baselines` alone there need be none.
        cuts: Times, or a range such as "2026-06-01..2026-09-01". They may be like "{as_of-14d}", or epoch numbers.
        horizon: How long the truth runs from each cut, such as "14d".
        step: How far apart the cuts of a range are; by default the horizon.
        grace_days: How long before the last window's end the data may stop; by default 1, or a tenth of a horizon
            that is shorter than a day.
        sample_candidates: The settings of `sample_candidates`, such as {"negatives": 100}, to draw them in each fold.
    """
    day = parse_date("as_of", as_of)
    plan = BacktestPlan(
        cuts=[expand(str(cut), day) for cut in as_list(cuts)],
        horizon=show_duration(parse_duration("horizon", horizon)),
        step=None if step is None else show_duration(parse_duration("step", step)),
        min_history=min_history,
        drop_cold_users=drop_cold_users,
        drop_cold_items=drop_cold_items,
        timezone=timezone,
        grace_days=grace_days,
    )
    parsed = [Model.parse(name, given, plan) for name, given in _named(models)]
    sources = Sources.parse(None, population, items=items, segments=segments, candidates=candidates)
    sampling = None if sample_candidates is None else as_plan(Sampling, sample_candidates)
    if sampling:
        check_can_sample([*sources.given, *(name for name, value in settings.items() if value is not None)])
    checked = parse_settings(settings, [*sources.given, *["candidates"] * bool(sampling)], [m.name for m in parsed])
    spark = session_for(spark, events)
    reader, earlier = Reader(spark, columns), previous_data(previous, checked)
    begun = Findings(config={"columns": reader.columns.chosen()})
    try_own_metrics(spark, checked)
    with Cache(reader.is_pinned) as cache, reading():
        evaluation = run_backtest(reader, Backtest(as_source(events), plan, parsed, sources, checked, sampling), cache)
        findings = replace(begun | evaluation.findings, inputs=reader.records)
        return judged(Result(spark, findings, evaluation.large_tables, cache), earlier, checked)


def _named(models: Any) -> list[tuple[str | None, Any]]:
    if isinstance(models, Mapping):
        return list(models.items())
    return [(None, each) for each in (models if isinstance(models, list | tuple) else [models]) if each is not None]
