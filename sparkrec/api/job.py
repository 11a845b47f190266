"""Runs a job: checks its location, splits, evaluates, measures, stores and reports."""

import logging
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar

from pyspark.sql import DataFrame, SparkSession

from sparkrec.business.measure import run_impact
from sparkrec.findings.findings import Findings
from sparkrec.inputs.read import Reader
from sparkrec.pipeline import run_evaluation
from sparkrec.prepare.opened import open_sources
from sparkrec.prepare.splits import split_for_job
from sparkrec.result import Result, stored_result
from sparkrec.scoring.trial import try_own_metrics
from sparkrec.spark.cache import Cache
from sparkrec.spark.errors import reading
from sparkrec.spec.impact import ImpactPlan
from sparkrec.spec.job.job import Job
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
    spec, reader, parts = job.spec, Reader(spark, job.columns), None
    findings = Findings(config={"columns": job.columns.chosen()}, run=job.run)
    large: Mapping[str, DataFrame] = {}
    if job.settings:
        try_own_metrics(spark, job.settings)
    if spec.split and spec.split.events:
        events = reader.open("events", spec.split.events.source)
        parts, found = split_for_job(events, plan_of(SplitPlan, spec.split), cache)
        findings |= found
    if spec.impact and spec.impact.events:
        findings |= run_impact(reader, spec.impact.events.source, plan_of(ImpactPlan, spec.impact), cache)
    if job.settings:
        evaluation = run_evaluation(reader, open_sources(reader, job.sources, parts), job.settings, cache)
        findings, large = findings | evaluation.findings, evaluation.large_tables
    reader.check_names()
    return Result(spark, replace(findings, inputs=reader.records), large, cache)


def plan_of(kind: type[Plan], spec: Any) -> Plan:
    """Without the source, whose options may hold credentials."""
    return kind(**{field.name: getattr(spec, field.name) for field in fields(kind)})
