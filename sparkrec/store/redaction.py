"""Removes credentials, and the users that a filter names, from what a run says about its settings and sources."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from sparkrec.config.filter_masking import fingerprint, masked
from sparkrec.findings.findings import COLUMN_ROLES, Findings
from sparkrec.records import Record
from sparkrec.secrets import redact_all

# The scoring rules that are a row filter, and those that are a source's name and its row filter.
_FILTER_RULES = ("truth_filter", "log_filter")
_SOURCE_RULES = ("population_of", "candidates")


def without_secrets(findings: Findings) -> Findings:
    """Returns the findings without secrets. The models' names stay, since the tables' rows go by them."""
    config, inputs = with_filters_masked(findings.config, findings.inputs)
    return replace(
        findings,
        config=redact_all(config, but=findings.models),
        details=redact_all(findings.details, but=findings.models),
        inputs=redact_all(inputs, but=findings.models),
    )


def with_filters_masked(
    config: Record, inputs: Sequence[Record], erased_id: str | None = None
) -> tuple[Record, list[Record]]:
    """Masks the row filters in a run's `config` and `inputs`. Masking them again changes nothing."""
    mask = partial(masked, user_columns=user_columns(inputs, config.get("columns") or {}), erased_id=erased_id)
    if rules := config.get("rules"):
        config = config | {"rules": {name: _masked_rule(name, rule, mask) for name, rule in rules.items()}}
    return config, [_masked_source(given, mask) for given in inputs]


def user_columns(inputs: Sequence[Record], shared: Record) -> set[str]:
    """Returns every name that the user's id has in these inputs. `shared` has the names that all of them take."""
    read = (row["column"] for given in inputs for row in given.get(COLUMN_ROLES) or [] if row["role"] == "user")
    named = (names.get("user") for names in (shared, *(given.get("columns") or {} for given in inputs)))
    return {name for name in (*read, *named) if name}


def _masked_rule(name: str, rule: Any, mask: Callable[[str], str]) -> Any:
    if name in _FILTER_RULES and rule:
        return mask(rule)
    if name in _SOURCE_RULES and isinstance(rule, list) and rule[-1]:
        return [*rule[:-1], mask(rule[-1])]
    return rule


def _masked_source(given: Record, mask: Callable[[str], str]) -> Record:
    where = given["where"]
    if not where or (shown := mask(where)) == where:
        return given
    changes: Record = {"where": shown, "where_mark": given.get("where_mark") or fingerprint(where)}
    if template := given.get("template", {}).get("where"):
        changes["template"] = given["template"] | {"where": mask(template)}
    return given | changes
