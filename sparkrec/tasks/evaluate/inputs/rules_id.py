"""The rules that an evaluation is scored by: all that changes a score without the model changing."""

from collections.abc import Mapping
from dataclasses import dataclass

from sparkrec.config.columns import fold_name
from sparkrec.config.dates import show_duration
from sparkrec.config.identity import hash_of, source_rule
from sparkrec.data.input import Input, filter_rule, origin_of
from sparkrec.metrics.click_logs import EXPECTED_CLICKS
from sparkrec.metrics.kinds import Definition, MeanMetric
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.inputs.align import Aligned
from sparkrec.tasks.evaluate.inputs.sources import Opened
from sparkrec.tasks.split.config import split_rule


@dataclass(frozen=True)
class ScoringRules:
    """`in_force` has each rule by name, with None or False for one that is not used.

    `value` names the truth's column of that role. It is a rule only for the metrics that read it.
    """

    in_force: Mapping[str, object]
    value: str | None = None

    @property
    def id(self) -> str:
        return hash_of(self.in_force)

    def id_of(self, metric: Definition) -> str:
        """Returns the hash for a metric's rows. It also covers the formula of a user's own, which can change."""
        formula = [metric.per_hit, metric.per_user] if isinstance(metric, MeanMetric) and metric.is_own else None
        return hash_of({**self.in_force, "formula": formula, "value": self.value if metric.reads_value else None})


def scoring_rules(opened: Opened, aligned: Aligned, settings: Settings) -> ScoringRules:
    truth, population, relevance = opened.truth.input, opened.population, aligned.truth.relevance
    is_served, has_requests = aligned.population.is_served_only, aligned.keys.request is not None
    has_clicks = EXPECTED_CLICKS in settings.metrics
    value, weight = map(aligned.truth.layout.column, ("value", "weight"))
    return ScoringRules(
        {
            "threshold": None if settings.threshold is None else float(settings.threshold),
            "gains": dict(settings.gains) or None,
            "ordered_truth": settings.ordered_truth,
            "relevance": relevance and fold_name(relevance.name),
            "population": "given" if isinstance(population, Input) else population and population.value,
            "population_of": _population_rule(population, aligned) if isinstance(population, Input) else None,
            "served_by": sorted(model.name for model in aligned.models) if is_served else None,
            "exclude": vars(settings.exclude) if settings.exclude else None,
            "split": (split_rule(truth.split) or origin_of(truth, "split")) if settings.has_truth else None,
            "truth_filter": filter_rule(truth) if settings.has_truth else None,
            "requests": sorted(_request_names(opened)) if has_requests else None,
            "average": settings.average if has_requests else None,
            "window": settings.window and show_duration(settings.window),
            "timezone": settings.timezone if settings.window and settings.timezone != "UTC" else None,
            "position_bias": str(settings.position_bias) if has_clicks else None,
            "max_weight": float(settings.max_weight) if has_clicks and settings.max_weight else None,
            "candidates": opened.candidates and _candidates_rule(opened.candidates.input),
            "category_sep": opened.items and opened.items.fields[0].spelling.category_sep,
        }
        | ({} if settings.has_truth else {"without_truth": True})
        | ({"weight": fold_name(weight.name)} if weight else {}),
        fold_name(value.name) if value else None,
    )


def _candidates_rule(given: Input) -> object:
    """How the candidates were sampled, wherever they have been kept since; otherwise their source."""
    name, row_filter = source_rule(given.record)
    return [origin_of(given, "candidates") or name, row_filter]


def _request_names(opened: Opened) -> set[str]:
    """The truth's name for the request where it has one, so that one more model changes nothing."""
    layouts = [opened.truth] if opened.truth.request else opened.lists
    return {fold_name(layout.request.name) for layout in layouts if layout.request}


def _population_rule(given: Input, aligned: Aligned) -> object:
    """Its source's name, or where it has none, its ids. Those who are due a list are other users every night."""
    users = aligned.population.users
    if given.record["data"] != "DataFrame" or users is None or aligned.truth.is_roster:
        return source_rule(given.record)
    return users.selectExpr("bit_xor(xxhash64(string(user)))").collect()[0][0]
