"""Metrics of how many of a user's relevant items a list holds, and how early."""

from itertools import accumulate

from sparkrec.metrics.metric import Metric

SYMBOLS = (
    "r is the number of relevant items, m is min(k, list length), h is the number of hits in the top k, "
    "and S is the sum of precision@i over the hit positions i <= k."
)

_EULER_GAMMA = 0.5772156649015329
_SMALL_HARMONICS = list(accumulate((1 / i for i in range(1, 65)), initial=0.0))


def _harmonic(n: str) -> str:
    """1 + 1/2 + ... + 1/n. From 65 up, the series is as exact as a double."""
    series = f"ln({n}) + {_EULER_GAMMA}D + 1 / (2D * ({n})) - 1 / (12 * pow({n}, 2)) + 1 / (120 * pow({n}, 4))"
    return f"if({n} <= 64, from_json('{_SMALL_HARMONICS}', 'array<double>')[{n}], {series})"


RANKING_METRICS = (
    Metric(
        "precision",
        "The share of the k slots that hold a relevant item.",
        "h / k",
        per_user="hits / k",
        same_as="MLlib, trec_eval",
    ),
    Metric(
        "precision_listed",
        "The share of the recommended items that are relevant; a short list is not penalised.",
        "h / m",
        per_user="hits / greatest(n_recommended, 1)",
        same_as="LensKit",
    ),
    Metric(
        "recall",
        "The share of the user's relevant items that the top k holds.",
        "h / r",
        per_user="hits / n_relevant",
        same_as="MLlib, trec_eval",
    ),
    Metric(
        "recall_capped",
        "Recall out of as many relevant items as k slots can hold.",
        "h / min(k, r)",
        per_user="hits / least(k, n_relevant)",
        same_as="LensKit",
    ),
    Metric(
        "f1",
        "The harmonic mean of precision and recall.",
        "2h / (k + r)",
        per_user="2 * hits / (k + n_relevant)",
        same_as="ranx, RecTools",
    ),
    Metric(
        "jaccard",
        "The overlap of the top k and the relevant items, as a share of their union.",
        "h / (distinct items in the top k + r - h)",
        per_user="hits / (n_distinct + n_relevant - hits)",
    ),
    Metric(
        "map",
        "Mean average precision: rewards many hits, early. A perfect top k scores 1.",
        "S / min(k, r)",
        per_hit="hit_number / position",
        per_user="{total} / least(k, n_relevant)",
        same_as="MLlib, Kaggle, RePlay",
        column_name="ap",
    ),
    Metric(
        "map_trec",
        "Mean average precision out of all relevant items, even those that k slots cannot hold.",
        "S / r",
        per_hit="hit_number / position",
        per_user="{total} / n_relevant",
        same_as="trec_eval, ranx, RecTools",
        column_name="ap_trec",
    ),
    Metric(
        "ndcg",
        "How close the list comes to the best possible order; later hits count for less.",
        "sum of gain / log2(i + 1) over the hit positions i, divided by that of the best min(k, r) gains",
        per_hit="gain / log2(position + 1)",
        per_user="coalesce(try_divide({total}, ideal_dcg), 0D)",
        same_as="trec_eval, MLlib",
    ),
    Metric(
        "ndcg_exp",
        "NDCG that weighs high grades far above low ones.",
        "ndcg with the gain 2^relevance - 1",
        per_hit="gain_exp / log2(position + 1)",
        per_user="coalesce(try_divide({total}, ideal_dcg_exp), 0D)",
        same_as="ranx ndcg_burges",
    ),
    Metric(
        "mrr",
        "Mean reciprocal rank: how early the first hit comes.",
        "1 / position of the first hit in the top k, else 0",
        per_hit="if(hit_number = 1, 1 / position, 0D)",
        per_user="{total}",
    ),
    Metric(
        "hit_rate", "The share of users with at least one hit.", "1 if h > 0, else 0", per_user="if(hits > 0, 1D, 0D)"
    ),
    Metric(
        "mar",
        "Mean average recall: recall averaged over every cut-off up to k. It never falls as k grows.",
        "mean of recall@1..k",
        # A hit at position p adds 1 / r at each of the cut-offs p..k.
        per_hit="double(position)",
        per_user="(hits * (k + 1) - {total}) / k / n_relevant",
        same_as="Elliot",
    ),
    Metric(
        "maf1",
        "F1 averaged over every cut-off up to k.",
        "mean of F1@1..k",
        # A hit at position p adds 2 / (i + r) at each cut-off i in p..k: a difference of harmonic numbers.
        per_hit=_harmonic("position + n_relevant - 1"),
        per_user=f"2 * (hits * {_harmonic('k + n_relevant')} - {{total}}) / k",
    ),
)
