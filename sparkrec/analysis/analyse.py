"""From the scores to the small tables: means, comparisons and verdicts."""

from sparkrec.analysis.comparisons import Pair, comparison_rows, mean_overlaps, pair_up
from sparkrec.analysis.gate import judge
from sparkrec.analysis.rating_error import pair_up_errors, summarise_errors
from sparkrec.analysis.summary import overall_row, summarise
from sparkrec.analysis.sweep import sweep_rows
from sparkrec.inputs.keys import Keys
from sparkrec.metrics.kinds import Basis, RatioMetric
from sparkrec.prepare.rules import ScoringRules
from sparkrec.prepare.segments import Segments
from sparkrec.records import Record
from sparkrec.scoring.scores import Scores
from sparkrec.spec.cutoffs import as_stored
from sparkrec.spec.settings import Settings


def analyse(
    scores: Scores, settings: Settings, keys: Keys, segments: Segments, rules: ScoringRules
) -> dict[str, list[Record]]:
    """The rows of each small table, by its name."""
    summary = [overall_row(each.model, each.metric, each.k, each.value, each.users) for each in scores.overall]
    distributions: list[Record] = []
    pairs: list[Pair] = []
    for each in (each for each in scores.means if each.metrics):
        shares = [metric for metric in each.metrics if metric.basis is Basis.HITS and metric.bounds == (0, 1)]
        spread_of = min(shares, key=lambda metric: metric.name != "ndcg", default=None)
        rows, spread = summarise(each.rows, each.metrics, segments, spread_of)
        summary += rows
        distributions += [row for row in spread if row["k"] in map(as_stored, settings.k.named)]
        if settings.control:
            pairs += pair_up(each.rows, each.metrics, keys.unit, segments, settings.control)
    if scores.ratings is not None:
        summary += summarise_errors(scores.ratings, settings.of_kind(RatioMetric), segments)
        if settings.control:
            pairs += pair_up_errors(scores.ratings, settings.of_kind(RatioMetric), segments, settings.control)
    overlaps = {} if scores.overlaps is None else mean_overlaps(scores.overlaps, segments)
    return {
        "summary": [row | {"rules_id": rules.id_of(settings.metric(row["metric"]))} for row in summary],
        "comparisons": comparison_rows(pairs, str(settings.control), overlaps),
        "gates": judge(settings, summary, pairs),
        "sweep": sweep_rows(summary) if settings.k.is_sweep else [],
        "distributions": distributions,
        "curves": [dict(row) for row in scores.curves],
    }
