"""Metrics of how many of a user's relevant items a list holds, and how early."""

from itertools import accumulate

from sparkrec.metrics.kinds import NOT_NEGATIVE, RELEVANT_VALUE, Basis, Extra, MeanMetric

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
    MeanMetric(
        name="precision",
        meaning="The share of the k slots that hold a relevant item.",
        formula="h / k",
        per_user="hits / k",
        divides_by_k=True,
        same_as="MLlib, trec_eval",
    ),
    MeanMetric(
        name="precision_listed",
        meaning="The share of the recommended items that are relevant; a short list is not penalised.",
        formula="h / m",
        per_user="hits / greatest(n_recommended, 1)",
        same_as="LensKit",
    ),
    MeanMetric(
        name="recall",
        meaning="The share of the user's relevant items that the top k holds.",
        formula="h / r",
        per_user="hits / n_relevant",
        same_as="MLlib, trec_eval",
    ),
    MeanMetric(
        name="recall_capped",
        meaning="Recall that counts at most k relevant items per user, so that a perfect top k scores 1.",
        formula="h / min(k, r)",
        per_user="hits / least(k, n_relevant)",
        same_as="LensKit",
    ),
    MeanMetric(
        name="f1",
        meaning="The harmonic mean of precision and recall.",
        formula="2h / (k + r)",
        per_user="2 * hits / (k + n_relevant)",
        divides_by_k=True,
        same_as="ranx, RecTools",
    ),
    MeanMetric(
        name="jaccard",
        meaning="The overlap of the top k and the relevant items, as a share of their union.",
        formula="h / (distinct items in the top k + r - h)",
        per_user="hits / (n_distinct + n_relevant - hits)",
    ),
    MeanMetric(
        name="map",
        meaning="Mean average precision, which rewards many hits near the top of the list. A perfect top k scores 1.",
        formula="S / min(k, r)",
        per_hit="hit_number / position",
        per_user="{total} / least(k, n_relevant)",
        same_as="MLlib, Kaggle, RePlay",
        column_name="ap",
    ),
    MeanMetric(
        name="map_trec",
        meaning="Mean average precision out of all relevant items, even those that k slots cannot hold.",
        formula="S / r",
        per_hit="hit_number / position",
        per_user="{total} / n_relevant",
        same_as="trec_eval, ranx, RecTools",
        column_name="ap_trec",
    ),
    MeanMetric(
        name="ndcg",
        meaning="How near the list is to the best possible one, from 0 to 1. Chosen items count more at the top.",
        formula="sum of gain / log2(i + 1) over the hit positions i, divided by that of the best min(k, r) gains",
        per_hit="gain / log2(position + 1)",
        per_user="coalesce(try_divide({total}, ideal_dcg), 0D)",
        same_as="trec_eval, MLlib",
    ),
    MeanMetric(
        name="ndcg_exp",
        meaning="NDCG that weighs high grades far above low ones.",
        formula="ndcg with the gain 2^relevance - 1",
        per_hit="gain_exp / log2(position + 1)",
        per_user="coalesce(try_divide({total}, ideal_dcg_exp), 0D)",
        extras=(Extra.EXPONENTIAL_GAINS,),
        same_as="ranx ndcg_burges",
    ),
    MeanMetric(
        name="ndcg_binary",
        meaning="NDCG that counts every relevant item alike, whatever its grade.",
        formula="ndcg with the gain 1 for every relevant item",
        per_hit="1 / log2(position + 1)",
        per_user="{total} / ideal_dcg_binary",
        same_as="MLlib RankingEvaluator, Recommenders, RePlay, RecTools",
    ),
    MeanMetric(
        name="r_precision",
        meaning="Precision in the top r positions, where r is the user's number of relevant items.",
        formula="hits in the top min(r, k) / r",
        per_hit="if(position <= n_relevant, 1D, 0D)",
        per_user="{total} / n_relevant",
        same_as="trec_eval Rprec and ranx, where k is at least r",
    ),
    MeanMetric(
        name="rbp",
        meaning="Rank-biased precision: precision for a reader who goes on to the next item four times in five.",
        formula="0.2 x sum of 0.8^(i - 1) over the hit positions i",
        per_hit="pow(0.8D, position - 1)",
        per_user="0.2D * {total}",
        same_as="ranx rbp.8, on binary truth",
    ),
    MeanMetric(
        name="mrr",
        meaning="Mean reciprocal rank: how early the first hit comes.",
        formula="1 / position of the first hit in the top k, else 0",
        per_hit="if(hit_number = 1, 1 / position, 0D)",
        per_user="{total}",
    ),
    MeanMetric(
        name="hit_rate",
        meaning="The share of users with at least one hit.",
        formula="1 if h > 0, else 0",
        per_user="if(hits > 0, 1D, 0D)",
    ),
    MeanMetric(
        name="mar",
        meaning="Mean average recall: recall averaged over every cut-off up to k. It never falls as k grows.",
        formula="mean of recall@1..k",
        # A hit at position p adds 1 / r at each of the cut-offs p..k.
        per_hit="double(position)",
        per_user="(hits * (k + 1) - {total}) / k / n_relevant",
        divides_by_k=True,
        same_as="Elliot",
    ),
    MeanMetric(
        name="maf1",
        meaning="F1 averaged over every cut-off up to k.",
        formula="mean of F1@1..k",
        # A hit at position p adds 2 / (i + r) at each cut-off i in p..k: a difference of harmonic numbers.
        per_hit=_harmonic("position + n_relevant - 1"),
        per_user=f"2 * (hits * {_harmonic('k + n_relevant')} - {{total}}) / k",
        divides_by_k=True,
    ),
)

VALUE_METRICS = (
    MeanMetric(
        name="hit_value",
        meaning="What a user's hits are worth, such as their revenue. Name that column of the truth as the `value`.",
        formula="sum of the values of the hits in the top k",
        per_hit="value",
        per_user="{total}",
        bounds=NOT_NEGATIVE,
    ),
    MeanMetric(
        name="value_recall",
        meaning="The share of all relevant items' `value`, such as their revenue, that the top k holds.",
        formula="value of all users' hits in the top k / value of all users' relevant items",
        per_hit="value",
        per_user=f"coalesce(try_divide({{total}}, {RELEVANT_VALUE}), 0D)",
        weighted_by=RELEVANT_VALUE,
    ),
)

SERVED_SHARE = MeanMetric(
    name="served_share",
    meaning="The share of the users who have a list. It has no cut-off.",
    formula="users with a list that is not empty / users",
    basis=Basis.SERVICE,
    per_user="if(n_recommended > 0, 1D, 0D)",
    symptom="too few users have a list",
)
