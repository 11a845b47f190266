"""Whether the settings fit each other and the inputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from sparkrec.config.columns import fold_name
from sparkrec.config.cutoffs import WHOLE_LIST
from sparkrec.metrics.judged import EXPECTED_CLICKS
from sparkrec.metrics.kinds import MeanMetric
from sparkrec.metrics.registry import ITEM_GROUP_METRICS, METRICS
from sparkrec.records import HISTORY

if TYPE_CHECKING:
    from sparkrec.tasks.evaluate.config.settings import Settings

# The grouping of items into head, long tail and cold.
POPULARITY = "popularity"

# An own metric's name becomes a column of `user_metrics`, beside these.
_TAKEN_NAMES = {
    *("run_id", "attempt_id", "name", "as_of", "model", "user_id", "request_id", "k"),
    *("n_relevant", "n_recommended", "hits", "user", "request", "segments", "segment", "segment_value"),
    *METRICS,
    *ITEM_GROUP_METRICS,
    *(metric.column for metric in METRICS.values() if isinstance(metric, MeanMetric)),
}


def faults(settings: Settings) -> Iterator[str]:
    inputs = settings.inputs
    if settings.ordered_truth and settings.threshold is not None:
        yield "Every item of an ordered truth is relevant. Remove either threshold or ordered_truth."
    if settings.ordered_truth and settings.gains:
        yield "An ordered truth takes its gains from the order. Remove either gains or ordered_truth."
    if settings.ordered_truth and settings.window:
        yield "With a window, the truth is a log of events and not a ranking. Remove either window or ordered_truth."
    if settings.reads_every_item and not settings.reads_lists and settings.fits("metrics"):
        asked = "keep_lists" if settings.keep_lists else "item_groups"
        yield (
            f"{asked} is about ranked lists, but the job has no ranking metric. Add one, such as recall, or remove "
            "this setting."
        )
    for rule in (rule for rule in settings.gate if rule.item_group and settings.fits("k")):
        if rule.k in set(settings.k.all) - set(settings.k.named):
            yield f"A sweep does not measure item groups at each k. For the rule on {rule.metric}, add {rule.k} to `k`."
    if EXPECTED_CLICKS in settings.metrics and not settings.has("position_bias"):
        yield (
            "The metric expected_clicks needs `position_bias`: the chance that each slot is looked at, such as "
            "[1, 0.6, 0.4], or '1/position'. `sparkrec position-bias` estimates it from a shuffled log."
        )
    if EXPECTED_CLICKS in settings.metrics and settings.ordered_truth:
        yield (
            "The metric expected_clicks needs a log of clicks, not a ranking. Remove either the metric or "
            "ordered_truth."
        )
    yield from _own_metric_faults(settings)
    yield from _input_faults(settings, inputs)
    if WHOLE_LIST in settings.k.all:
        for metric in (metric for metric in settings.metrics if metric.divides_by_k):
            yield f"The metric {metric.name} depends on k, so it has no value at k='all'. Give k as a number."
        if "candidates" not in inputs and any(baseline.kind != "fixed" for baseline in settings.baselines):
            yield "With k='all' a baseline would list the whole catalogue. Give k as a number, or `candidates`."


def _own_metric_faults(settings: Settings) -> Iterator[str]:
    for name, count in Counter(metric.name for metric in settings.own_metrics).items():
        if name in _TAKEN_NAMES:
            yield f"A built-in metric or a stored column is called {name!r}. Give your own metric another name."
        elif count > 1:
            yield f"Two metrics are called {name!r}. Give them different names."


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
