"""Runs made up on the driver, so that what a report says of them can be tested without Spark."""

from dataclasses import replace
from datetime import date, timedelta

from sparkrec.findings.findings import Findings
from sparkrec.records import having
from sparkrec.tasks.evaluate.config.settings import Settings

USERS = 1_000
# Each model's ndcg and recall_new. Intervals are 0.01 to either side.
SCORES = {"als": (0.200, 0.10), "knn": (0.204, 0.04), "buy_again": (0.300, 0.10)}
# Each country's users, and what knn scores there as a share of als.
COUNTRIES = {"France": (900, 1.05), "Germany": (90, 0.58), "Malta": (10, 0.1)}


def made_up(verdict="pass", requests=None, **config):
    summary, comparisons = [], []
    for model, values in SCORES.items():
        for metric, value, control in zip(("ndcg", "recall_new"), values, SCORES["als"], strict=True):
            places = [("all", "all", USERS, value)]
            places += [
                ("country", name, n, control * (x if model == "knn" else 1)) for name, (n, x) in COUNTRIES.items()
            ]
            for segment, segment_value, users, ours in places:
                about = {"model": model, "segment": segment, "segment_value": segment_value, "metric": metric, "k": 10}
                about |= {"users": users, "requests": requests}
                summary.append(about | _with_interval("value", ours) | {"users_served": users, "rules_id": "r"})
                comparisons += [about | _compared(ours, control, users)] if model != "als" else []
    rule = {"rule": "knn: ndcg@10 >= 0.95 x als", "model": "knn", "metric": "ndcg", "k": 10, "users": USERS}
    gates = [rule | {"segment": "all", "segment_value": "all", "verdict": verdict, "reason": "the reason"}]
    gates[0]["reason_code"] = {"pass": "met", "fail": "missed"}.get(verdict, "unsure")
    asked = {"metrics": "ndcg,recall_new", "control": "als", "baselines": "buy_again"}
    settings = Settings(**asked).describe()
    return Findings(
        {"summary": summary, "comparisons": comparisons, "gates": gates if verdict else []},
        {model: {"users": USERS, "users_without_list": 400 * (model == "knn")} for model in SCORES},
        config=settings | {"models": list(SCORES), "population": None, "has_requests": bool(requests)} | config,
    )


def _with_interval(name, value):
    return {name: value, "ci_low": value - 0.01, "ci_high": value + 0.01}


def _compared(ours, control, users):
    difference, lift = ours - control, ours / control - 1
    p_value = 0.001 if abs(difference) > 0.01 else 0.4
    lifts = {"lift": lift, "lift_ci_low": lift - 0.01 / control, "lift_ci_high": lift + 0.01 / control}
    outcomes = {"wins": users // 2, "ties": 0, "losses": users // 2, "overlap": 0.5, "control": "als"}
    return _with_interval("difference", difference) | lifts | outcomes | {"p_value": p_value, "p_adjusted": p_value}


def with_row(findings, table, changes, **place):
    """Changes the rows at that place."""
    for row in having(findings.tables[table], **place):
        row |= changes
    return findings


def with_trend(findings):
    overall = [row for row in findings.tables["summary"] if (row["segment"], row["metric"]) == ("all", "ndcg")]
    days = [date(2026, 9, 1) + timedelta(days=n) for n in range(6)]
    return replace(findings, trend=[row | {"as_of": day} for day in days for row in overall])
