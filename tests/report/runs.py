"""Runs made up on the driver, so that what a report says of them can be tested without Spark."""

import math
from dataclasses import replace
from datetime import date, timedelta

from sparkrec.config.identity import Run
from sparkrec.findings.findings import Findings
from sparkrec.records import having
from sparkrec.tasks.backtest.rows import count_wins
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.split.rows import LEFT_OUT_OF_SPLIT

HOSTILE = "<img src=x onerror=\"document.title='run'\">[red]\x1b[2J|*b*"
USERS = 1_000
EVERYONE = {"segment": "all", "segment_value": "all"}
# Each model's ndcg and recall_new, the control's first. Intervals are 0.01 to either side.
SCORES = {"als": (0.200, 0.10), "knn": (0.204, 0.04), "buy_again": (0.300, 0.10)}
# Each country's users, and what the second model scores there as a share of the control.
COUNTRIES = {"France": (900, 1.05), "Germany": (90, 0.58), "Malta": (10, 0.1)}
FIRST_NIGHT = date(2026, 9, 1)


def made_up(verdict="pass", requests=None, *, scores=SCORES, places=COUNTRIES, segment="country", **config):
    """An evaluation whose second model is judged by one rule, and lacks a list for 400 users."""
    (control, judged, *_), summary, comparisons = scores, [], []
    for model, values in scores.items():
        for metric, overall, of_control in zip(("ndcg", "recall_new"), values, scores[control], strict=True):
            found = [("all", "all", USERS, overall)]
            found += [(segment, name, n, of_control * (x if model == judged else 1)) for name, (n, x) in places.items()]
            for column, name, users, value in found:
                about = {"model": model, "segment": column, "segment_value": name, "metric": metric, "k": 10}
                about |= {"users": users, "requests": requests}
                served = users * 6 // 10 if model == judged else users
                summary.append(about | _with_interval("value", value) | {"users_served": served, "rules_id": "r"})
                if model != control:
                    comparisons.append(about | {"control": control} | _compared(value, of_control, users))
    baselines = [name for name in scores if name == "buy_again"]
    settings = Settings(metrics="ndcg,recall_new", control=control, baselines=baselines).describe()
    gates = [gate_row(f"{judged}: ndcg@10 >= 0.95 x {control}", verdict)] if verdict else []
    return Findings(
        {"summary": summary, "comparisons": comparisons, "gates": gates},
        {model: {"users": USERS, "users_without_list": 400 * (model == judged), "tied_hits": 0} for model in scores},
        config=settings | {"models": list(scores), "population": None, "has_requests": bool(requests)} | config,
    )


def gate_row(rule, verdict, **columns):
    model, _, figure = rule.partition(": ")
    code = {"pass": "met", "fail": "missed", "skipped": "too_few_users"}.get(verdict, "unsure")
    row = {"rule": rule, "model": model, "metric": figure.partition("@")[0], "k": 10, "users": USERS, **EVERYONE}
    return row | {"verdict": verdict, "reason": "the reason", "reason_code": code, "value": 0, "bound": 0} | columns


def _with_interval(name, value, margin=0.01):
    return {name: value, "ci_low": value - margin, "ci_high": value + margin}


