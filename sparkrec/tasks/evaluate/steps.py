"""Runs an evaluation from end to end. `docs/architecture.md` follows one call through these steps."""

import logging
from dataclasses import dataclass

from sparkrec.data.read import Reader
from sparkrec.engine.cache import Cache
from sparkrec.errors import InputError
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import GATES, ITEM_GROUPS
from sparkrec.records import Record
from sparkrec.tasks.evaluate.checks.id_overlap import other_ids
from sparkrec.tasks.evaluate.checks.validate import find_and_count_hits, validate
from sparkrec.tasks.evaluate.config.calls import EvaluateConfig
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.inputs.align import Aligned, align, read_segments
from sparkrec.tasks.evaluate.inputs.baskets import align_baskets, by_basket
from sparkrec.tasks.evaluate.inputs.catalogue import read_catalogue, read_item_columns
from sparkrec.tasks.evaluate.inputs.opening import open_sources
from sparkrec.tasks.evaluate.inputs.previous_lists import read_previous_lists
from sparkrec.tasks.evaluate.inputs.rules_id import ScoringRules, scoring_rules
from sparkrec.tasks.evaluate.inputs.sampling import with_sampled_candidates
from sparkrec.tasks.evaluate.inputs.sources import Opened, find_keys
from sparkrec.tasks.evaluate.inputs.train import Train, read_train
from sparkrec.tasks.evaluate.inspection import TopLists
from sparkrec.tasks.evaluate.item_groups import ItemGroups, judge_item_groups, measure_item_groups, read_item_groups
from sparkrec.tasks.evaluate.rows import ITEM_SCHEMA
from sparkrec.tasks.evaluate.scoring.click_logs import score_shown
from sparkrec.tasks.evaluate.scoring.exposure import score_exposure
from sparkrec.tasks.evaluate.scoring.hits import Hits
from sparkrec.tasks.evaluate.scoring.list_metrics import score_lists
from sparkrec.tasks.evaluate.scoring.predictions import find_pairs, score_pairs
from sparkrec.tasks.evaluate.scoring.ranking import try_own_metrics
from sparkrec.tasks.evaluate.scoring.scores import Scores
from sparkrec.tasks.evaluate.scoring.summary import (
    about_the_log,
    analyse,
    count_users_due,
    large_tables,
    pass_same_lists,
)
from sparkrec.tasks.outcome import Outcome
from sparkrec.tasks.split.parts import split_for_job

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scored:
    """An evaluation up to each list's scores, before they are averaged."""

    aligned: Aligned
    train: Train | None
    hits: Hits
    scores: Scores
    diagnostics: Diagnostics
    rules: ScoringRules
    item_groups: ItemGroups | None


def run(config: EvaluateConfig, reader: Reader, cache: Cache) -> Outcome:
    """Opens the inputs, splitting a log or sampling candidates where that is asked for, and evaluates them."""
    try_own_metrics(reader.spark, config)
    opened, of_split = open_or_split(config, reader, cache)
    opened = with_sampled_candidates(opened, config.sample_candidates, config, cache)
    return Outcome(of_split) | run_evaluation(reader, opened, config, cache)


def open_or_split(config: EvaluateConfig, reader: Reader, cache: Cache, unordered: int = 0) -> tuple[Opened, Findings]:
    """Returns the opened inputs, and what the split counted if one made the truth and the train."""
    parts, of_split = None, Findings()
    if config.split:
        events, named = reader.open("events", config.split.events), [*config.segment_by, *filter(None, [config.basket])]
        parts, of_split = split_for_job(reader, events, config.split, cache, named)
    return open_sources(reader, config.sources, config, parts, unordered=unordered), of_split


