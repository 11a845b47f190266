"""The config of `evaluate`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sparkrec.config import kinds
from sparkrec.config.kinds import Named
from sparkrec.config.options import Option
from sparkrec.config.source import Source, SourceLike
from sparkrec.records import Record
from sparkrec.tasks.evaluate.config.scoring import ScoringConfig
from sparkrec.tasks.evaluate.config.sources import Sources
from sparkrec.tasks.split.config import SplitConfig


class EvaluateConfig(ScoringConfig, shared=True):
    """Score each model's recommendations against the truth.

    Every input is a DataFrame, a table's name, a path, or a `Source`.

    >>> lists = spark.sql("SELECT 1 AS user_id, array(7, 8) AS items")
    >>> truth = spark.sql("SELECT 1 AS user_id, 8 AS item_id")
    >>> sparkrec.evaluate(lists, truth, k=2, metrics="mrr").value("mrr@2")
    0.5
    """

    recommendations: Option["Mapping[str, SourceLike] | SourceLike | None", Named] = Option(
        kinds.NAMED_SOURCES,
        "The recommendations to evaluate: a source for each model name, or one source, which may have a `model` "
        "column.",
        default=None,
        kw_only=False,
        key="recs",
    )
    truth: Option["SourceLike | None", Source | None] = Option(
        kinds.SOURCE,
        "The ground truth: the items that users really chose. Without it, a label column in the recommendations is "
        "used.",
        default=None,
        kw_only=False,
    )
    train: Option["SourceLike | None", Source | None] = Option(
        kinds.SOURCE,
        "The training events. They are used for baselines, exclusions, item popularity and the catalogue.",
        default=None,
    )
    split: Option[Record | None, SplitConfig | None] = Option(
        kinds.nested(SplitConfig),
        'The arguments of `split`, such as {"events": log, "cut": "2026-09-01"}, to make the truth and the train.',
        default=None,
    )

    @property
    def model_names(self) -> Sequence[str | None]:
        return [name for name, _ in self.recommendations]

    @property
    def inputs(self) -> list[str]:
        return [*super().inputs, *(name for name in ("truth", "train") if self.has(name) or self.has("split"))]

    @property
    def sources(self) -> Sources:
        return replace(super().sources, recs=self.recommendations, truth=self.truth, train=self.train)

    def with_context(self, given: Record) -> Record:
        split = given.get("split")
        return given | {"split": {"timezone": given.get("timezone"), **split}} if isinstance(split, Mapping) else given

    def settle(self) -> Iterator[str]:
        if self.has("split") and (self.has("truth") or self.has("train")):
            yield "A `split` makes the train and the truth, so the job cannot have those too."
        if self.has("sample_candidates") and not {"truth", "train"} <= set(self.inputs):
            yield "Sampling candidates needs a `truth` and a `train`, or a `split` to make them."
        if "truth" not in self.inputs and len(self.recommendations) != 1 and self.fits("recommendations"):
            yield (
                "There is no `truth`, and no `split` to make one. You can leave it out only when the recommendations "
                "are a single table with a label column. For several models, give the table as the truth too, or tell "
                "the models apart by a model column."
            )
        yield from super().settle()

    def as_stored(self) -> Record:
        return super().as_stored() | ({"split": self.split.describe()} if self.split else {})
