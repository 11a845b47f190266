"""The settings that say how lists are scored, and the checks that they fit each other. An evaluation, a backtest and a
monitor share them.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from datetime import timedelta
from typing import Any, TypeVar, cast

from sparkrec.config import kinds
from sparkrec.config.columns import fold_name
from sparkrec.config.common import Zoned
from sparkrec.config.judging import AtCutoff, Judging
from sparkrec.config.options import Flag, Kind, Option
from sparkrec.config.values import WHOLE_LIST, Cutoffs, CutoffsLike, as_ids, as_list, as_plan, as_stored, check_number
from sparkrec.metrics.click_logs import EXPECTED_CLICKS
from sparkrec.metrics.kinds import (
    WEIGHT_COLUMNS,
    Basis,
    Definition,
    Extra,
    GlobalMetric,
    MeanMetric,
    Metric,
    RatioMetric,
)
from sparkrec.metrics.registry import DEFAULT_METRICS, ITEM_GROUP_METRICS, METRICS, at_k
from sparkrec.records import HISTORY, Record
from sparkrec.tasks.evaluate.config.values import (
    BIAS,
    ROLES,
    Baseline,
    EstimatedBias,
    Exclude,
    PositionBias,
    as_baseline,
)

Of = TypeVar("Of", MeanMetric, RatioMetric, GlobalMetric[Any])


_CUTOFFS = Kind(lambda _, k: Cutoffs.parse(k), list[str], "10,20", store=lambda k: [as_stored(each) for each in k.all])
_EXCLUDE = Kind(lambda _, value: as_plan(Exclude, value or {}), Exclude, store=asdict)
_BASELINES = "Simple models to compare with, built from train: popular, recent_popular, buy_again or random."

# The grouping of items into head, long tail and cold.
POPULARITY = "popularity"


def _gain(value: object, gain: Any) -> tuple[str, float]:
    """The value is spelled as an id is, so that 2 and 2.0 are one grade. True and False are 1 and 0."""
    word = str(value).strip()
    [word] = as_ids("The values in gains", [{"true": "1", "false": "0"}.get(word.lower(), word)])
    check_number(f"The gain of {word!r}", "" if gain is None else gain)
    return word, float(gain)


class Settings(Judging, Zoned, shared=True):
    k: Option[CutoffsLike, Cutoffs] = Option(
        _CUTOFFS,
        "How many items at the top of each list are scored. Give one cut-off, several, a sweep such as 1..50, or "
        "all for the whole list.",
        default=10,
    )
    threshold: Option[float | None, float | None] = Option(
        kinds.number("GRADE"), "The lowest relevance that counts as relevant.", default=None
    )
    gains: Option[Mapping[Any, float] | None, Mapping[str, float]] = Option(
        kinds.mapping(_gain, float, "VALUE=GAIN,..."),
        "The gain for each value of the relevance column. Use it when the values are letter grades or event types.",
        default=None,
    )
    ordered_truth: Option[bool, bool] = Option(
        kinds.SWITCH,
        "Treat the truth as a ranking. Of its n items, the first gets a gain of n and the last a gain of 1.",
        default=False,
    )
    window: Option[str | timedelta | None, timedelta | None] = Option(
        replace(kinds.DURATION, metavar="30m"),
        "How long after a request the user's events count for it, such as 30m.",
        default=None,
    )
    average: Option[str, str] = Option(
        kinds.choice(("request", "user")),
        "How to average when a user has several lists: request gives every list the same weight, and user gives every "
        "user the same weight.",
        default="request",
    )
    position_bias: Option[str | Iterable[float] | EstimatedBias | None, PositionBias | None] = Option(
        BIAS,
        "The chance that users look at each position, starting with the first, or 1/position. The metric "
        "expected_clicks needs it. In Python you can also pass the result of `position_bias`.",
        default=None,
    )
    max_weight: Option[float | None, float | None] = Option(
        kinds.number("N", 1),
        "The largest weight that a click can have in expected_clicks. A cap lowers the variance but adds bias.",
        default=None,
    )
    score_threshold: Option[float | None, float | None] = Option(
        kinds.number("SCORE"),
        "The lowest score at which a user-item pair counts as predicted relevant, for the confusion matrix.",
        default=None,
    )
    total_users: Option[int | None, int | None] = Option(
        kinds.whole(1),
        "The total number of users, which turns the popularity counts in `items` into shares.",
        default=None,
    )
    baselines: Option[str | Baseline | Iterable[str | Baseline] | None, tuple[Baseline, ...]] = Option(
        kinds.each(as_baseline, Baseline, "popular,...", store=asdict),
        _BASELINES,
        default=None,
        flags=[
            Flag("--baselines", "popular,...", _BASELINES, read=as_list),
            Flag(
                "--fixed",
                "ID,...",
                "Add a baseline that recommends these items to every user.",
                read=lambda ids: [{"kind": "fixed", "items": ids}],
            ),
        ],
    )
    exclude: Option[Exclude | None, Exclude] = Option(
        _EXCLUDE,
        "Items to take out of the lists and the truth.",
        default=None,
        flags=[
            Flag("--exclude-popular", "N", "Remove the N most popular items from the lists and the truth.", "popular"),
            Flag("--exclude-items", "ID,...", "Remove these items from the lists and the truth.", "items"),
            Flag("--exclude-seen", None, "Remove each user's training items from the lists and the truth.", "seen"),
        ],
    )
    control: Option[str | None, str | None] = Option(
        kinds.name("MODEL"), "The model that the others are compared with.", default=None
    )
    item_groups: Option[str | Iterable[str] | None, tuple[str, ...]] = Option(
        kinds.NAMES,
        "Report recall and share of exposure for groups of items. Group by popularity, or by columns of `items`.",
        default=None,
    )
    keep_lists: Option[bool, bool] = Option(
        kinds.SWITCH,
        "Store each user's top k and relevant items with the run, so that it can be inspected later.",
        default=False,
    )
    trust_train: Option[bool, bool] = Option(
        kinds.SWITCH,
        "Accept a train that holds rows of the truth, which is otherwise refused as a leak.",
        default=False,
    )

    @property
    def has_truth(self) -> bool:
        """Without one, the lists are scored by what they hold."""
        return True

    @property
    def default_metrics(self) -> Sequence[str]:
        return [*DEFAULT_METRICS, *[EXPECTED_CLICKS.name] * self.has("position_bias")]

    @property
    def item_group_metrics(self) -> Sequence[Definition]:
        return [metric for metric in ITEM_GROUP_METRICS.values() if self.has_truth or not metric.needs_truth]

    @property
    def own_metrics(self) -> tuple[Metric, ...]:
        return cast(tuple[Metric, ...], self._values["own_metrics"])

    @property
    def baseline_names(self) -> Sequence[str]:
        return [baseline.name for baseline in self.baselines]

    def cutoffs_of(self, metric: Definition) -> Sequence[int]:
        return self.k.of(metric) if self.fits("k") else ()

    @property
    def inputs(self) -> Collection[str]:
        """Settings without their sources are taken to have every input."""
        return ROLES

    def settle(self) -> Iterator[str]:
        asked: Sequence[Definition | Metric | AtCutoff] = self.metrics
        own = tuple(dict.fromkeys(metric for metric in asked if isinstance(metric, Metric)))
        metrics = self._definitions(asked)
        self._values |= {
            "metrics": tuple(dict.fromkeys(each.metric if isinstance(each, AtCutoff) else each for each in metrics)),
            "k": self._with_own_cutoffs(metrics),
            "own_metrics": own,
            "item_groups": self._groupings(),
        }
        yield from faults(self)
        yield from self.settle_gate()

    def _definitions(self, asked: Sequence[Definition | Metric | AtCutoff]) -> list[Definition | AtCutoff]:
        """Returns the metrics that were asked for, or else the default ones, and those that a sweep needs."""
        defaults = [METRICS[name] for name in self.default_metrics]
        metrics = [metric.definition() if isinstance(metric, Metric) else metric for metric in asked] or [
            metric for metric in defaults if not (metric.divides_by_k and WHOLE_LIST in self.k.all)
        ]
        if self.follows_f1:
            metrics += [METRICS["precision"], *([] if METRICS["maf1"] in metrics else [METRICS["f1"]])]
        return metrics

    def _with_own_cutoffs(self, metrics: Sequence[Definition | AtCutoff]) -> Cutoffs:
        own = defaultdict(set)
        for each in (each for each in metrics if isinstance(each, AtCutoff)):
            own[each.name].add(each.k)
        plain = [each.name for each in metrics if isinstance(each, Definition) and each.has_cutoff]
        return self.k.with_own(own, plain) if own else self.k

    def _groupings(self) -> tuple[str, ...]:
        """Those that were asked for, and those that only a rule names."""
        asked = set(map(fold_name, self.item_groups))
        of_rules = {fold_name(rule.item_group[0]): rule.item_group[0] for rule in self.gate if rule.item_group}
        return (*self.item_groups, *(name for folded, name in of_rules.items() if folded not in asked))

    def describe(self) -> Record:
        further = {"named_k": list(map(as_stored, self.k.named)), "own_metrics": list(map(asdict, self.own_metrics))}
        figures = [at_k(name, as_stored(k)) for name, cutoffs in self.k.by_metric.items() for k in cutoffs]
        return self.stored(Settings.options) | further | {"metrics_at_k": figures}

    def of_kind(self, kind: type[Of], *bases: Basis) -> list[Of]:
        """The job's metrics of one kind, and if any are given, on those bases."""
        return [metric for metric in self.metrics if isinstance(metric, kind) and metric.basis in (bases or Basis)]

    def reads(self, *bases: Basis) -> bool:
        return any(metric.basis in bases for metric in self.metrics)

    def wants(self, extra: Extra) -> bool:
        return any(extra in metric.extras for metric in self.metrics)

    @property
    def follows_f1(self) -> bool:
        """Whether the run finds the k at which F1 peaks."""
        return self.k.is_sweep and self.has_truth

    @property
    def reads_lists(self) -> bool:
        return any(metric.reads_lists for metric in self.metrics)

    @property
    def reads_value(self) -> bool:
        return any(metric.reads_value for metric in self.metrics)

    @property
    def reads_scores(self) -> bool:
        return self.reads(Basis.SCORES) or self.score_threshold is not None

    @property
    def needs_scores(self) -> bool:
        """Whether a metric reads the models' scores themselves, and not only their order."""
        return self.reads_scores or self.reads(Basis.RATINGS)

    @property
    def reads_every_item(self) -> bool:
        """Whether all lists' top k and all relevant items are needed, beside the hits."""
        return self.keep_lists or bool(self.item_groups)

    @property
    def reads_every_list(self) -> bool:
        """Whether the lists of users without truth are read too."""
        # A request without a click counts towards expected_clicks.
        counts_all = self.reads(Basis.EXPOSURE) or EXPECTED_CLICKS in self.metrics
        return self.reads_every_item or counts_all or not self.has_truth


# An own metric's name becomes a column of `user_metrics`, beside these.
_TAKEN_NAMES = {
    *("run_id", "attempt_id", "name", "as_of", "model", "user_id", "request_id", "k"),
    *("n_relevant", "n_recommended", "hits", "user", "request", "segments", "segment", "segment_value"),
    *WEIGHT_COLUMNS,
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
        for metric in (
            metric for metric in settings.metrics if metric.divides_by_k and WHOLE_LIST in settings.k.of(metric)
        ):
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
