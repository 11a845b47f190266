"""A backtest from end to end: scores each fold, releases it, and analyses all of them together."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

from pyspark.sql import DataFrame

from sparkrec.config.columns import fold_name
from sparkrec.config.dates import show_micros
from sparkrec.data.input import Input
from sparkrec.data.log_end import day_sql, end_of_log
from sparkrec.data.read import Reader
from sparkrec.engine.cache import Cache
from sparkrec.engine.errors import explaining_spark_errors
from sparkrec.engine.frames import aggregate, union
from sparkrec.errors import ConfigError, InputError
from sparkrec.findings.findings import BACKTEST, Findings
from sparkrec.findings.rows import SUMMARY
from sparkrec.records import CUT, Record
from sparkrec.report.section import shown_in_a_notebook
from sparkrec.stats.results import summary_row
from sparkrec.tasks.backtest.config import BacktestConfig, Fold
from sparkrec.tasks.backtest.pooling import (
    POOLED_KEYS,
    FoldIntervals,
    KeptFold,
    keep_fold,
    pooled_diagnostics,
    pooled_scores,
    pooled_segments,
)
from sparkrec.tasks.backtest.rows import BacktestDetails, count_wins
from sparkrec.tasks.evaluate.inputs.opening import open_sources
from sparkrec.tasks.evaluate.inputs.rules_id import ScoringRules
from sparkrec.tasks.evaluate.inputs.sampling import with_sampled_candidates
from sparkrec.tasks.evaluate.scoring.ranking import try_own_metrics
from sparkrec.tasks.evaluate.scoring.summary import about_the_log, analyse, large_tables, of_everyone, pass_same_lists
from sparkrec.tasks.evaluate.steps import Scored, describe, score
from sparkrec.tasks.outcome import Outcome
from sparkrec.tasks.split.parts import (
    EVENTS,
    LogToSplit,
    Parts,
    as_parts,
    columns_to_keep,
    count_parts,
    mark_parts,
    read_event_log,
)
from sparkrec.tasks.split.rows import SplitCounts
from sparkrec.tasks.split.steps import typed_columns, with_types

log = logging.getLogger(__name__)


def run(asked: BacktestConfig, reader: Reader, cache: Cache) -> Outcome:
    try_own_metrics(reader.spark, asked)
    with shown_in_a_notebook(logging.getLogger(__package__)):
        return _run(asked, reader, cache)


def _run(asked: BacktestConfig, reader: Reader, cache: Cache) -> Outcome:
    """Afterwards `cache` holds each fold's scores, and nothing else is cached."""
    folds = asked.folds()
    kept: list[KeptFold] = []
    with _released(reader) as until_pooled:
        events = read_log(reader.open("events", asked.events), folds[-1], asked.segment_by, until_pooled)
        reader.remember(events.whole.layout.input, events.whole.layout.roles)
        counts = [_counted(events, fold) for fold in folds]
        for i, fold in enumerate(folds, 1):
            log.info("Cut %s, %d of %d", fold.name, i, len(folds))
            with _released(reader) as of_fold, naming(fold), explaining_spark_errors():
                scored = _score(reader, asked, events, fold, of_fold)
                _check_poolable(scored, kept, len(folds), asked)
                kept.append(keep_fold(fold.name, scored, cache, until_pooled))
                # Spark fills a cache when it is first read, which must be before the fold's own frames go.
                union(frame.select() for frame in kept[-1].frames).count()
        log.info("Pooling the folds")
        return _pooled(asked, kept, counts, scored)


@contextmanager
def _released(reader: Reader) -> Iterator[Cache]:
    cache = Cache(reader.is_pinned)
    try:
        yield cache
    finally:
        cache.release()


@dataclass(frozen=True)
class FoldedLog:
    """`whole` has all of the log's columns, and `kept` only those that an evaluation reads."""

    whole: LogToSplit
    kept: LogToSplit
    timezone: str

    def counts(self, fold: Fold) -> SplitCounts:
        return count_parts(mark_parts(self.kept, fold.split), self.kept, fold.split)

    def parts(self, fold: Fold, cache: Cache) -> Parts:
        plan, marked = fold.split, mark_parts(self.kept, fold.split)
        # Without these, a part is only a filter on the kept log.
        if plan.min_history or plan.drop_cold_users or plan.drop_cold_items:
            marked = cache.keep(marked, is_derived=True)
        return as_parts(self.kept, marked, plan)

    def train(self, fold: Fold) -> DataFrame:
        """What a model is fitted on: the same as `split` gives."""
        before = mark_parts(
            self.whole, fold.split.replaced(min_history=0, drop_cold_users=False, drop_cold_items=False)
        )
        return self.whole.layout.input.as_given(with_types(before.where("part = 'train'"), self._types))

    @cached_property
    def _types(self) -> dict[str, str]:
        return typed_columns(self.whole, self.timezone)


def _counted(events: FoldedLog, fold: Fold) -> SplitCounts:
    with naming(fold):
        return events.counts(fold)


