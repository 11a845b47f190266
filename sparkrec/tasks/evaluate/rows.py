"""The tables, settings and details that only an evaluation has."""

from dataclasses import dataclass
from typing import Annotated, TypedDict, cast

from sparkrec.findings.findings import Findings, typed
from sparkrec.findings.rows import SUMMARY
from sparkrec.findings.table import Table
from sparkrec.records import Record

# The groups by popularity, most popular first.
HEAD, LONG_TAIL, COLD = BANDS = ("head", "long_tail", "cold")
# What is measured of each group.
RECALL, EXPOSURE_SHARE = "recall", "exposure_share"
# The key of a run's `details` that has the name and type of each field of `item_columns`, as Spark's JSON schema.
ITEM_SCHEMA = "item_schema"
# The key of the `details` that has sentences on how the truth, as a log of what was shown, slants the figures.
LOG_CAUTIONS = "log_cautions"


class SweepRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    metric: Annotated[str, "The metric's name"]
    k: Annotated[int, "The cut-off; NULL for a metric without one", "INT"]
    value: Annotated[float, "F1, or maf1"]
    is_peak: Annotated[bool, "Whether the value is greatest here; at the last k, it is still rising"]
    hits: Annotated[float, "Hits per user in the top k"]
    added_hits: Annotated[float, "Hits per user that this slot adds"]


SWEEP = Table("sweep", "What each further slot adds, in a sweep over k", SweepRow, ("model", "metric", "k"))


class DistributionRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    metric: Annotated[str, "The metric's name"]
    k: Annotated[int | None, "The cut-off; NULL for a metric without one", "INT"]
    score_up_to: Annotated[float, "The highest score in the band"]
    score_above: Annotated[float | None, "Scores in the band are above this; NULL for the band of zeros"]
    users: Annotated[int, "Users in the band"]


DISTRIBUTIONS = Table(
    "distributions",
    "How one metric's per-user scores are spread",
    DistributionRow,
    ("model", "metric", "k", "score_up_to"),
)


class CurveRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    threshold: Annotated[float, "Pairs with at least this score count as predicted relevant"]
    is_chosen: Annotated[bool, "Whether this is the job's score_threshold"]
    true_positives: Annotated[int, "Relevant pairs at or above the threshold"]
    false_positives: Annotated[int, "Other pairs at or above it"]
    false_negatives: Annotated[int, "Relevant pairs below it"]
    true_negatives: Annotated[int, "Other pairs below it"]
    precision: Annotated[float | None, "The share of the pairs at or above it that are relevant"]
    recall: Annotated[float | None, "The true positive rate"]
    false_positive_rate: Annotated[float | None, "The share of the other pairs that are at or above it"]


CURVES = Table("curves", "The ROC and precision-recall curves, as confusion matrices", CurveRow, ("model", "threshold"))


class StoredExclude(TypedDict):
    popular: int
    items: list[str]
    seen: bool


@dataclass(frozen=True)
class StoredScoring:
    """The settings that say what was scored, as a run stores them."""

    exclude: StoredExclude
    threshold: float | None = None
    score_threshold: float | None = None
    population: str | None = None
    window: str | None = None


def is_evaluation(findings: Findings) -> bool:
    """Whether the run has scores of lists or predictions, with a truth or without.

    Its config has no key "evaluate", so one of its settings tells. A funnel and an older off-policy run have those too.
    """
    is_other_task = "off_policy" in findings.details or "funnel" in findings.config
    return "exclude" in findings.config and not is_other_task and bool(findings.rows(SUMMARY))


def scoring_of(findings: Findings) -> StoredScoring:
    return typed(StoredScoring, findings.config)


def log_cautions_of(findings: Findings) -> list[str]:
    return cast(list[str], findings.details.get(LOG_CAUTIONS, []))


def item_schema_of(findings: Findings) -> Record | None:
    return cast(Record | None, findings.details.get(ITEM_SCHEMA))
