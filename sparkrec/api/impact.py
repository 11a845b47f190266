"""Business effect, from Python."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pyspark.sql import SparkSession

from sparkrec.api.result import Result
from sparkrec.config.columns import Columns
from sparkrec.config.dates import TimeLike
from sparkrec.config.source import SourceLike
from sparkrec.config.values import as_list
from sparkrec.data.read import Reader
from sparkrec.engine.cache import Cache
from sparkrec.engine.errors import reading
from sparkrec.engine.session import session_for
from sparkrec.tasks.impact.config import Costs, ImpactPlan
from sparkrec.tasks.impact.steps import run_impact


def impact(
    events: SourceLike,
    *,
    event_names: Mapping[str, str | Sequence[str]] | None = None,
    recommended_values: str | Sequence[str] = (),
    control_arm: str | None = None,
    arm_shares: Mapping[str, float] | None = None,
    launch: TimeLike | None = None,
    start: TimeLike | None = None,
    end: TimeLike | None = None,
    period: str = "week",
    costs: Costs | None = None,
    timezone: str = "UTC",
    columns: Columns | None = None,
    spark: SparkSession | None = None,
) -> Result:
    """Measure clicks, sales and the break-even date from an event log. The result's `impact` has the rows.

    Args:
        events: One row per event, with a user and the event's name. Further columns give further measures.
        event_names: The log's names for impression, click, view, interest, purchase and return.
        recommended_values: The values of the `recommended` column that mean yes, where it names placements.
        control_arm: The arm that the others are compared with; by default the one called control, or else A.
        arm_shares: The share of users that each arm was meant to get; by default equal ones.
        launch: Compare the time after this with as long a time before it. Any time may be an epoch number.
        start: Only events from this time on count. By default the period is read from the log.
        end: Only events before this time count.
        period: The step of the shares over time: day, week or month.
        costs: What the break-even date is worked out from.
        timezone: The zone of times without an offset, and of the periods.

    >>> log = spark.sql("VALUES (1, 'impression'), (1, 'click'), (2, 'impression')").toDF("user_id", "event")
    >>> sparkrec.impact(log).impact.select("measure", "value").first()
    Row(measure='click_through_rate', value=0.5)
    """
    plan = ImpactPlan(
        event_names={kind: as_list(names) for kind, names in (event_names or {}).items()},
        recommended_values=as_list(recommended_values),
        control_arm=control_arm,
        arm_shares=dict(arm_shares or {}),
        launch=launch,
        start=start,
        end=end,
        period=period,
        costs=costs,
        timezone=timezone,
    )
    reader = Reader(session_for(spark, events), columns)
    with Cache(reader.is_pinned) as cache, reading():
        findings = run_impact(reader, events, plan, cache)
        reader.check_names()
        cache.check_unchanged()
    cache.release()
    return Result(reader.spark, replace(findings, inputs=reader.records))
