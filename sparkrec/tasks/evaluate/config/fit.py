"""Whether the settings fit each other, the inputs and the models."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from sparkrec.config import limits
from sparkrec.config.columns import fold_name
from sparkrec.config.cutoffs import WHOLE_LIST, as_stored
from sparkrec.config.rule import Rule
from sparkrec.errors import ConfigError, suggest
from sparkrec.metrics.kinds import MeanMetric
from sparkrec.metrics.registry import ALL, METRICS
from sparkrec.records import EVERYONE, HISTORY
from sparkrec.secrets import redact

if TYPE_CHECKING:
    from sparkrec.tasks.evaluate.config.settings import Settings

# The grouping of items into head, long tail and cold.
POPULARITY = "popularity"

# An own metric's name becomes a column of `user_metrics`, beside these.
_TAKEN_NAMES = {
    *("run_id", "attempt_id", "name", "as_of", "model", "user_id", "request_id", "k"),
    *("n_relevant", "n_recommended", "hits", "user", "request", "segments", "segment", "segment_value"),
    *METRICS,
    *(metric.column for metric in METRICS.values() if isinstance(metric, MeanMetric)),
}


def faults(settings: Settings, inputs: Collection[str], unfit: Collection[str]) -> Iterator[str]:
    """`unfit` names the settings that could not be read."""
    if settings.ordered_truth and settings.threshold is not None:
        yield "Every item of an ordered truth is relevant. Drop threshold or ordered_truth."
    if settings.ordered_truth and settings.gains:
        yield "An ordered truth takes its gains from the order. Drop gains or ordered_truth."
    if settings.ordered_truth and settings.window:
        yield "A window takes the user's events as they come, so they are no ranking. Drop window or ordered_truth."
    if settings.reads_every_item and not settings.reads_lists and "metrics" not in unfit:
        asked = "keep_lists" if settings.keep_lists else "item_groups"
        yield f"{asked} is about ranked lists, but no metric of the job ranks. Add one, such as recall, or drop it."
    yield from _own_metric_faults(settings)
    yield from _input_faults(settings, inputs)
    if WHOLE_LIST in settings.k.all:
        for metric in (metric for metric in settings.metrics if metric.divides_by_k):
            yield f"The metric {metric.name} depends on k, so it has no value at k='all'. Give k as a number."
        if "candidates" not in inputs and any(baseline.kind != "fixed" for baseline in settings.baselines):
            yield "With k='all' a baseline would list the whole catalogue. Give k as a number, or `candidates`."
    for rule in settings.gate:
        yield from _rule_faults(settings, rule, inputs, unfit)


def _own_metric_faults(settings: Settings) -> Iterator[str]:
    for name, count in Counter(metric.name for metric in settings.own_metrics).items():
        if name in _TAKEN_NAMES:
            yield f"A built-in metric or a stored column is called {name!r}. Give your own metric another name."
        elif count > 1:
            yield f"Two metrics are called {name!r}. Name them apart."


def _input_faults(settings: Settings, inputs: Collection[str]) -> Iterator[str]:
    needs: list[tuple[str, tuple[str, ...]]] = [
        *((f"The metric {metric.name}", metric.needs) for metric in settings.metrics if metric.needs),
        *((f"The baseline {b.kind}", ("train",)) for b in settings.baselines if b.kind != "fixed"),
    ]
    if HISTORY in settings.segment_by:
        needs.append((f"The segment {HISTORY!r}", ("train", "segments")))
    if settings.exclude.popular or settings.exclude.seen:
        needs.append(("Excluding popular or seen items", ("train",)))
    for name in settings.item_groups:
        needs.append(
            (f"Grouping items by {name!r}", ("train", "items") if fold_name(name) == POPULARITY else ("items",))
        )
    if settings.window:
        needs.append(("A window", ("truth",)))
    for who, either in needs:
        if not set(either) & set(inputs):
            yield f"{who} needs the input {' or '.join(f'`{name}`' for name in either)}."


def _rule_faults(settings: Settings, rule: Rule, inputs: Collection[str], unfit: Collection[str]) -> Iterator[str]:
    asked, about = {metric.name: metric for metric in settings.metrics}, f"The rule on {rule.metric}"
    metric = asked.get(rule.metric) or METRICS.get(rule.metric)
    if metric is None:
        if "metrics" not in unfit:
            yield f"There is no metric {rule.metric!r}. {suggest(rule.metric, [*asked, *METRICS])}"
        return
    if metric.name not in asked and "metrics" not in unfit:
        yield f"{about} names a metric that the job lacks. Add it to `metrics`."
    cutoffs = [as_stored(k) or ALL for k in settings.k.all]
    if not metric.has_cutoff and rule.k is not None:
        yield f"{about} has a k, but that metric has no cut-off."
    elif metric.has_cutoff and "k" not in unfit:
        if rule.k is None and len(cutoffs) > 1:
            yield f"{about} must say which k it means, as in {rule.metric}@{as_stored(settings.k.named[0]) or ALL}."
        elif rule.k is not None and rule.k not in cutoffs:
            yield f"{about} has k = {rule.k}, which the job lacks. Add it to `k`."
    if rule.needs_control and settings.control in (None, rule.model):
        yield f"{about} has a max_drop, so it needs a `control` other than its model."
    known = set(map(fold_name, settings.segment_by))
    for segment in set(rule.segments) - {EVERYONE}:
        if not metric.has_segments:
            yield f"{about} names the segment {segment!r}, but that metric has a value only for everyone."
        elif fold_name(segment) not in known and (known or "segments" not in inputs):
            yield f"{about} names the segment {segment!r}, which the job lacks. Add it to `segment_by`."


def model_faults(settings: Settings, given: Sequence[str | None]) -> Iterator[str]:
    """`given` has None for a source whose models only its rows can tell."""
    models = [*(name for name in given if name is not None), *(baseline.name for baseline in settings.baselines)]
    for name in (name for name in models if not isinstance(name, str) or not name.strip()):
        yield f"A model's name must be text that is not blank, not {name!r}."
        return
    for name in (name for name in models if redact(name) != name):
        yield f"The model's name {name!r} holds a login or a token, which would be stored. Give it a plain name."
    yield from (f"Two models are called {name!r}. Name them apart." for name, n in Counter(models).items() if n > 1)
    if len(models) > limits.MAX_MODELS:
        yield f"There are more than {limits.MAX_MODELS} models. Evaluate them in several runs."
    if None in given:
        return
    if not models:
        yield "There is nothing to evaluate. Give recommendations, or a baseline."
    for what, wanted in [("control", settings.control), *(("A rule's model", rule.model) for rule in settings.gate)]:
        if wanted is not None and wanted not in models:
            yield f"{what} is {wanted!r}, but there is no such model. {suggest(str(wanted), models)}"
    if any(not settings.models_of(rule, models) for rule in settings.gate):
        yield "A rule has no model to judge but the control and the baselines. Give its `model`."


def check_summary_size(settings: Settings, models: int, segment_values: int) -> None:
    rows = models * (segment_values + 1) * len(settings.metrics) * len(settings.k.all)
    if rows > limits.MAX_SUMMARY_ROWS:
        raise ConfigError(
            f"Models x segment values x metrics x cut-offs come to {rows:,} summary rows, and the limit is "
            f"{limits.MAX_SUMMARY_ROWS:,}. Ask for fewer, or for some of them in a run of their own."
        )