def _score(reader: Reader, asked: BacktestConfig, events: FoldedLog, fold: Fold, cache: Cache) -> Scored:
    settings, models = asked.of_one_fold, asked.each_model()
    recs = tuple((model.name, model.source(fold, events.train)) for model in models)
    opened = open_sources(reader, fold.fill_all(replace(asked.sources, recs=recs)), settings, events.parts(fold, cache))
    # A model cannot be called after a path that changes with the cut.
    named = (
        lists if model.unchanging_name else replace(lists, source_name="model")
        for model, lists in zip(models, opened.recs, strict=True)
    )
    opened = replace(opened, recs=tuple(named))
    return score(reader, with_sampled_candidates(opened, asked.sample_candidates, settings, cache), settings, cache)


def _check_poolable(scored: Scored, earlier: Sequence[KeptFold], folds: int, settings: BacktestConfig) -> None:
    segments, models = scored.hits.segments, list(scored.diagnostics)
    if CUT in map(fold_name, segments.values):
        raise InputError(
            f"A segment is called {CUT!r}, but the backtest uses that name for its cuts. Rename it, or use segment_by."
        )
    if earlier and set(models) != earlier[0].diagnostics.keys():
        raise InputError(
            f"The models are {', '.join(models)}, but at the cut {earlier[0].name} they were "
            f"{', '.join(earlier[0].diagnostics)}. Every cut needs the same ones: give each source a name, or pick "
            "the models with `where`."
        )
    # Each segment value is also measured within each fold.
    settings.check_summary_size(len(models), segments.value_count * (1 + folds) + folds)


def _pooled(asked: BacktestConfig, folds: Sequence[KeptFold], counts: list[SplitCounts], last: Scored) -> Outcome:
    settings, diagnostics, rules = asked, pooled_diagnostics(folds), _rules(last.rules, asked)
    scores = pooled_scores(folds, diagnostics)
    over_folds = FoldIntervals(asked.starts())
    tables = analyse(scores, settings, POOLED_KEYS, pooled_segments(folds), rules, over_folds)
    by_fold: list[Record] = [
        {**summary_row(of_everyone(found), rules.id), "segment": CUT, "segment_value": fold.name}
        for fold in folds
        for found in fold.scores.overall
    ]
    config = describe(last, settings, rules)
    findings = Findings(
        tables | {SUMMARY.name: tables[SUMMARY.name] + by_fold},
        diagnostics,
        config=config | {"has_requests": True},
    ).in_order()
    findings = pass_same_lists(findings, scores.overlaps, settings)
    unchanging = [name for model in asked.each_model() if (name := model.unchanging_name) and len(folds) > 1]
    details = BacktestDetails(
        folds=counts, wins=count_wins(findings), unchanging=unchanging, more_cuts_help=over_folds.limited
    )
    large = large_tables(scores, POOLED_KEYS, settings.k)
    return Outcome(replace(findings, details={BACKTEST: details}) | about_the_log(scores, settings), large)


def _rules(of_fold: ScoringRules, asked: BacktestConfig) -> ScoringRules:
    """A fold's rules, and how far apart the cuts are. Cuts that all move every night are no change."""
    cuts = [fold.cut for fold in asked.folds()]
    hours = [(cut - cuts[0]) / timedelta(hours=1) for cut in cuts]
    return replace(of_fold, in_force={**of_fold.in_force, "average": asked.average, "hours_from_first_cut": hours})


def read_log(given: Input, last: Fold, segment_by: Sequence[str], cache: Cache) -> FoldedLog:
    log.info("Splitting")
    events = read_event_log(given, last.split)
    columns = columns_to_keep(events, segment_by)
    rows = cache.keep(EVENTS.select(events.rows, further=columns))
    _check_finished(rows, last, given.label)
    return FoldedLog(events, replace(events, rows=rows, columns=columns), last.split.timezone)


def _check_finished(rows: DataFrame, last: Fold, label: str) -> None:
    events = rows.where("user IS NOT NULL AND item IS NOT NULL AND time IS NOT NULL")
    days = aggregate(events.selectExpr("time", f"{day_sql('time')} AS day"), ["day"], "max(time)", "count(*)")
    plan, latest = last.split, end_of_log(row[1:] for row in days.collect())
    if latest is not None and plan.outlasts(latest):
        raise InputError(
            f"{label}: the last window, from {plan.cut} to {plan.end}, is unfinished, since the events end at "
            f"{show_micros(latest, plan.timezone)}. An incomplete test period makes a model look worse. Wait for the "
            f"data, drop that cut, shorten `horizon`, or raise grace_days ({plan.grace_days:g})."
        )


@contextmanager
def naming(fold: Fold) -> Iterator[None]:
    """Says at which cut the block's fault was found."""
    try:
        yield
    except (InputError, ConfigError) as error:
        raise type(error)(f"At the cut {fold.name}: {error}") from None
