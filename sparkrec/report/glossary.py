"""Explains the metrics and the other terms that a report uses."""

import re
from collections.abc import Mapping

from sparkrec.errors import ConfigError, suggest
from sparkrec.metrics.business import MEASURES
from sparkrec.metrics.funnel import FUNNEL_METRICS
from sparkrec.metrics.kinds import Basis, Definition, MeanMetric
from sparkrec.metrics.ranking import SYMBOLS
from sparkrec.metrics.registry import DEFAULT_METRICS, METRICS
from sparkrec.report.section import Section

BUSINESS = "Business effect"

_BASES = {
    "Ranking": (Basis.HITS, Basis.SERVICE),
    "Logs of what was shown": (Basis.JUDGED,),
    "Variety and discovery": (Basis.EXPOSURE, Basis.POPULARITY, Basis.LIKENESS, Basis.HISTORY),
    "Whether lists are fit to serve": (Basis.LIST, Basis.CATALOGUE),
    "Predicted ratings and scores": (Basis.RATINGS, Basis.SCORES),
    "Off-policy estimates": (Basis.LOG,),
}
GROUPS = {
    title: [metric for metric in METRICS.values() if metric.basis in bases and metric not in FUNNEL_METRICS]
    for title, bases in _BASES.items()
} | {"Stages": list(FUNNEL_METRICS)}

MONEY = {
    "extra_revenue_per_day": (
        "The projected extra revenue in a day, if every user got the variant.",
        "between arms: the difference in revenue per user x all arms' users / the test's days; "
        "at a launch: (revenue after - revenue before) / the days after",
    ),
    "break_even_days": (
        "The projected days until the extra profit has paid for the set-up.",
        "setup / (margin x extra_revenue_per_day - per_day); none where that is not positive",
    ),
}


def needs(metric: Definition) -> str:
    if metric.reads_lists or metric.basis is Basis.LOG:
        return " or ".join(metric.needs)
    return "scores, and ratings in the truth" if metric.basis is Basis.RATINGS else "scores"


def business_terms() -> dict[str, tuple[str, str]]:
    return {name: (measure.meaning, measure.formula) for name, measure in MEASURES.items()} | MONEY


def list_metrics() -> list[Section]:
    sections = [
        Section(title, ["", ""], [[metric.name, metric.meaning] for metric in metrics], labels=2)
        for title, metrics in GROUPS.items()
    ]
    business = [[name, meaning] for name, (meaning, _) in business_terms().items()]
    notes = ["", f"The default is {', '.join(DEFAULT_METRICS)}. `sparkrec metrics NAME` gives a formula."]
    return [*sections, Section(f"{BUSINESS} (`sparkrec impact`)", ["", ""], business, notes, labels=2)]


def explain_metric(name: str) -> Section:
    key, terms = name.strip().lower().partition("@")[0], business_terms()
    if key in terms:
        return Section(f"{key}: {terms[key][0]}", ["", ""], [["formula", terms[key][1]]], labels=2)
    if key not in METRICS:
        raise ConfigError(f"There is no metric {name!r}. {suggest(key, [*METRICS, *terms])}")
    metric = METRICS[key]
    facts = {
        "formula": metric.formula,
        "where": SYMBOLS if metric.basis is Basis.HITS else "",
        "better": "lower" if metric.lower_is_better else "higher",
        "needs": needs(metric),
        "same as": metric.same_as,
        "per-user column": metric.column if isinstance(metric, MeanMetric) and metric.is_stored_per_user else "",
    }
    return Section(f"{key}: {metric.meaning}", ["", ""], [[k, v] for k, v in facts.items() if v], labels=2)


