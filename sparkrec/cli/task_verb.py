"""The verb of a task, which follows from its config. The flags become a job, and that is run."""

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass

from sparkrec.api.job_file.job import EVALUATE
from sparkrec.api.job_file.keys import JobKeys
from sparkrec.cli.flags import add_outputs, add_session
from sparkrec.cli.jobs import checked_job
from sparkrec.cli.option_flags import add_options, given_options
from sparkrec.cli.reading_flags import add_reading, describe_inputs
from sparkrec.config.options import by_key
from sparkrec.findings.scores import USER_METRICS
from sparkrec.records import Record
from sparkrec.tasks.task import Task


@dataclass(frozen=True)
class TaskVerb:
    task: Task

    def add_flags(self, verb: ArgumentParser) -> None:
        add_options(verb, self.task.config)
        add_reading(verb)
        add_outputs(verb, has_per_user_rows=USER_METRICS in self.task.tables)
        add_session(verb)

    def run(self, args: Namespace) -> int:
        job = checked_job(args, self.document(args), "The arguments")
        from sparkrec.cli.session import run_job

        return run_job(args, job)

    def document(self, args: Namespace) -> Record:
        """The flags as a job file would have them."""
        given, options = given_options(args, self.task.config), by_key(self.task.config.options)
        columns = describe_inputs(args, given)
        shared = {key: value for key, value in given.items() if options[key].is_shared}
        own = {key: value for key, value in given.items() if key not in shared}
        has_block = self.task.name != EVALUATE
        return job_keys(args) | shared | ({self.task.name: own} if has_block else {}) | {"columns": columns}


def job_keys(args: Namespace) -> Record:
    """Those that the flags of `add_outputs` give."""
    reports = {key: getattr(args, key) for key in ("report", "markdown") if getattr(args, key)}
    return given_options(args, JobKeys) | reports
