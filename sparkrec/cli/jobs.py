"""Checks a job before Spark is imported, so that a mistake in it is told at once."""

from argparse import Namespace

from sparkrec.api.job_file.job import Job, parse_job, without_tasks
from sparkrec.errors import ConfigError
from sparkrec.records import Record


def checked_job(args: Namespace, document: Record, where: str) -> Job:
    """A job with an `as_of` is a scheduler's night, which nobody watches. Spark is started to record its refusal."""
    try:
        return parse_job(document, where)
    except ConfigError as error:
        job = without_tasks(document)
        if job and job.keys.output and job.keys.as_of:
            from sparkrec.cli.session import record_refusal

            record_refusal(args, job, error)
        raise