WORDS = {
    "gate": "The rules that decide whether a model may ship, or whether a running test must stop. Unless a rule says "
    "otherwise, it passes only if chance cannot explain that.",
    "rule": "One condition of the gate. 'new: ndcg@10 >= 0.99 x old' asks that new scores at least 99% of old's score.",
    "verdict": "What the gate says: pass, fail or inconclusive. The worst verdict of any rule is the run's.",
    "inconclusive": "The data shows neither that the rule is met nor that it is missed.",
    "max_drop": "The setting for how much worse than the control a rule lets a model be.",
    "max_rise": "The setting for how far above the control's a rule lets a figure be.",
    "min_users": "The setting for how many users a rule needs before it gives a verdict.",
    "planned_users": "The setting for how many users a running test is meant to have in the end.",
    "metric": "One way to score a model. This glossary explains each that the report uses.",
    "control": "The model that the others are compared with, usually the one that is live.",
    "baseline": "An obvious way to recommend, such as the most popular items. A model should beat it.",
    "truth": "What the users really chose in the time of the test. Those items are called relevant.",
    "relevant": "Really chosen by the user in the time of the test, and so right to recommend.",
    "hit": "A recommended item that the user really chose.",
    "k": "How many items from the top of each list are scored: @10 means the top 10.",
    "slot": "A place in a list. Slot 1 is the top.",
    "position": "The slot in which an item was shown.",
    "tie": "Two equal scores. Among a list's items that tie, the model gives no order.",
    "win/tie/loss": "For how many users the model is better than the control, equal to it, and worse.",
    "lift": "The difference from the control, as a share of the control's value.",
    "95% interval": "The range in which the true value very probably lies. ± gives its half. A figure is rounded to "
    "the digits that its interval supports.",
    "p": "The chance of so large a difference if the two were really equal. Under 0.05, a difference counts as real.",
    "noise": "A difference that chance could explain. That does not prove that there is none.",
    "noise after adjusting": "The interval is clear of 0, but among several models one may be so by luck.",
    "too few": "The group is too small to show a difference or to rule out a large one, whatever its scores are.",
    "untestable": "The difference has no interval, so nothing says whether chance could explain it.",
    "segment": "A group of users, such as those of one country.",
    "population": "The users who count towards the scores.",
    "request": "One list that was served, such as for one page view. A user can have many.",
    "basket": "The items that were bought together, such as those of one order.",
    "pair": "One user and one item, for which a model gives a score or a predicted rating.",
    "train": "The earlier events, which the models could learn from.",
    "test rows": "The later events, which were held back from the models to serve as the truth.",
    "split": "The division of an event log into earlier events to learn from, and later ones to be scored on.",
    "catalogue": "All the items that could be recommended.",
    "candidates": "The items that a model was given to put in order, in place of the whole catalogue.",
    "head": "The most popular items of the catalogue.",
    "long_tail": "The items that somebody had, but that are not among the most popular.",
    "cold": "Without any event in train, so that a model knows nothing of that user or item.",
    "precision": "The share of the recommended items that are relevant.",
    "recall": "The share of the relevant items that are recommended.",
    "ROC": "The curve of the true positive rate against the false positive rate, as the score that counts as a "
    "recommendation is lowered. The diagonal is what guessing gives.",
    "positive": "A relevant pair. A true positive is scored high too, and a false positive is a pair that is "
    "scored high but not relevant.",
    "negative": "A pair that is not relevant. A true negative is scored low too, and a false negative is a relevant "
    "pair that is scored low.",
    "true positive rate": "The share of the relevant pairs that are scored high.",
    "false positive rate": "The share of the pairs that are scored high, among those that are not relevant.",
    "position bias": "Users look at the top of a list most, so an item gets more clicks there, whatever its merit.",
    "position_bias": "The setting for how often each slot is looked at.",
    "max_weight": "The setting that limits how much one row of a log can count.",
    "off-policy": "Estimated from the log of another way to choose items, without showing the new one to anybody.",
    "interleaving": "A test in which each user sees one list mixed from two models. Their clicks pick a winner.",
    "A/B test": "An experiment in which users are put into groups by chance, and each group gets another treatment.",
    "trend": "The score in each of the job's stored runs.",
    "contribution": "The part of a change that one cause accounts for. The parts add up to the whole change.",
    "mix": "The part of a change that comes from segments growing or shrinking. The rest is within the segments.",
}


def used_in(text: str, words: Mapping[str, str]) -> dict[str, str]:
    """Those of the words that the text has, in the singular or the plural."""
    return {
        word: meaning
        for word, meaning in words.items()
        if re.search(rf"(?<!\w){re.escape(word)}s?(?!\w)", text, re.IGNORECASE)
    }