def _compared(value, control, users):
    difference, lift = value - control, value / control - 1
    p_value = 0.001 if abs(difference) > 0.01 else 0.4
    lifts = {"lift": lift, "lift_ci_low": lift - 0.01 / control, "lift_ci_high": lift + 0.01 / control}
    outcomes = {"wins": users // 2, "ties": 0, "losses": users // 2, "overlap": 0.5}
    return _with_interval("difference", difference) | lifts | outcomes | {"p_value": p_value, "p_adjusted": p_value}


def with_row(findings, table, changes, **place):
    """Changes the rows at that place."""
    for row in having(findings.tables[table], **place):
        row |= changes
    return findings


def with_trend(findings, nights=6):
    overall = having(findings.tables["summary"], segment="all", metric="ndcg")
    days = [FIRST_NIGHT + timedelta(days=n) for n in range(nights)]
    return replace(findings, trend=[row | {"as_of": day} for day in days for row in overall])


def failed_gate():
    """knn meets its rule for everyone and in France, and fails it in Germany."""
    findings, rule = made_up(None), "knn: ndcg@10 >= 0.95 x als"
    reason = "between {} and {} than als; the rule allows 5% worse"
    findings.tables["gates"] += [gate_row(rule, "pass", reason=reason.format("3.0% worse", "7.0% better"))] + [
        gate_row(rule, verdict, segment="country", segment_value=country, reason=why)
        for country, verdict, why in (
            ("France", "pass", reason.format("0.0% worse", "10.0% better")),
            ("Germany", "fail", reason.format("47.0% worse", "37.0% worse")),
            ("Malta", "skipped", "only 10 users; the rule needs 30 (min_users)"),
        )
    ]
    return findings


def twenty_models():
    """With 300 segment values and a trend. The names have no space at which a line could break."""
    scores = {f"two_tower_hard_negatives_dim256_v{n}": (0.2 + 0.04 * math.sin(n), 0.1 + n / 500) for n in range(20)}
    cities = {f"city {n}": (20 + n, 1 + math.sin(n) / 5) for n in range(300)}
    return with_trend(made_up(None, scores=scores, places=cities, segment="city"))


def backtest():
    """Of five weekly cuts, knn is ahead of als at three, level at one and behind at one."""
    cuts = [str(FIRST_NIGHT + timedelta(weeks=n)) for n in range(5)]
    places = {cut: (600, share) for cut, share in zip(cuts, (1.1, 1.2, 1, 0.7, 1.1), strict=True)}
    findings = made_up(None, 3_000, places=places, segment="cut", backtest={"cuts": cuts, "horizon": "7d"})
    sizes = {key: {"rows": 2000, "users": 600, "items": 50} for key in ("train", "test")}
    sizes |= {key: {"rows": 0, "users": 0, "items": 0} for key in LEFT_OUT_OF_SPLIT}
    folds = [sizes | {"plan": {"cut": cut, "end": cut}} for cut in cuts]
    details = {"folds": folds, "wins": count_wins(findings), "unchanging": [], "more_cuts_help": []}
    return replace(findings, details={"backtest": details})


def ninety_nights():
    """A monitor whose fill_rate must be 0.95. The gate stopped night 31, nights 61 to 66, and the last."""
    low = {30: 0.71, **dict.fromkeys(range(60, 66), 0.93), 89: 0.88}
    trend, stops = [], []
    for night in range(90):
        value, as_of = low.get(night, 0.985 + math.sin(night) / 200), FIRST_NIGHT + timedelta(days=night)
        row = {"model": "home", "metric": "fill_rate", "k": 10, "users": USERS, "users_served": 960, "rules_id": "r"}
        trend.append(row | EVERYONE | _with_interval("value", value, 0.004) | {"as_of": as_of})
        if night in low:
            why = f"too few slots hold an item: {value}; the rule needs at least 0.95"
            judged = {"value": value, "model_value": value, "bound": 0.95, "reason": why, "as_of": as_of}
            stops.insert(0, gate_row("home: fill_rate@10 >= 0.95", "fail", **judged))
    return Findings(
        {"summary": trend[-1:], "gates": stops[:1]},
        {"home": {"users": USERS, "users_without_list": 40, "short_lists": 160}},
        config=Settings(metrics="fill_rate").describe() | {"models": ["home"], "population": None, "has_truth": False},
        run=Run.new_attempt("homepage_lists", as_of, None),
        trend=trend,
        stops=stops,
    )


MADE_UP = {
    "winning-baseline": made_up,
    "failed-gate": failed_gate,
    "inconclusive": lambda: made_up("inconclusive"),
    "requests": lambda: made_up(requests=5_000, window="30m"),
    "backtest": backtest,
    "twenty-models": twenty_models,
    "ninety-nights": ninety_nights,
}
