"""The arguments of `funnel`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sparkrec.config import kinds
from sparkrec.config.kinds import Named
from sparkrec.config.options import Flag, Option
from sparkrec.config.rule import Rule
from sparkrec.config.source import Source, SourceLike
from sparkrec.metrics.funnel import FUNNEL_METRICS, LOST_TO_SLOTS
from sparkrec.records import Record
from sparkrec.tasks.evaluate.config.calls import EvaluateConfig
from sparkrec.tasks.evaluate.config.values import Sources
from sparkrec.tasks.split.config import SplitConfig

_OF_AN_EVALUATION = (
    *("train", "split", "segments", "population", "previous", "accept_previous", "k", "threshold", "gains", "window"),
    *("average", "exclude", "segment_by", "gate", "trust_ids", "trust_train", "timezone", "columns", "spark"),
)
_STAGES = (
    "A source for each stage's name, from the first stage to the last. Each holds the items that the stage passes on. "
    "Only the last needs an order, and is cut at k."
)


def _stages(option: str, given: object) -> Named:
    return Named((name or source.short_name, source) for name, source in kinds.NAMED_SOURCES.parse(option, given))


class FunnelConfig(EvaluateConfig, takes=_OF_AN_EVALUATION):
    """Find which stage of a recommender loses the relevant items.

    Each stage is a `model` in the result, with the metrics kept and lost. The last also has lost_to_slots.

    >>> retrieval = spark.sql("SELECT 1 AS user_id, array(7, 8, 9) AS items")
    >>> ranker = spark.sql("SELECT 1 AS user_id, array(9, 8, 7) AS items")
    >>> truth = spark.sql("SELECT 1 AS user_id, array(5, 6, 7, 8) AS items")
    >>> sparkrec.funnel({"retrieval": retrieval, "ranker": ranker}, truth, k=2).value("lost", model="ranker")
    0.25
    """

    stages: Option["Mapping[str, SourceLike]", Named] = Option(
        replace(kinds.NAMED_SOURCES, parse=_stages),
        _STAGES,
        default=None,
        kw_only=False,
        flags=[Flag("--stage", "[NAME=]SOURCE", _STAGES, read=kinds.NAMED_SOURCES.read, is_repeated=True)],
    )
    truth: Option["SourceLike | None", Source | None] = Option(
        kinds.SOURCE,
        "The ground truth: the items that users really chose.",
        default=None,
        kw_only=False,
        is_shared=True,
    )

    basket: Option[str | None, str | None] = Option(
        SplitConfig.basket.kind,
        "A column such as order_id, whose rows a `split` keeps together.",
        default=None,
        is_shared=True,
    )

    @property
    def model_names(self) -> list[str]:
        return [str(name) for name, _ in self.stages]

    @property
    def inputs(self) -> list[str]:
        return [*super().inputs, "stages"]

    @property
    def sources(self) -> Sources:
        return replace(super().sources, recs=self.stages)

    @property
    def default_metrics(self) -> Sequence[str]:
        return [metric.name for metric in FUNNEL_METRICS]

    @property
    def follows_f1(self) -> bool:
        return False

    @property
    def item_group_metrics(self) -> tuple[()]:
        return ()

    @property
    def reads_every_item(self) -> bool:
        """The earlier stages are searched for the relevant items."""
        return True

    @property
    def reads_every_list(self) -> bool:
        return False

    def models_of(self, rule: Rule, models: Sequence[str]) -> list[str]:
        return list(models[-1:]) if rule.metric == LOST_TO_SLOTS.name else super().models_of(rule, models)

    def model_faults(self, given: Sequence[str | None]) -> Iterator[str]:
        """A rule may name any stage, although only the last is read as a model."""
        return super().model_faults(self.model_names)

    def settle(self) -> Iterator[str]:
        if len(self.stages) < 2:
            yield "A funnel needs at least two stages, such as retrieval and ranker. To score one, use `evaluate`."
        elif "truth" not in self.inputs:
            yield "A funnel needs a `truth`, or a `split` to make one."
        elif self.has("basket") and not self.has("split"):
            yield "In a funnel, `basket` is only for a `split`. Leave it out."
        elif any(rule.needs_control for rule in self.gate):
            yield "A funnel has no control, so a rule with a max_drop or a max_rise needs against='previous'."
        else:
            yield from super().settle()
            last = self.model_names[-1]
            if any(rule.metric == LOST_TO_SLOTS.name and rule.model not in (None, last) for rule in self.gate):
                yield f"Only the last stage, {last!r}, has {LOST_TO_SLOTS.name}. Leave the rule's `model` out."

    def as_stored(self) -> Record:
        return super().as_stored() | {"metrics": list(self.default_metrics), "funnel": {"stages": self.model_names}}
