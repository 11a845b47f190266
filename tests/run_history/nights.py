"""Nights of a job, made on the driver from each user's score, and judged as `evaluate` judges them."""

from dataclasses import replace

from sparkrec.config.identity import hash_of
from sparkrec.config.rule import Rule
from sparkrec.findings.findings import Findings
from sparkrec.run_history.judging import given_runs, judged_against
from sparkrec.stats.evidence import judge
from sparkrec.stats.results import Group, summary_row
from sparkrec.tasks.evaluate.config.settings import Settings
from tests.stats.samples import measured

GUARD = Rule("ndcg@10", max_drop=0.1, against="previous")


def settings_of(*rules, metrics=("ndcg",)):
    return Settings(metrics=metrics, gate=rules or [GUARD])


USUAL = settings_of()


def night(scores, settings=USUAL, *, model="als", rules=None, countries=None, inputs=None):
    """As on a job's first run. `countries` has some of the scores by country."""
    places = {("all", "all"): scores} | {("country", name): some for name, some in (countries or {}).items()}
    figures = [
        replace(measured(some), group=Group(model, *place, 10), metric=settings.metrics[0])
        for place, some in places.items()
    ]
    rules_id = hash_of(rules or {})
    return Findings(
        {"summary": [summary_row(each, rules_id) for each in figures], "gates": judge(settings, [model], figures, [])},
        {model: {"users": len(scores), "users_served": len(scores)}},
        config=settings.describe() | {"models": [model], "rules": rules or {}, "rules_id": rules_id},
        inputs=inputs or [{"role": "truth", "data": "truth.csv", "where": None, "template": {}}],
    )


def held_to(earlier, tonight, settings=USUAL, *, accept=False):
    return judged_against(given_runs(earlier, accept=accept), tonight, settings) if earlier else tonight
