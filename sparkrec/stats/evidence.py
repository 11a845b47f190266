"""Finds what each rule of a run is judged on, and whether that figure can stand for the model."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sparkrec.config.columns import fold_name
from sparkrec.config.judging import Judging
from sparkrec.config.rule import PREVIOUS, Rule
from sparkrec.findings.rows import GateRow
from sparkrec.findings.verdict import NO_LISTS, NO_PREVIOUS_RUN, PASS, SKIPPED, UNRELIABLE
from sparkrec.metrics.kinds import Basis, Definition
from sparkrec.records import EVERYONE
from sparkrec.stats.contrasts import Contrast
from sparkrec.stats.estimates import Estimate, are_equal
from sparkrec.stats.gate import Evidence, Judge, without_repeats
from sparkrec.stats.log_bias import Matches, Unsupported, unsupported
from sparkrec.stats.reasons import counted
from sparkrec.stats.results import Compared, Measured

# A figure that leaves out the hard cases flatters its model. So a pass needs a value for this share of what the
# control has one for, and for this share of the rated pairs, unless a rule of its own says how much is enough.
SHARE_OF_CONTROL, SHARE_OF_RATED = 0.95, 0.5

_FIRST_RUN = "there is no previous run yet, either stored in the job's `output` or given as `previous`"


class Pairing(NamedTuple):
    """A model's figure in one segment value, beside what it is held to: the control, or its own past runs.

    `control_users` is how many users that has here. A `shortfall` says how many of them the figure leaves out, if that
    is too many. A rule on the model's share excuses a shortfall, but not what is `too_partial`.
    """

    own: Measured
    compared: Compared | None = None
    control_users: int = 0
    shortfall: str | None = None
    too_partial: str | None = None


def judge(
    settings: Judging,
    models: Sequence[str],
    measured: Sequence[Measured],
    compared: Sequence[Compared],
    matches: Matches | None = None,
    unit: str = "user",
) -> list[GateRow]:
    """Returns the rows of `gates` for any task's figures. `matches` are for a truth that is a log of what was shown."""
    rows = []
    for rule in settings.gate:
        metric, figure = settings.metric(rule.metric), (rule.metric, rule.k)
        own = {each.group: each for each in measured if (each.metric.name, each.group.k) == figure}
        paired = {each.group: each for each in compared if (each.metric.name, each.group.k) == figure}
        for model in settings.models_of(rule, models):
            pairings = [
                _with_control(
                    figure_of_model,
                    own.get(group._replace(model=settings.control))
                    if settings.control and settings.is_paired and rule.against != PREVIOUS
                    else None,
                    paired.get(group) if rule.needs_control else None,
                )
                for group, figure_of_model in own.items()
                if group.model == model
            ]
            # A margin that passes if unsure asks for chance to be allowed for.
            is_exact = settings.judges_its_input and (rule.margin is None or rule.if_unsure != PASS)
            beyond_the_log = _unsupported(matches or {}, rule, metric, model, settings.control)
            one = Judge(rule, metric, model, settings.control, is_exact, beyond_the_log, unit)
            found = rule_rows(settings, models, one, pairings, rule.segment_names)
            if rule.against == PREVIOUS:
                # A later step judges such a rule, where it finds a previous run. What no bar can mend stands anyway.
                found = [row for row in found if row["reason_code"] in (UNRELIABLE, NO_LISTS)]
                found.append(one.unjudged(SKIPPED, NO_PREVIOUS_RUN, _FIRST_RUN))
            rows += found
    return without_repeats(rows)


def rule_rows(
    settings: Judging, models: Sequence[str], judge: Judge, pairings: Sequence[Pairing], segments: Iterable[str]
) -> list[GateRow]:
    """Returns the rows of one rule for one model, in each value of these segments that the rule covers."""
    rule, share_metric = judge.rule, share_metric_of(judge.metric)
    is_excused = any(
        other.metric == share_metric and judge.model in settings.models_of(other, models) for other in settings.gate
    )
    evidence: list[Evidence] = []
    for segment in segments:
        within = {
            each.own.group.segment_value: _evidence(judge, each, is_excused)
            for each in pairings
            if fold_name(each.own.group.segment) == fold_name(segment)
            and rule.covers(segment, each.own.group.segment_value)
        }
        absent = [value for value in rule.named_values(segment) if value not in within]
        evidence += within.values()
        evidence += [Evidence(segment, value, 0, Estimate()) for value in absent or [EVERYONE] * (not within)]
    return judge.rows(evidence)


