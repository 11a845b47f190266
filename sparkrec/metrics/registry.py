"""The built-in metrics, by name."""

from sparkrec.errors import ConfigError, suggest
from sparkrec.metrics.click_logs import JUDGED_METRICS, OFF_POLICY_METRICS
from sparkrec.metrics.funnel import FUNNEL_METRICS
from sparkrec.metrics.kinds import Definition
from sparkrec.metrics.lists import EXPOSURE_METRICS, EXPOSURE_SHARE, SOUNDNESS_METRICS, VARIETY_METRICS
from sparkrec.metrics.predictions import RATING_METRICS, SCORE_METRICS
from sparkrec.metrics.ranking import RANKING_METRICS, SERVED_SHARE, VALUE_METRICS

METRICS: dict[str, Definition] = {
    metric.name: metric
    for metric in (
        *RANKING_METRICS,
        *VALUE_METRICS,
        SERVED_SHARE,
        *JUDGED_METRICS,
        *EXPOSURE_METRICS,
        *VARIETY_METRICS,
        *SOUNDNESS_METRICS,
        *RATING_METRICS,
        *SCORE_METRICS,
        *OFF_POLICY_METRICS,
        *FUNNEL_METRICS,
    )
}
# What is measured of each group of items.
ITEM_GROUP_METRICS = {metric.name: metric for metric in (METRICS["recall"], EXPOSURE_SHARE)}
DEFAULT_METRICS = ("map", "ndcg", "recall", "precision", "f1", "jaccard", "mrr", "hit_rate")

# The value of k that stands for no cut-off.
ALL = "all"


def find_metric(name: str) -> Definition:
    key = name.strip().lower()
    if key not in METRICS:
        raise ConfigError(f"There is no metric {name!r}. {suggest(key, METRICS)}")
    return METRICS[key]


def at_k(metric: str, k: int | None) -> str:
    """A figure's name, such as ndcg@10, ndcg@all or rmse. A metric that is not built in is a ranking metric."""
    if k is not None:
        return f"{metric}@{k}"
    return metric if metric in METRICS and not METRICS[metric].has_cutoff else f"{metric}@{ALL}"
