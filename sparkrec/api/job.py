"""Runs a job: checks its location, splits, evaluates, measures, stores and reports."""

import logging
from dataclasses import fields
from typing import Any, TypeVar

from pyspark.sql import SparkSession

from sparkrec.business.measure import run_impact
from sparkrec.findings.findings import Findings
from sparkrec.inputs.read import Reader
from sparkrec.pipeline import run_evaluation
from sparkrec.prepare.splits import count_parts, describe, mark_parts
from sparkrec.result import Result, stored_result
from sparkrec.spark.cache import Cache
from sparkrec.spark.errors import reading
from sparkrec.spec.impact import ImpactPlan
from sparkrec.spec.job.job import Job
from sparkrec.spec.job.keys import SplitSpec
from sparkrec.spec.sources import Sources
from sparkrec.spec.split import SplitPlan
from sparkrec.store.attempt import Attempt
from sparkrec.store.location import Location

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
            log.info("The run has already finished; this is its stored result")
            result = stored_result(attempt.location, None, job.run.run_id)
        else:
            result = _compute(spark, job, cache)
            result = result.store(attempt, spec.per_user_k) if attempt else result
        if spec.report:
            result.to_html(spec.report)
        if spec.markdown:
            result.to_markdown(spec.markdown)
    return result


def _compute(spark: SparkSession, job: Job, cache: Cache) -> Result:
    spec, sources, per_user = job.spec, job.sources, None
    reader, findings = (Reader(spark, job.columns), Findings(config={"columns": job.columns.chosen()}, run=job.run))
    if spec.split:
        _split(reader, spec.split, sources, cache, findings)
    if spec.impact and spec.impact.events:
        found = run_impact(reader, spec.impact.events.source, plan_of(ImpactPlan, spec.impact), cache)
        findings.tables |= found.tables
        findings.details |= found.details
        findings.config |= found.config
    if job.settings:
        per_user = run_evaluation(reader, sources, job.settings, cache, findings)
    reader.check_names()
    findings.inputs = reader.records
    return Result(spark, findings, per_user, cache)


def _split(reader: Reader, spec: SplitSpec, sources: Sources, cache: Cache, findings: Findings) -> None:
    assert spec.events is not None
    plan, events = plan_of(SplitPlan, spec), reader.open("events", spec.events.source)
    log.info("Splitting")
    marked = cache.keep(
        mark_parts(events, plan).select(*(f.sql for f in events.used()), "user", "item", "time", "part")
    )
    findings.details["split"] = count_parts(marked, plan, events.label)
    findings.config["split"] = describe(plan)
    sources.train = events.narrowed(f"train from {events.label}", marked.where("part = 'train'"))
    sources.truth = events.narrowed(f"test from {events.label}", marked.where("part = 'test'"))


def plan_of(kind: type[Plan], spec: Any) -> Plan:
    """Without the source, whose options may hold credentials."""
    return kind(**{field.name: getattr(spec, field.name) for field in fields(kind)})
