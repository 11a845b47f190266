"""What an off-policy estimate is asked for."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from sparkrec.config import kinds
from sparkrec.config.common import TaskConfig
from sparkrec.config.judging import METRIC_NAMES, Judging
from sparkrec.config.kinds import Named
from sparkrec.config.options import Flag, Kind, Option
from sparkrec.config.source import Source, SourceLike
from sparkrec.config.values import as_switch
from sparkrec.metrics.click_logs import LOGGED, OFF_POLICY_METRICS, OffPolicyMetric
from sparkrec.metrics.kinds import Definition, Metric
from sparkrec.records import Record

_POLICIES = (
    "The policies to estimate: a source for each name, or one source. A source holds either each item's probability "
    "(per user, request or position, if it has those columns) or lists in any shape that `evaluate` takes."
)


def _policies(option: str, given: object) -> Named:
    return Named((name or source.short_name, source) for name, source in kinds.NAMED_SOURCES.parse(option, given))


class OffPolicyConfig(Judging, TaskConfig):
    """Estimate the reward that other policies would have earned, from a log with propensities.

    The log's own mean reward is the model `logged`, with which each policy is compared, and from which a rule's
    `max_drop` is measured. An estimate that the log cannot support has no interval and passes no gate, and the printed
    result says why.

    >>> log = spark.sql("SELECT * FROM VALUES (7, 1, 0.5), (8, 0, 0.5) AS t(item_id, reward, propensity)")
    >>> always_7 = spark.sql("SELECT 7 AS item_id, 1.0 AS probability")
    >>> sparkrec.off_policy(log, {"new": always_7}).value("ips", model="new")
    1.0
    """

    log: Option["SourceLike", Source] = Option(
        kinds.SOURCE,
        "A row per item shown, with its reward or cost and its propensity: the chance that the logging policy showed "
        "it there. It may have a position, a request and a user.",
        kw_only=False,
    )
    policies: Option["Mapping[str, SourceLike] | SourceLike", Named] = Option(
        replace(kinds.NAMED_SOURCES, parse=_policies),
        _POLICIES,
        kw_only=False,
        flags=[Flag("--policy", "[NAME=]SOURCE", _POLICIES, read=kinds.NAMED_SOURCES.read, is_repeated=True)],
    )
    predicted_reward: Option["SourceLike | None", Source | None] = Option(
        kinds.SOURCE,
        "A reward model's prediction for every item shown, with the same key columns as a policy. It enables the "
        "doubly_robust estimate.",
        default=None,
    )
    max_weight: Option[float | None, float | None] = Option(
        kinds.number("N", 1),
        "The largest importance weight that a row can have. A cap lowers the variance but adds bias.",
        default=None,
    )
    align_positions: Option[bool | None, bool | None] = Option(
        Kind(kinds.optional(as_switch), bool, "yes|no"),
        "Whether a policy's first position means the log's first position. It is needed when the two start at "
        "different numbers, such as 0 and 1.",
        default=None,
    )
    segments: Option["SourceLike | None", Source | None] = Option(
        kinds.SOURCE,
        "A table with a user or request column, and columns such as country to break the results down by.",
        default=None,
        is_shared=True,
    )
    segment_by: Option[str | Iterable[str] | None, tuple[str, ...]] = Option(
        kinds.NAMES,
        "The columns to break the results down by, from `segments` or the log. The default is every column of "
        "`segments`.",
        default=None,
        is_shared=True,
    )
    metrics: Option[str | Iterable[str | Metric] | None, tuple[Definition, ...]] = Option(
        METRIC_NAMES,
        "The estimators to use: ips, snips or doubly_robust. The default is all that the inputs allow.",
        default=None,
        is_shared=True,
    )

    @property
    def control(self) -> str:
        return LOGGED

    @property
    def models(self) -> list[str]:
        return [LOGGED, *(str(name) for name, _ in self.policies)]

    @property
    def estimators(self) -> list[OffPolicyMetric]:
        return [metric for metric in self.metrics if isinstance(metric, OffPolicyMetric)]

    def settle(self) -> Iterator[str]:
        possible = {metric.name: metric for metric in OFF_POLICY_METRICS if set(metric.needs) <= set(self.inputs)}
        asked = dict.fromkeys(metric.name for metric in self.metrics) or possible
        for metric in (metric for metric in OFF_POLICY_METRICS if metric.name in asked and metric.name not in possible):
            yield f"The metric {metric.name} needs the input `{metric.needs[0]}`."
        for name in (name for name in asked if name not in [metric.name for metric in OFF_POLICY_METRICS]):
            yield f"The metric {name} cannot be estimated from a log. Choose from: {', '.join(possible)}."
        self._values["metrics"] = tuple(possible[name] for name in asked if name in possible)
        self._values["max_weight"] = self.max_weight and float(self.max_weight)
        if not self.policies:
            yield "There is no policy to estimate. Give one or more, by name."
        if any(rule.max_drop is not None and not rule.needs_control for rule in self.gate):
            yield f"An off-policy rule's max_drop is measured from {LOGGED}. Leave `against` out."
        yield from self.settle_gate()
        yield from self.model_faults([LOGGED, *(name for name, _ in self.policies)])

    def as_stored(self) -> Record:
        return self.describe() | {"models": self.models, "control": LOGGED, "k": [None], "named_k": [None]}