def share_metric_of(metric: Definition) -> str:
    """Names the metric that says for which share of the users or pairs a model has a value."""
    return "predicted_share" if metric.basis is Basis.RATINGS else "served_share"


def _unsupported(matches: Matches, rule: Rule, metric: Definition, model: str, control: str | None) -> Unsupported:
    found = unsupported(matches, rule, metric, model, control)
    # What a log's bias helps through a max_drop on such a metric, it makes fail a max_rise.
    is_reversed = rule.max_rise is not None and not metric.lower_is_better
    return Unsupported(passing=found.failing, failing=found.passing) if is_reversed else found


def _evidence(judge: Judge, pairing: Pairing, is_excused: bool) -> Evidence:
    own, too_partial = pairing.own, pairing.too_partial
    if pairing.shortfall and not is_excused and not too_partial:
        too_partial = f"{pairing.shortfall}; if that is enough, say so with a rule on {share_metric_of(own.metric)}"
    compared = pairing.compared or Compared(own.group, own.metric, Contrast(), users=0)
    judged = own if judge.rule.margin is None else compared
    found = judged.estimate if isinstance(judged, Measured) else judged.contrast
    if isinstance(found, Contrast) and (share := found.dominant_share or own.estimate.dominant_share):
        found = Contrast(found.difference, found.control, dominant_share=share)
    elif isinstance(found, Contrast) and judge.is_exact:
        found = Contrast(found.difference, found.control)
    # Before past runs are read, a rule against them has only the model's own users to go by.
    users = own.users if judge.rule.against == PREVIOUS and not pairing.compared else judged.users
    return Evidence(
        own.group.segment,
        own.group.segment_value,
        users,
        found,
        too_partial,
        judged.why_unreliable,
        pairing.control_users,
        own.service,
    )


def _with_control(own: Measured, control: Measured | None, both: Compared | None) -> Pairing:
    shortfall = _shortfall(own, control, both)
    if control and not own.metric.has_segments:
        # Users cannot be paired in such a value, so the two are compared as they are.
        value, other = own.estimate.value, control.estimate.value
        value = other if are_equal(value, other) else value
        contrast = Contrast() if value is None or other is None else Contrast(value - other, other)
        both = Compared(own.group, own.metric, contrast, own.users, why_unreliable=_unlike(own, control))
    return Pairing(own, both, control.users if control else 0, shortfall)


def _size(figure: Measured | Compared) -> tuple[int, str]:
    if figure.pairs is not None and figure.metric.has_segments:
        return figure.pairs, "pair"
    return (figure.users, "user") if figure.requests is None else (figure.requests, "request")


def _shortfall(own: Measured, control: Measured | None, both: Compared | None) -> str | None:
    size, thing = _size(both or own)
    if control and size < SHARE_OF_CONTROL * _size(control)[0]:
        whole = f"{control.group.model}'s {_size(control)[0]:,}"
    elif not both and own.rated and size < SHARE_OF_RATED * own.rated:
        whole = f"the {own.rated:,} that are rated"
    else:
        return None
    return f"the figure covers only {counted(size, thing)} of {whole}"


def _unlike(own: Measured, control: Measured) -> str | None:
    """Says so if two models score different pairs. A value such as AUC cannot be narrowed to those that both score."""
    if own.pairs is None or (own.users, own.pairs, own.sample_id) == (control.users, control.pairs, control.sample_id):
        return None
    return (
        f"{own.group.model} and {control.group.model} score different pairs ({own.pairs:,} and {control.pairs:,}), "
        "so their values cannot be compared; score the same pairs with both"
    )