def score(reader: Reader, opened: Opened, settings: Settings, cache: Cache) -> Scored:
    """Reads the opened inputs, finds each list's hits, checks the data, and scores every list."""
    if settings.keep_lists and not opened.truth.has_items:
        raise InputError(
            f"{opened.truth.input.label}: there is no item column, so there are no lists to keep. Name it "
            "(Columns(item=...), --columns item=NAME), or drop keep_lists."
        )
    keys = find_keys(opened, settings)
    train = read_train(opened.train, keys, cache, times_in=_zone_of_train(settings)) if opened.train else None
    segments = read_segments(opened, settings.segment_by, train, keys, cache)
    catalogue = read_catalogue(opened.items, train, settings.metrics, settings.total_users, keys.item, cache)
    of_anchors: Diagnostics = {}
    if opened.has_baskets:
        segments = by_basket(segments)
        aligned, of_anchors = align_baskets(opened, keys, train, segments, settings, cache)
    else:
        aligned = align(opened, keys, train, segments, settings, cache)
    pairs = find_pairs(aligned, settings)
    item_groups = read_item_groups(opened.items, train, catalogue, aligned, settings, cache)

    log.info("Reading the lists")
    hits, counted = find_and_count_hits(aligned, segments, train, settings, cache)
    previous_lists = read_previous_lists(opened.previous_lists, aligned, settings, cache)
    others = other_ids(opened, aligned, train, segments, catalogue, settings)
    counts = validate(hits, aligned, [*others, *(previous_lists.ids if previous_lists else ())], counted, settings)

    log.info("Scoring")
    scores = score_lists(
        hits, aligned, train, catalogue, previous_lists.tops if previous_lists else None, settings, cache
    )
    scores += Scores(counts=dict.fromkeys(counts, previous_lists.counts) if previous_lists else {})
    scores += score_exposure(hits, catalogue, counts, settings, cache)
    if not opened.has_baskets:
        scores += score_shown(hits, aligned, counted, settings, cache)
    scores += score_pairs(pairs, hits, aligned, settings, cache)
    scores += Scores(counts=of_anchors)
    diagnostics = {model: found | dict(scores.counts.get(model, {})) for model, found in counts.items()}
    return Scored(aligned, train, hits, scores, diagnostics, scoring_rules(opened, aligned, settings), item_groups)


def _zone_of_train(settings: Settings) -> str | None:
    """Train's times are read only where a baseline needs them."""
    return settings.timezone if any(baseline.kind == "recent_popular" for baseline in settings.baselines) else None


def run_evaluation(reader: Reader, opened: Opened, settings: Settings, cache: Cache) -> Outcome:
    """Scores the lists, and makes the result's tables: means with intervals, comparisons and verdicts."""
    scored = score(reader, opened, settings, cache)
    keys = scored.aligned.keys
    due = count_users_due(scored.hits, scored.aligned.population, scored.diagnostics, settings)
    tables = analyse(scored.scores, settings, keys, scored.hits.segments, scored.rules, due=due)
    findings = Findings(tables, scored.diagnostics, config=describe(scored, settings, scored.rules))
    findings |= about_the_log(scored.scores, settings)
    lists = None
    if settings.reads_lists and opened.truth.has_items and not opened.has_baskets:
        lists = TopLists(
            scored.hits, scored.aligned, scored.train, settings, read_item_columns(opened.items, keys.item)
        )
        findings |= _about_items(lists, scored, findings.models)
    findings = pass_same_lists(findings, scored.scores.overlaps, settings)
    return Outcome(findings.in_order(), large_tables(scored.scores, keys, settings.k), lists)


def _about_items(lists: TopLists, scored: Scored, models: list[str]) -> Findings:
    """Measures and judges the groups of items, if there are any."""
    tables: dict[str, list[Record]] = {}
    if scored.item_groups:
        figures = measure_item_groups(lists, scored.item_groups)
        judged = judge_item_groups(figures, lists.settings, models, scored.hits.keys.unit, scored.scores.matches)
        tables[ITEM_GROUPS.name] = [dict(row) for row, _ in figures.rows]
        tables[GATES.name] = [dict(row) for row in judged]
    return Findings(tables, details={ITEM_SCHEMA: lists.item_columns.schema.jsonValue()} if lists.item_columns else {})


def describe(scored: Scored, settings: Settings, rules: ScoringRules) -> Record:
    """Returns the settings as a run stores them, with what the inputs turned out to be."""
    return settings.describe() | {
        "models": list(scored.diagnostics),
        "population": rules.in_force["population"],
        "has_requests": scored.aligned.keys.request is not None,
        "has_candidates": scored.aligned.scope.candidates is not None,
        "rules": rules.in_force,
        "rules_id": rules.id,
    }
