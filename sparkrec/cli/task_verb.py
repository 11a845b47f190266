"""The verbs that follow from a config. Their flags are checked before Spark is imported."""

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass

from sparkrec.api.job_file import EVALUATE, Job, JobKeys, parse_job, structure_options, without_tasks
from sparkrec.api.task import Task
from sparkrec.cli.flags import add_input_flags, add_options, add_outputs, add_session, describe_inputs, given_options
from sparkrec.config.columns import parse_columns
from sparkrec.config.common import TaskConfig
from sparkrec.config.dates import parse_date
from sparkrec.config.document import with_dates
from sparkrec.config.options import by_key
from sparkrec.config.values import check_location
from sparkrec.errors import ConfigError, noting, raise_faults
from sparkrec.findings.rows import USER_METRICS
from sparkrec.records import Record


@dataclass(frozen=True)
class TaskVerb:
    task: Task

    def add_flags(self, verb: ArgumentParser) -> None:
        add_options(verb, self.task.config)
        add_input_flags(verb)
        add_outputs(verb, has_per_user_rows=USER_METRICS in self.task.tables)
        add_session(verb)

    def run(self, args: Namespace) -> int:
        job = checked_job(args, self.document(args), "The arguments")
        from sparkrec.cli.session import run_job

        return run_job(args, job)

    def document(self, args: Namespace) -> Record:
        """Returns the flags as a job file would have them."""
        given, options = given_options(args, self.task.config), by_key(self.task.config.options)
        columns = describe_inputs(args, given)
        shared = {key: value for key, value in given.items() if options[key].is_shared}
        own = {key: value for key, value in given.items() if key not in shared}
        has_block = self.task.name != EVALUATE
        return job_keys(args) | shared | ({self.task.name: own} if has_block else {}) | {"columns": columns}


def job_keys(args: Namespace) -> Record:
    """Returns the keys of a job that the flags of `add_outputs` give."""
    reports = {key: getattr(args, key) for key in ("report", "markdown") if getattr(args, key)}
    return given_options(args, JobKeys) | reports


def checked_job(args: Namespace, document: Record, where: str) -> Job:
    """Parses a job. One with an `as_of` is a scheduler's, unwatched, so Spark is started to record its refusal."""
    try:
        return parse_job(document, where)
    except ConfigError as error:
        job = without_tasks(document)
        if job and job.keys.output and job.keys.as_of:
            from sparkrec.cli.session import record_refusal

            record_refusal(args, job, error)
        raise


def checked_arguments(args: Namespace, config: type[TaskConfig]) -> Record:
    """Returns the arguments of the Python call, checked before Spark is started."""
    faults: list[str] = []
    given = given_options(args, config)
    columns = describe_inputs(args, given)
    dated = with_dates(given, parse_date("as_of", getattr(args, "as_of", None)), faults)
    arguments = structure_options(config, dated, faults)
    with noting(faults):
        arguments["columns"] = parse_columns(columns)
    with noting(faults):
        config(**arguments)
    with noting(faults):
        check_location(args.output or ".")
    raise_faults(faults, "The arguments")
    return arguments
