"""Each user's relevant items, their gains, and the best DCG that any list could reach."""

from pyspark.sql import DataFrame

from sparkrec.inputs.truth import Truth, is_relevant_sql
from sparkrec.spark.frames import aggregate
from sparkrec.spec.settings import Settings

TRUTH_COUNTS = (
    "truth_rows",
    "truth_rows_without_id",
    "truth_rows_without_relevance",
    "truth_repeats",
    "truth_not_relevant",
    "truth_rows_excluded",
)

_ROW_COUNTS = ("count_if(is_row) AS n", "count(item) AS with_ids", "count_if(is_excluded) AS excluded")
_BEST_FIRST = "OVER (PARTITION BY user ORDER BY grade DESC NULLS LAST, item ROWS UNBOUNDED PRECEDING)"


def relevant_items(truth: Truth, settings: Settings) -> DataFrame:
    """One row per user: `relevant` and the `TRUTH_COUNTS`.

    Graded truth adds `gains` and `gains_exp`, in the order of `relevant`, and `ideal` and `ideal_exp`, the
    best DCG at each cut-off.
    """
    is_graded = truth.relevance is not None or settings.ordered_truth
    # For rating error alone, a low rating is as good a pair as a high one.
    if not is_graded or not (settings.judges_lists or settings.judges_scores):
        return _binary(truth.rows)
    return _graded(truth.rows, settings)


def _binary(rows: DataFrame) -> DataFrame:
    users = aggregate(rows, ["user"], "collect_set(item) AS relevant", *_ROW_COUNTS)
    return users.selectExpr(
        "user",
        "relevant",
        "n AS truth_rows",
        "n - with_ids - excluded AS truth_rows_without_id",
        "0L AS truth_rows_without_relevance",
        "with_ids - size(relevant) AS truth_repeats",
        "0L AS truth_not_relevant",
        "excluded AS truth_rows_excluded",
    )


def _graded(rows: DataFrame, settings: Settings) -> DataFrame:
    pairs = aggregate(
        rows,
        ["user", "item"],
        "max(if(item IS NULL, NULL, grade)) AS grade",
        *_ROW_COUNTS,
        "count_if(item IS NOT NULL AND grade IS NOT NULL) AS graded",
    )
    if settings.ordered_truth:
        worst_first = "OVER (PARTITION BY user ORDER BY grade NULLS LAST, CAST(item AS STRING))"
        counted = f"if(grade IS NULL, NULL, double(row_number() {worst_first})) AS grade"
        pairs = pairs.selectExpr("user", "item", counted, "n", "with_ids", "excluded", "graded")
    is_relevant = is_relevant_sql(settings.threshold)
    placed = pairs.selectExpr("*", f"row_number() {_BEST_FIRST} AS place", f"first_value(grade) {_BEST_FIRST} AS best")
    # NDCG is a ratio, so gains can be taken as shares of the user's best. Then no finite grade overflows.
    share_exp = "pow(2, grade - best) * expm1(-grade * ln(2)) / expm1(-best * ln(2))"
    gains = placed.selectExpr(
        "*",
        f"if({is_relevant}, if(grade > 0, grade / best, 0D), NULL) AS gain",
        f"if({is_relevant}, if(grade > 0, {share_exp}, 0D), NULL) AS gain_exp",
    )
    summed = gains.selectExpr(
        "*",
        f"sum(gain / log2(place + 1)) {_BEST_FIRST} AS dcg",
        f"sum(gain_exp / log2(place + 1)) {_BEST_FIRST} AS dcg_exp",
    )
    # A running sum never falls, so sorting restores the order that collect_list does not promise.
    in_reach = f"gain IS NOT NULL AND place <= {settings.max_k}"
    return aggregate(
        summed,
        ["user"],
        "collect_list(if(gain IS NULL, NULL, item)) AS relevant",
        "collect_list(gain) AS gains",
        "collect_list(gain_exp) AS gains_exp",
        f"sort_array(collect_list(if({in_reach}, dcg, NULL))) AS ideal",
        f"sort_array(collect_list(if({in_reach}, dcg_exp, NULL))) AS ideal_exp",
        "sum(n) AS truth_rows",
        "sum(n - with_ids - excluded) AS truth_rows_without_id",
        "sum(with_ids - graded) AS truth_rows_without_relevance",
        "sum(graded) - count(grade) AS truth_repeats",
        "count(grade) - count(gain) AS truth_not_relevant",
        "sum(excluded) AS truth_rows_excluded",
    )
