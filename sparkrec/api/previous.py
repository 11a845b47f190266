"""Holds a result to the previous run, for `evaluate` and for a job."""

from sparkrec.api.compare import data_of
from sparkrec.change.previous import judged_against
from sparkrec.errors import ConfigError
from sparkrec.result import Result
from sparkrec.spark.errors import reading
from sparkrec.spec.rule import PREVIOUS
from sparkrec.spec.settings import Settings
from sparkrec.store.load import RunData


def check_previous(previous: object, settings: Settings | None) -> None:
    if previous is not None and not has_rule_against_previous(settings):
        raise ConfigError(
            "`previous` names the run that a rule is judged against, but no rule has against='previous'. "
            "Add that to a rule with a max_drop, or leave `previous` out."
        )


def has_rule_against_previous(settings: Settings | None) -> bool:
    return settings is not None and any(rule.against == PREVIOUS for rule in settings.gate)


def previous_data(previous: Result | None, settings: Settings) -> RunData | None:
    """What `evaluate` was given as `previous`, checked before any work is done."""
    check_previous(previous, settings)
    return None if previous is None else data_of("previous", previous)


def judged(result: Result, previous: RunData | None, settings: Settings) -> Result:
    """The result, with its rules against the previous run judged. Without such a run, it is as it was."""
    if previous is None:
        return result
    with reading():
        return result.with_findings(judged_against(previous, result.data, settings))
