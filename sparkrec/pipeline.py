"""An evaluation from end to end. Each step returns its result, and the next one reads it."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.analysis.analyse import analyse
from sparkrec.checks.vetting import vet
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.findings.findings import Findings
from sparkrec.inputs.read import Reader
from sparkrec.prepare.opened import Opened
from sparkrec.prepare.prepare import Prepared, prepare
from sparkrec.prepare.rules import ScoringRules, scoring_rules
from sparkrec.records import Record
from sparkrec.scoring.hits import Hits, find_hits
from sparkrec.scoring.lists import score_lists
from sparkrec.scoring.pairs import find_pairs, score_pairs
from sparkrec.scoring.per_user import large_tables
from sparkrec.scoring.scores import Scores
from sparkrec.spark.cache import Cache
from sparkrec.spec.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scored:
    """An evaluation up to each list's scores."""

    inputs: Prepared
    hits: Hits
    scores: Scores
    diagnostics: Diagnostics
    rules: ScoringRules


@dataclass(frozen=True)
class Evaluation:
    """The small tables, which are on the driver, and the large ones by name, which are not."""

    findings: Findings
    large_tables: Mapping[str, DataFrame]


def score(reader: Reader, opened: Opened, settings: Settings, cache: Cache) -> Scored:
    cache.inputs_are_pinned = reader.is_pinned
    inputs = prepare(opened, settings, cache)
    pairs = find_pairs(inputs)
    reader.check_names()
    log.info("Finding the hits")
    hits = find_hits(inputs, cache)
    counts = vet(hits, inputs)
    log.info("Scoring")
    scores = score_lists(hits, inputs, counts, cache) + score_pairs(pairs, hits, inputs, cache)
    diagnostics = {model: found | dict(scores.counts.get(model, {})) for model, found in counts.items()}
    return Scored(inputs, hits, scores, diagnostics, scoring_rules(inputs))


def run_evaluation(reader: Reader, opened: Opened, settings: Settings, cache: Cache) -> Evaluation:
    scored = score(reader, opened, settings, cache)
    inputs = scored.inputs
    tables = analyse(scored.scores, settings, inputs.keys, inputs.segments, scored.rules)
    findings = Findings(tables, scored.diagnostics, config=describe(scored))
    return Evaluation(findings.in_order(), large_tables(scored.scores, inputs.keys, settings.k))


def describe(scored: Scored) -> Record:
    """The resolved settings, as a run stores them."""
    inputs, rules = scored.inputs, scored.rules
    return inputs.settings.describe() | {
        "models": list(scored.diagnostics),
        "population": rules.in_force["population"],
        "has_requests": inputs.keys.request is not None,
        "has_candidates": inputs.scope.candidates is not None,
        "rules": rules.in_force,
        "rules_id": rules.id,
    }
