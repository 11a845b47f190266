"""Holds a result to earlier runs, for a Python call and for a job."""

from collections.abc import Sequence

from sparkrec.api.compare import data_of
from sparkrec.api.result import Result
from sparkrec.config.common import TaskConfig
from sparkrec.config.judging import held_to_earlier_runs
from sparkrec.earlier.judging import given_runs, judged_against
from sparkrec.errors import ConfigError
from sparkrec.store.earlier import EarlierRuns


def check_previous(previous: object, configs: Sequence[TaskConfig]) -> None:
    if previous is not None and not held_to_earlier_runs(configs):
        raise ConfigError(
            "`previous` names the run that a rule is judged against, but no rule has against='previous'. "
            "Add that to a rule with a max_drop or a max_rise, or leave `previous` out."
        )


def previous_data(config: TaskConfig) -> EarlierRuns | None:
    """What a call was given as `previous`, checked before any work is done."""
    previous = getattr(config, "previous", None)
    given = [] if previous is None else previous if isinstance(previous, list | tuple) else [previous]
    check_previous(given or None, [config])
    return given_runs([data_of("previous", each).findings for each in given])


def judged(result: Result, earlier: EarlierRuns | None, configs: Sequence[TaskConfig]) -> Result:
    """The result, with its rules against earlier runs judged. Without any such run, it is as it was."""
    config = held_to_earlier_runs(configs)
    return result.with_findings(judged_against(earlier, result.findings, config)) if earlier and config else result
