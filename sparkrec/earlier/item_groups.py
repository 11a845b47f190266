"""Lets a rule on a group of items be held to earlier runs as any other rule is."""

from dataclasses import replace

from sparkrec.config.rule import Rule
from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.findings import Findings
from sparkrec.findings.items import ITEM_GROUPS, is_of_group
from sparkrec.records import EVERYONE


def as_read_by(rule: Rule, run: Findings) -> Findings:
    """The run, with the rows of the rule's group in place of its `summary`. For any other rule it is as it was."""
    if rule.item_group is None:
        return run
    as_summary = {"segment": EVERYONE, "segment_value": EVERYONE, "requests": None, "rules_id": run.settings.rules_id}
    rows = [
        {**row, **as_summary, "users_served": row["users"]}
        for row in run.rows(ITEM_GROUPS, metric=rule.metric)
        if is_of_group(row, rule.item_group)
    ]
    return replace(run, tables={SUMMARY.name: rows}, config=run.config | {"metrics": [rule.metric], "own_metrics": []})
