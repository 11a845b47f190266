"""What each metric means, from the registry."""

from sparkrec.errors import ConfigError, suggest
from sparkrec.metrics.business import MEASURES
from sparkrec.metrics.kinds import Basis, Definition, MeanMetric
from sparkrec.metrics.ranking import SYMBOLS
from sparkrec.metrics.registry import DEFAULT_METRICS, METRICS
from sparkrec.report.section import Section

GROUPS = {
    "Ranking": (Basis.HITS, Basis.SERVICE),
    "Logs of what was shown": (Basis.JUDGED,),
    "Variety and discovery": (Basis.EXPOSURE, Basis.POPULARITY, Basis.LIKENESS, Basis.HISTORY),
    "Whether lists are fit to serve": (Basis.LIST, Basis.CATALOGUE),
    "Predicted ratings and scores": (Basis.RATINGS, Basis.SCORES),
    "Off-policy estimates": (Basis.LOG,),
}
BUSINESS = "Business effect"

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
        Section(title, ["", ""], [[m.name, m.meaning] for m in METRICS.values() if m.basis in bases], labels=2)
        for title, bases in GROUPS.items()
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
