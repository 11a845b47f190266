"""Finds what each rule of a run is judged on, and whether that figure can stand for the model."""

from collections.abc import Iterator, Mapping, Sequence

from sparkrec.config.columns import fold_name
from sparkrec.config.rule import PREVIOUS, Rule
from sparkrec.findings.decisions import GateRow
from sparkrec.findings.verdict import SKIPPED
from sparkrec.records import EVERYONE
from sparkrec.stats.contrasts import Contrast
from sparkrec.stats.estimates import Estimate
from sparkrec.stats.gate import NO_PREVIOUS_RUN, Evidence, Judge, share_metric_of, without_repeats
from sparkrec.stats.groups import Group
from sparkrec.stats.measured import Compared, Measured
from sparkrec.stats.reasons import counted
from sparkrec.tasks.evaluate.config.settings import Settings

# A figure that leaves out the hard cases flatters its model. So a pass needs a value for this share of what the
# control has one for, and for this share of the rated pairs, unless a rule of its own says how much is enough.
SHARE_OF_CONTROL, SHARE_OF_RATED = 0.95, 0.5


def judge(
    settings: Settings, models: Sequence[str], measured: Sequence[Measured], compared: Sequence[Compared]
) -> list[GateRow]:
    """The rows of `gates`."""
    rows = []
    for rule in settings.gate:
        metric, figure = settings.metric(rule.metric), (rule.metric, rule.k)
        own = {each.group: each for each in measured if (each.metric.name, each.group.k) == figure}
        paired = {each.group: each for each in compared if (each.metric.name, each.group.k) == figure}
        for model in settings.models_of(rule, models):
            if rule.against == PREVIOUS:
                # This stands unless a later step finds a previous run.
                rows.append(Judge(rule, metric, model).unjudged(SKIPPED, NO_PREVIOUS_RUN))
                continue
            is_excused = any(
                other.metric == share_metric_of(metric) and model in settings.models_of(other, models)
                for other in settings.gate
            )
            evidence = _evidence(rule, model, settings.control, own, paired, is_excused)
            rows += Judge(rule, metric, model, settings.control).rows(list(evidence))
    return without_repeats(rows)


def _evidence(
    rule: Rule,
    model: str,
    control: str | None,
    own: Mapping[Group, Measured],
    paired: Mapping[Group, Compared],
    is_excused: bool,
) -> Iterator[Evidence]:
    for name, segment in {fold_name(segment): segment for segment in rule.segments}.items():
        groups = [group for group in own if group.model == model and fold_name(group.segment) == name]
        if not groups:
            yield Evidence(segment, EVERYONE, 0, Estimate())
        for group in groups:
            ours, place = own[group], (group.segment, group.segment_value)
            theirs = None if control is None else own.get(group._replace(model=control))
            both = paired.get(group) if rule.max_drop is not None else None
            too_partial = None if is_excused else _too_partial(ours, theirs, both)
            found: Estimate | Contrast = ours.estimate
            users, unlike = ours.users, None
            if rule.max_drop is not None and theirs and not ours.metric.has_segments:
                found, unlike = _plain_contrast(ours, theirs), _unlike(ours, theirs)
            elif rule.max_drop is not None:
                found, users = (both.contrast, both.users) if both else (Contrast(), 0)
            yield Evidence(*place, users, found, too_partial, unlike, theirs.users if theirs else 0)


def _plain_contrast(ours: Measured, theirs: Measured) -> Contrast:
    value, control = ours.estimate.value, theirs.estimate.value
    return Contrast() if value is None or control is None else Contrast(value - control, control)


def _size(figure: Measured | Compared) -> tuple[int, str]:
    if figure.pairs is not None and figure.metric.has_segments:
        return figure.pairs, "pair"
    return (figure.users, "user") if figure.requests is None else (figure.requests, "request")


def _too_partial(ours: Measured, theirs: Measured | None, both: Compared | None) -> str | None:
    size, thing = _size(both or ours)
    if theirs and size < SHARE_OF_CONTROL * _size(theirs)[0]:
        whole = f"{theirs.group.model}'s {_size(theirs)[0]:,}"
    elif not both and ours.rated and size < SHARE_OF_RATED * ours.rated:
        whole = f"the {ours.rated:,} that are rated"
    else:
        return None
    return (
        f"the figure is over only {counted(size, thing)} of {whole}; "
        f"if that is enough, say so with a rule on {share_metric_of(ours.metric)}"
    )


def _unlike(ours: Measured, theirs: Measured) -> str | None:
    """A value for all pairs together, such as AUC, cannot be narrowed to the pairs that both models score."""
    if ours.pairs is None or (ours.users, ours.pairs, ours.sample_id) == (theirs.users, theirs.pairs, theirs.sample_id):
        return None
    return (
        f"{ours.group.model} and {theirs.group.model} score different pairs ({ours.pairs:,} and {theirs.pairs:,}), "
        "so their values cannot be compared; score the same pairs with both"
    )
