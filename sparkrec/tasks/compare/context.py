"""What else changed between two runs: rules, settings, inputs and their versions, and diagnostics."""

from collections.abc import Collection

from sparkrec.findings.diagnostics import CASES
from sparkrec.findings.difference import Difference
from sparkrec.store import differences
from sparkrec.tasks.compare.pair import RunPair

_RULES = "rules."
_COUNTS = {
    "users": "users scored",
    "requests": "requests scored",
    "truth_rows": "truth rows",
    "rows": "rows read",
} | CASES


def what_else(pair: RunPair, models: Collection[str]) -> list[Difference]:
    """The diagnostics are those of the `models`."""
    old, new, rules = (
        pair.earlier.findings,
        pair.later.findings,
        differences.of_rules(pair.earlier.findings.config, pair.later.findings.config),
    )
    told = {each.what for each in rules} | {"population_ids"}
    settings = differences.of_settings(old.config, new.config)
    return [
        *(Difference(f"the scoring rule {each.what}", each.earlier, each.later) for each in rules),
        *(each for each in settings if each.what not in told and not each.what.startswith(_RULES)),
        *differences.of_sources(old.inputs, new.inputs),
        *differences.of_versions(old.inputs, new.inputs),
        *(each for model in models for each in _counts(pair, model)),
    ]


def _counts(pair: RunPair, model: str) -> list[Difference]:
    old, new = pair.earlier.findings.diagnostics[pair.models[model]], pair.later.findings.diagnostics[model]
    return [
        Difference(f"{model}: {meaning}", f"{old[name]:,}", f"{new[name]:,}")
        for name, meaning in _COUNTS.items()
        if name in old and name in new and old[name] != new[name]
    ]
