"""Holds a result to earlier runs, for `evaluate` and for a job."""

from collections.abc import Sequence

from sparkrec.api.compare import data_of
from sparkrec.api.result import Result
from sparkrec.earlier.judging import given_runs, judged_against, rules_against_previous
from sparkrec.errors import ConfigError
from sparkrec.store.earlier import EarlierRuns
from sparkrec.tasks.evaluate.config.settings import Settings


def check_previous(previous: object, settings: Settings | None) -> None:
    if previous is not None and not rules_against_previous(settings):
        raise ConfigError(
            "`previous` names the run that a rule is judged against, but no rule has against='previous'. "
            "Add that to a rule with a max_drop, or leave `previous` out."
        )


def previous_data(previous: Result | Sequence[Result] | None, settings: Settings) -> EarlierRuns | None:
    """What `evaluate` was given as `previous`, checked before any work is done."""
    check_previous(previous, settings)
    given = [] if previous is None else previous if isinstance(previous, list | tuple) else [previous]
    return given_runs([data_of("previous", each).findings for each in given])


def judged(result: Result, earlier: EarlierRuns | None, settings: Settings) -> Result:
    """The result, with its rules against earlier runs judged. Without any such run, it is as it was."""
    return result if earlier is None else result.with_findings(judged_against(earlier, result.findings, settings))
