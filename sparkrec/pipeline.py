"""An evaluation from end to end: read, find the hits, check, score, summarise, compare, judge."""

import logging
from functools import reduce

from pyspark.sql import DataFrame

from sparkrec.analysis.comparisons import comparison_rows
from sparkrec.analysis.gate import judge
from sparkrec.analysis.sweep import sweep_rows
from sparkrec.checks.vetting import vet
from sparkrec.findings.findings import Findings
from sparkrec.inputs.read import Reader
from sparkrec.metrics.metric import Family
from sparkrec.prepare.prepare import Prepared
from sparkrec.records import Record
from sparkrec.scoring.lists import hits_of, judge_lists
from sparkrec.scoring.outcome import Outcome
from sparkrec.scoring.pairs import judge_scores, pairs_of
from sparkrec.spark.cache import Cache
from sparkrec.spec.columns import fold_name
from sparkrec.spec.settings import Settings, rules_id
from sparkrec.spec.sources import Sources

log = logging.getLogger(__name__)


def run_evaluation(
    reader: Reader, sources: Sources, settings: Settings, cache: Cache, findings: Findings
) -> DataFrame | None:
    """Adds to `findings`, and returns the per-user scores."""
    inputs = Prepared(reader, sources, settings, cache)
    wants_pairs = settings.judges_scores or settings.of_family(Family.RATING)
    pairs = pairs_of(inputs) if wants_pairs else None
    reader.check_names()
    log.info("Finding the hits")
    hits = cache.keep(hits_of(inputs))
    outcome = Outcome(vet(hits, inputs))
    log.info("Scoring")
    if settings.judges_lists:
        judge_lists(hits, inputs, outcome)
    if pairs is not None:
        judge_scores(pairs, hits, inputs, outcome)

    rules = rules_id(_rules(inputs, findings))
    is_swept = settings.cutoffs.is_sweep
    findings.tables |= {
        "summary": [row | {"rules_id": rules} for row in outcome.summary],
        "comparisons": comparison_rows(outcome.pairs, str(settings.control), outcome.overlaps),
        "gates": judge(settings, outcome.summary, outcome.pairs),
        "sweep": sweep_rows(outcome.summary) if is_swept else [],
        "distributions": outcome.distributions,
        "curves": outcome.curves,
    }
    findings.diagnostics = outcome.diagnostics
    findings.config |= settings.describe() | {"models": list(outcome.diagnostics), "population": _population(inputs)}
    findings.sort()
    if not outcome.per_user:
        return None
    return reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), outcome.per_user)


def _population(inputs: Prepared) -> str | None:
    return "served" if inputs.only_served else None if inputs.population is None else "given"


def _rules(inputs: Prepared, findings: Findings) -> Record:
    """What changes a score without the model changing. Dates move every night, and so are not among them."""
    settings, relevance = inputs.settings, inputs.truth.relevance
    split = findings.config.get("split")
    return {
        "threshold": None if settings.threshold is None else float(settings.threshold),
        "ordered_truth": settings.ordered_truth,
        "relevance": relevance and fold_name(relevance.name),
        "population": _population(inputs),
        "served_by": sorted(model.name for model in inputs.models) if inputs.only_served else None,
        "exclude": vars(settings.exclude) if settings.exclude else None,
        "split": split and {key: value for key, value in split.items() if key not in ("cut", "end", "grace_days")},
    }
