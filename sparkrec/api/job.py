"""Runs a job: checks its location, splits, evaluates, measures, stores and reports."""

import hashlib
import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, fields, replace
from typing import Any, TypeVar

from pyspark.sql import DataFrame, SparkSession

from sparkrec.api.job_file.job import Job
from sparkrec.api.previous import check_previous, judged
from sparkrec.api.result import Result, reused_result
from sparkrec.config.source import Source
from sparkrec.data.read import Reader
from sparkrec.earlier.judging import rules_against_previous
from sparkrec.engine.cache import Cache
from sparkrec.engine.errors import reading
from sparkrec.errors import ConfigError, SparkrecError
from sparkrec.findings.findings import Findings
from sparkrec.records import Record
from sparkrec.store.attempt import Attempt
from sparkrec.store.earlier import earlier_runs, named_run
from sparkrec.store.location import Location
from sparkrec.store.runs import StoredRun
from sparkrec.tasks.backtest.models import Model
from sparkrec.tasks.backtest.rows import BACKTEST
from sparkrec.tasks.backtest.steps import Backtest, run_backtest
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.config.sources import ROLES, Population
from sparkrec.tasks.evaluate.reading.opening import open_sources
from sparkrec.tasks.evaluate.sampling.candidates import with_sampled_candidates
from sparkrec.tasks.evaluate.scoring.trial import try_own_metrics
from sparkrec.tasks.evaluate.steps import Evaluation, run_evaluation
from sparkrec.tasks.impact.config import ImpactPlan
from sparkrec.tasks.impact.steps import run_impact
from sparkrec.tasks.off_policy.steps import run_off_policy
from sparkrec.tasks.split.config import SplitPlan
from sparkrec.tasks.split.parts import Parts, split_for_job

log = logging.getLogger(__name__)

Plan = TypeVar("Plan", SplitPlan, ImpactPlan)


def execute(spark: SparkSession, job: Job) -> Result:
    spec = job.spec
    with Cache() as cache, reading():
        attempt = None
        if spec.output:
            location = Location.open(spark, spec.output)
            attempt = Attempt(
                location, job.run, replace=spec.replace, reuse=spec.reuse, single_writer=spec.single_writer
            )
        if attempt and attempt.is_reused:
            result = reused_result(attempt, _asked_for(spark, job))
            log.info("The run has already finished; this is its stored result")
        else:
            named = _named_previous(job, attempt)
            result = _compute(spark, job, cache)
            if attempt and job.settings and (rules := rules_against_previous(job.settings)):
                result = judged(result, earlier_runs(attempt.location, job.run, named, rules), job.settings)
            result = result.store(attempt, spec.per_user_k) if attempt else result
        if spec.report:
            result.to_html(spec.report)
        if spec.markdown:
            result.to_markdown(spec.markdown)
    return result


def _named_previous(job: Job, attempt: Attempt | None) -> StoredRun | None:
    """It is loaded before the evaluation, so that a mistyped id costs no work."""
    run_id = job.spec.previous
    check_previous(run_id, job.settings)
    if run_id is None:
        return None
    if attempt is None:
        raise ConfigError("`previous` names a stored run, so the job needs the `output` that holds it.")
    if run_id == job.run.run_id:
        raise ConfigError(f"`previous` is {run_id!r}, which is this run itself. Name an earlier one.")
    return named_run(attempt.location, run_id)


def _compute(spark: SparkSession, job: Job, cache: Cache) -> Result:
    spec, reader, parts = job.spec, Reader(spark, job.columns), None
    findings = Findings(config=_job_config(job), run=job.run)
    large: Mapping[str, DataFrame] = {}
    lists = None
    if job.settings:
        try_own_metrics(spark, job.settings)
    if spec.split and spec.split.events:
        events = reader.open("events", spec.split.events.source)
        segment_by = job.settings.segment_by if job.settings else ()
        parts, found = split_for_job(reader, events, plan_of(SplitPlan, spec.split), cache, segment_by)
        findings |= found
    if spec.impact and spec.impact.events:
        findings |= run_impact(reader, spec.impact.events.source, plan_of(ImpactPlan, spec.impact), cache)
    if job.settings:
        evaluation = _evaluate(reader, job, job.settings, parts, cache)
        findings, large, lists = findings | evaluation.findings, evaluation.large_tables, evaluation.lists
    if job.off_policy:
        findings |= run_off_policy(reader, job.off_policy, cache)
    reader.check_names()
    return Result(spark, replace(findings, inputs=reader.records), large, cache, lists=lists)


def _evaluate(reader: Reader, job: Job, settings: Settings, parts: Parts | None, cache: Cache) -> Evaluation:
    plan, sampling = job.spec.backtest, job.spec.sample_candidates
    if plan and plan.events:
        models = [Model(name, source) for name, source in job.sources.recs]
        return run_backtest(reader, Backtest(plan.events.source, plan, models, job.sources, settings, sampling), cache)
    opened = with_sampled_candidates(open_sources(reader, job.sources, settings, parts), sampling, settings, cache)
    return run_evaluation(reader, opened, settings, cache)


def _job_config(job: Job) -> Record:
    """What a job stores beside the settings of its steps. A population's ids are personal, so only their hash is."""
    ids = job.sources.population
    hashed = hashlib.sha256(json.dumps(sorted(set(ids))).encode()).hexdigest()[:12] if isinstance(ids, tuple) else None
    sampling = job.spec.sample_candidates and asdict(job.spec.sample_candidates)
    return {
        "columns": job.columns.chosen(),
        "population_ids": hashed,
        "sample_candidates": sampling,
        "previous": job.spec.previous,
    }


def _asked_for(spark: SparkSession, job: Job) -> Findings:
    """The `config` and the `inputs` that the job would store, as far as they are known without doing it."""
    spec, config, population = job.spec, _job_config(job), job.sources.population
    sources = [(name or "recommendations", source) for name, source in job.sources.recs]
    sources += [(role, source) for role in ROLES if (source := getattr(job.sources, role))]
    if job.settings:
        word = population.value if isinstance(population, Population) else population and "given"
        config |= job.settings.describe() | {"population": word}
    if isinstance(population, Source):
        sources.append(("population", population))
    if spec.backtest and spec.backtest.events:
        config[BACKTEST] = spec.backtest.describe()
        sources = [(role, fold.fill(source)) for fold in spec.backtest.folds() for role, source in sources]
        sources.append(("events", spec.backtest.events.source))
    if spec.split and spec.split.events:
        config["split"] = plan_of(SplitPlan, spec.split).describe()
        sources.append(("events", spec.split.events.source))
    if spec.impact and spec.impact.events:
        config["impact"] = asdict(plan_of(ImpactPlan, spec.impact))
        sources.append(("impact", spec.impact.events.source))
    if job.off_policy:
        config, sources = config | job.off_policy.describe(), job.off_policy.sources
    inputs = [_as_it_is_now(Reader(spark, job.columns), role, source) for role, source in sources]
    return Findings(config=config, inputs=inputs)


def _as_it_is_now(reader: Reader, role: str, source: Source) -> Record:
    """With its latest version. A source that has since been removed does not stop its run from being reused."""
    described = {"role": role} | source.describe()
    with suppress(SparkrecError):
        described["version"] = reader.open(role, source).record["version"]
    return described


def plan_of(kind: type[Plan], spec: Any) -> Plan:
    """Without the source, whose options may hold credentials."""
    return kind(**{field.name: getattr(spec, field.name) for field in fields(kind)})
