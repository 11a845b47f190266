"""Each list's relevant items, their gains, and the best DCG that any list could reach."""

from pyspark.sql import DataFrame

from sparkrec.engine.frames import aggregate
from sparkrec.metrics.kinds import Extra
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.reading.truth import Truth, is_relevant_sql

TRUTH_COUNTS = (
    "truth_rows",
    "truth_rows_without_id",
    "truth_rows_without_relevance",
    "truth_repeats",
    "truth_not_relevant",
    "truth_rows_excluded",
)

_ROW_COUNTS = ("count_if(is_row) AS n", "count(item) AS with_ids", "count_if(is_excluded) AS excluded")


def is_graded(truth: Truth, settings: Settings) -> bool:
    # For rating error alone, a low rating is as good a pair as a high one.
    return (truth.relevance is not None or settings.ordered_truth) and (settings.reads_lists or settings.reads_scores)


def relevant_items(truth: Truth, settings: Settings, unit: list[str]) -> DataFrame:
    """One row per unit: `relevant` and the `TRUTH_COUNTS`.

    Graded truth adds `gains` and `gains_exp`, in the order of `relevant`, and `ideal` and `ideal_exp`, the
    best DCG at each cut-off, up to the first that takes in every relevant item. The exponential ones are
    empty unless a metric asks for them.
    """
    return _graded(truth.rows, settings, unit) if is_graded(truth, settings) else _binary(truth.rows, unit)


def _binary(rows: DataFrame, unit: list[str]) -> DataFrame:
    users = aggregate(rows, unit, "collect_set(item) AS relevant", *_ROW_COUNTS)
    return users.selectExpr(
        *unit,
        "relevant",
        "n AS truth_rows",
        "n - with_ids - excluded AS truth_rows_without_id",
        "0L AS truth_rows_without_relevance",
        "with_ids - size(relevant) AS truth_repeats",
        "0L AS truth_not_relevant",
        "excluded AS truth_rows_excluded",
    )


def _graded(rows: DataFrame, settings: Settings, unit: list[str]) -> DataFrame:
    by_unit = f"PARTITION BY {', '.join(unit)}"
    in_order = f"{by_unit} ORDER BY grade DESC NULLS LAST, item"
    best_first = f"OVER ({in_order} ROWS UNBOUNDED PRECEDING)"
    pairs = aggregate(
        rows,
        [*unit, "item"],
        "max(if(item IS NULL, NULL, grade)) AS grade",
        *_ROW_COUNTS,
        "count_if(item IS NOT NULL AND grade IS NOT NULL) AS graded",
    )
    if settings.ordered_truth:
        worst_first = f"OVER ({by_unit} ORDER BY grade NULLS LAST, CAST(item AS STRING))"
        counted = f"if(grade IS NULL, NULL, double(row_number() {worst_first})) AS grade"
        pairs = pairs.selectExpr(*unit, "item", counted, "n", "with_ids", "excluded", "graded")
    is_relevant = is_relevant_sql(settings.threshold)
    placed = pairs.selectExpr("*", f"row_number() {best_first} AS place", f"first_value(grade) {best_first} AS best")
    # NDCG is a ratio, so gains can be taken as shares of the user's best. Then no finite grade overflows.
    share_exp = "pow(2, grade - best) * expm1(-grade * ln(2)) / expm1(-best * ln(2))"
    gains = placed.selectExpr(
        "*",
        f"if({is_relevant}, if(grade > 0, grade / best, 0D), NULL) AS gain",
        f"if({is_relevant} AND {settings.wants(Extra.EXPONENTIAL_GAINS)}, if(grade > 0, {share_exp}, 0D), NULL) "
        "AS gain_exp",
    )
    summed = gains.selectExpr(
        "*",
        f"sum(gain / log2(place + 1)) {best_first} AS dcg",
        f"sum(gain_exp / log2(place + 1)) {best_first} AS dcg_exp",
        f"count(gain) OVER ({in_order} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) AS last_place",
    )
    # A running sum never falls, so sorting restores the order that collect_list does not promise.
    is_kept = f"gain IS NOT NULL AND (place = last_place OR place IN ({', '.join(map(str, settings.k.all))}))"
    return aggregate(
        summed,
        unit,
        "collect_list(if(gain IS NULL, NULL, item)) AS relevant",
        "collect_list(gain) AS gains",
        "collect_list(gain_exp) AS gains_exp",
        f"sort_array(collect_list(if({is_kept}, dcg, NULL))) AS ideal",
        f"sort_array(collect_list(if({is_kept}, dcg_exp, NULL))) AS ideal_exp",
        "sum(n) AS truth_rows",
        "sum(n - with_ids - excluded) AS truth_rows_without_id",
        "sum(with_ids - graded) AS truth_rows_without_relevance",
        "sum(graded) - count(grade) AS truth_repeats",
        "count(grade) - count(gain) AS truth_not_relevant",
        "sum(excluded) AS truth_rows_excluded",
    )
