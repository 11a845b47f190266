"""Business effect, from Python."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pyspark.sql import SparkSession

from sparkrec.business.measure import run_impact
from sparkrec.inputs.read import Reader
from sparkrec.records import Record
from sparkrec.result import Result
from sparkrec.spark.cache import Cache
from sparkrec.spark.errors import reading
from sparkrec.spark.session import session_for
from sparkrec.spec.columns import Columns
from sparkrec.spec.dates import TimeLike
from sparkrec.spec.impact import Costs, ImpactPlan
from sparkrec.spec.source import SourceLike


def impact(
    events: SourceLike,
    *,
    event_names: Mapping[str, str | Sequence[str]] | None = None,
    recommended_values: Sequence[str] = (),
    control_arm: str | None = None,
    arm_shares: Mapping[str, float] | None = None,
    launch: TimeLike | None = None,
    period: str = "week",
    costs: Costs | None = None,
    timezone: str = "UTC",
    columns: Columns | None = None,
    spark: SparkSession | None = None,
) -> Result:
    """Measure clicks, sales and the break-even date from an event log. The result's `impact` has the rows.

    Args:
        events: One row per event, with a user and the event's name. Further columns give further measures.
        event_names: The log's names for impression, click, view, interest and purchase.
        recommended_values: The values of the `recommended` column that mean yes, where it names placements.
        control_arm: The arm that the others are compared with; by default one called control or A.
        arm_shares: The share of users that each arm was meant to get; by default equal ones.
        launch: Compare the time after this with as long a time before it.
        period: The step of the shares over time: day, week or month.
        costs: What the break-even date is worked out from.
        timezone: The zone of times without an offset, and of the periods.
    """
    names: Record = dict(event_names or {})
    plan = ImpactPlan(
        names, list(recommended_values), control_arm, dict(arm_shares or {}), launch, period, costs, timezone
    )
    reader = Reader(session_for(spark, events), columns)
    with Cache() as cache, reading():
        findings = run_impact(reader, events, plan, cache)
        reader.check_names()
        cache.check_unchanged()
    cache.release()
    return Result(reader.spark, replace(findings, inputs=reader.records))
