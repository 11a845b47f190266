"""What else changed between two runs: rules, settings, inputs and their versions, and diagnostics."""

from collections.abc import Collection

from sparkrec.tasks.compare.pair import RunPair
from sparkrec.tasks.compare.rows import Difference
from sparkrec.findings.diagnostics import CASES
from sparkrec.store import differences

_RULES = "rules."
_COUNTS = {
    "users": "users scored",
    "requests": "requests scored",
    "truth_rows": "truth rows",
    "rows": "rows read",
} | CASES


def changed_rules(pair: RunPair) -> list[Difference]:
    """The scoring rules that differ. A run from before these were stored has only its settings to tell by."""
    old, new = pair.earlier.findings.config, pair.later.findings.config
    if "rules" in old and "rules" in new:
        return differences.of_settings(*(dict.fromkeys(old["rules"] | new["rules"]) | c["rules"] for c in (old, new)))
    names = ("threshold", "ordered_truth", "population", "exclude")
    return differences.of_settings({name: old.get(name) for name in names}, new)


def what_else(pair: RunPair, models: Collection[str]) -> list[Difference]:
    """The diagnostics are those of the `models`."""
    old, new, rules = pair.earlier.findings, pair.later.findings, changed_rules(pair)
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
