"""Off-policy estimates, from Python."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from pyspark.sql import SparkSession

from sparkrec.api.result import Result
from sparkrec.config.columns import Columns
from sparkrec.config.source import SourceLike, as_source, is_score_dict
from sparkrec.data.read import Reader
from sparkrec.engine.cache import Cache
from sparkrec.engine.errors import reading
from sparkrec.engine.session import session_for
from sparkrec.findings.findings import Findings
from sparkrec.tasks.off_policy.config import OffPolicyPlan
from sparkrec.tasks.off_policy.steps import run_off_policy


def off_policy(
    log: SourceLike,
    policies: "Mapping[str, SourceLike] | SourceLike",
    *,
    predicted_reward: "SourceLike | None" = None,
    max_weight: float | None = None,
    align_positions: bool | None = None,
    segments: "SourceLike | None" = None,
    columns: Columns | None = None,
    spark: SparkSession | None = None,
    **settings: Any,
) -> Result:
    """Estimate the reward that other policies would have earned, from a log with propensities.

    The log's own mean reward is the model `logged`, with which each policy is compared. An estimate that the log
    cannot support has no interval and passes no gate, and the printed result says why.

    >>> log = spark.sql("SELECT * FROM VALUES (7, 1, 0.5), (8, 0, 0.5) AS t(item_id, reward, propensity)")
    >>> always_7 = spark.sql("SELECT 7 AS item_id, 1.0 AS probability")
    >>> sparkrec.off_policy(log, {"new": always_7}).value("ips", model="new")
    1.0

    Args:
        log: A row per item shown, with its reward and its propensity: the chance that the logging policy showed it
            there. It may have a position, a request and a user. A `cost` may stand for the reward, with the other sign.
        policies: Sources by name, or one source. Each is a probability per item, for whichever of user, request and
            position it names; or lists, in any shape that `evaluate` takes.
        predicted_reward: A reward model's prediction for every item shown, keyed like a policy. It adds doubly_robust.
        max_weight: A cap on each row's weight, which trades noise for bias.
        align_positions: For a policy or predictions whose positions start elsewhere than the log's. True moves their
            first position to the log's first, and False takes the same number for the same slot.
        segments: A user or request column, and one column per way to slice.
        settings: `metrics`, `segment_by`, `gate` and `trust_ids`, as in `evaluate`. `segment_by` may name columns of
            the log, and a rule's `max_drop` is measured from `logged`.
    """
    if isinstance(policies, Mapping) and not is_score_dict(policies):
        named = {name: as_source(source) for name, source in cast("Mapping[str, SourceLike]", policies).items()}
    else:
        only = as_source(policies)  # type: ignore[arg-type]
        named = {only.short_name: only}
    predictions, slices = (None if source is None else as_source(source) for source in (predicted_reward, segments))
    plan = OffPolicyPlan.parse(as_source(log), named, predictions, slices, max_weight, settings, align_positions)
    reader = Reader(session_for(spark, *(source for _, source in plan.sources)), columns)
    begun = Findings(config={"columns": reader.columns.chosen()})
    with Cache(reader.is_pinned) as cache, reading():
        findings = run_off_policy(reader, plan, cache)
        cache.check_unchanged()
    cache.release()
    return Result(reader.spark, replace(begun | findings, inputs=reader.records))
