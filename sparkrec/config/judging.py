"""The options of every task that measures models and can gate them, and whether its rules fit the rest."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

from sparkrec.config import kinds, limits
from sparkrec.config.columns import fold_name
from sparkrec.config.document import parse_value
from sparkrec.config.options import Config, Flag, Option
from sparkrec.config.rule import PREVIOUS, Rule
from sparkrec.config.values import Cutoffs, as_plan, as_stored, pairs
from sparkrec.errors import ConfigError, suggest
from sparkrec.metrics.business import MEASURES
from sparkrec.metrics.kinds import Definition, Metric
from sparkrec.metrics.registry import ALL, ITEM_GROUP_METRICS, METRICS, find_metric
from sparkrec.records import EVERYONE
from sparkrec.secrets import redact


@dataclass(frozen=True)
class AtCutoff:
    """A metric that was asked for at a cut-off of its own, as in recall@500."""

    metric: Definition
    k: int

    @property
    def name(self) -> str:
        return self.metric.name


def _metric(value: object) -> Definition | Metric | AtCutoff:
    if isinstance(value, Metric | Mapping):
        return as_plan(Metric, value)
    name, has_k, k = str(value).partition("@")
    metric = find_metric(name)
    if not has_k:
        return metric
    if not metric.has_cutoff:
        raise ConfigError(f"The metric {metric.name} has no cut-off. Write it without @{k}.")
    if len(cutoffs := Cutoffs.parse([k.strip()]).all) > 1:
        raise ConfigError(f"A metric's own cut-off is one value, as in {metric.name}@10. Give a sweep as `k`.")
    return AtCutoff(metric, cutoffs[0])


_EACH_METRIC = kinds.each(_metric, str | Metric, "NAME,...", store=lambda metric: metric.name)


def _metrics(name: str, given: object) -> object:
    if not (parsed := _EACH_METRIC.parse(name, given)) and given is not None:
        raise ConfigError("Name at least one metric, or leave `metrics` out.")
    return parsed


METRIC_NAMES = replace(_EACH_METRIC, parse=_metrics, read=lambda text: parse_value(text, "--metrics") or [])
_RULES = kinds.each(partial(as_plan, Rule), Rule, "", store=asdict)
_RULE_FLAG = Flag(
    "--gate",
    "KEY=VALUE,...",
    "A rule of the gate, such as metric=NAME,max_drop=1%, or a mapping as in a job file. Repeat the flag for each "
    "rule.",
    read=lambda texts: [parse_value(text, "--gate") if text.startswith("{") else pairs(text) for text in texts],
    is_repeated=True,
)


class Judging(Config, shared=True):
    """A task says through the properties below what its rules can name."""

    metrics: Option[str | Iterable[str | Metric] | None, tuple[Definition, ...]] = Option(
        METRIC_NAMES,
        "The metrics to compute: names that `sparkrec metrics` lists, or metrics of your own. A name such as "
        "recall@500 has that cut-off in place of k.",
        default=None,
    )
    segment_by: Option[str | Iterable[str] | None, tuple[str, ...]] = Option(
        kinds.NAMES,
        "What to break the results down by: columns of `segments` or of the recommendations, or the built-in segments "
        "history and list_length. The default is every column of `segments`.",
        default=None,
    )
    gate: Option[Rule | Iterable[Rule] | None, tuple[Rule, ...]] = Option(
        _RULES, "The rules that a model must meet for the run to pass.", default=None, flags=[_RULE_FLAG]
    )
    trust_ids: Option[bool, bool] = Option(
        kinds.SWITCH,
        "Accept the ids as they are, even if they do not match between inputs or only nearly match.",
        default=False,
    )

    @property
    def control(self) -> str | None:
        """The model that the others are compared with."""
        return self._values.get("control")

    @property
    def is_paired(self) -> bool:
        """Whether every model is measured on the same users, and so is expected to have as many as the control."""
        return True

    @property
    def baseline_names(self) -> Sequence[str]:
        return ()

    def cutoffs_of(self, metric: Definition) -> Sequence[int]:
        """Returns the metric's cut-offs. There are none where they could not be read, or the task has none."""
        return ()

    @property
    def own_segments(self) -> Collection[str]:
        """The segments that the task makes itself."""
        return ()

    @property
    def item_group_metrics(self) -> Sequence[Definition]:
        """What the task measures of each group of items."""
        return ()

    @property
    def judges_its_input(self) -> bool:
        """Whether the input is itself what may ship, and no sample. Then chance has no part in meeting a rule."""
        return False

    @property
    def rules_against_previous(self) -> list[Rule]:
        return [rule for rule in self.gate if rule.against == PREVIOUS]

    @property
    def inputs(self) -> Collection[str]:
        """The optional inputs that are there."""
        return [name for name, option in self.options.items() if option.kind.sources and self.has(name)]

    def metric(self, name: str) -> Definition:
        return next(metric for metric in (*self.metrics, *self.item_group_metrics) if metric.name == name)

    def models_of(self, rule: Rule, models: Sequence[str]) -> list[str]:
        """The models that a rule judges."""
        others = {self.control, *self.baseline_names}
        return [rule.model] if rule.model else [model for model in models if model not in others]

    def settle_gate(self) -> Iterator[str]:
        """Afterwards a rule's k is as in the tables: a number, or None for no cut-off."""
        faults = [fault for rule in self.gate for fault in self._rule_faults(rule)]
        if not faults and self.fits("metrics", "k"):
            self._values["gate"] = tuple(map(self._with_cutoff, self.gate))
        yield from faults

    def _with_cutoff(self, rule: Rule) -> Rule:
        metric = self.metric(rule.metric)
        if rule.k is None and metric.has_cutoff and (cutoffs := self.cutoffs_of(metric)):
            return replace(rule, k=as_stored(cutoffs[-1]))
        return replace(rule, k=None) if rule.k == ALL else rule

    def _rule_faults(self, rule: Rule) -> Iterator[str]:
        asked, about = {metric.name: metric for metric in self.metrics}, f"The rule on {rule.metric}"
        if rule.item_group:
            asked = {metric.name: metric for metric in self.item_group_metrics}
            if rule.metric not in asked:
                only = f"only {' and '.join(asked)}" if asked else "nothing"
                yield f"{about} has an item_group, but this job measures {only} of a group of items."
                return
        metric = asked.get(rule.metric) or METRICS.get(rule.metric)
        if metric is None and rule.metric in ITEM_GROUP_METRICS:
            yield f"{about} must say which items it means, as in item_group=('seller_size', 'small')."
            return
        if metric is None:
            if rule.metric in MEASURES:
                yield f"{about} is about an A/B test, so it belongs in the `gate` of the job's `impact` block."
            elif self.fits("metrics"):
                yield f"There is no metric {rule.metric!r}. {suggest(rule.metric, [*asked, *METRICS])}"
            return
        if metric.name not in asked and self.fits("metrics"):
            yield f"{about} names a metric that the job does not compute. Add it to `metrics`."
        cutoffs = [as_stored(k) or ALL for k in self.cutoffs_of(metric)]
        if not metric.has_cutoff and rule.k is not None:
            yield f"{about} has a k, but that metric has no cut-off."
        elif metric.has_cutoff and rule.k is None and len(cutoffs) > 1:
            yield f"{about} must say which k it means, as in {rule.metric}@{cutoffs[-1]}."
        elif metric.has_cutoff and rule.k is not None and cutoffs and rule.k not in cutoffs:
            yield (
                f"{about} has k = {rule.k}, which the job does not have. Add it to `k`, or {rule.metric}@{rule.k} to "
                "`metrics`."
            )
        if rule.needs_control and self.control in (None, rule.model):
            yield f"{about} has a {rule.kind}, so it needs a `control` other than its model."
        named = set(map(fold_name, self.segment_by))
        for segment in set(rule.segment_names) - {EVERYONE}:
            is_known = fold_name(segment) in (*named, *self.own_segments) or (not named and "segments" in self.inputs)
            if not metric.has_segments:
                yield f"{about} names the segment {segment!r}, but that metric cannot be broken down by segment."
            elif not is_known:
                yield f"{about} names the segment {segment!r}, which the job does not have. Add it to `segment_by`."

    def model_faults(self, given: Sequence[str | None]) -> Iterator[str]:
        """`given` has None for a source whose models only its rows can tell."""
        models = [*(name for name in given if name is not None), *self.baseline_names]
        for name in (name for name in models if not isinstance(name, str) or not name.strip()):
            yield f"A model's name must be text that is not blank, not {name!r}."
            return
        for name in (name for name in models if redact(name) != name):
            yield f"The model's name {name!r} holds a login or a token, which would be stored. Give it a plain name."
        for name in (name for name, count in Counter(models).items() if count > 1):
            yield f"Two models are called {name!r}. Give them different names."
        if len(models) > limits.MAX_MODELS:
            yield f"There are more than {limits.MAX_MODELS} models. Evaluate them in several runs."
        if None in given:
            return
        if not models:
            yield "There is nothing to evaluate. Give recommendations, or a baseline."
        for what, wanted in [("control", self.control), *(("A rule's model", rule.model) for rule in self.gate)]:
            if wanted is not None and wanted not in models:
                yield f"{what} is {wanted!r}, but there is no such model. {suggest(str(wanted), models)}"
        if any(not self.models_of(rule, models) for rule in self.gate):
            yield (
                "A rule has no model to judge, because the job has only the control and baselines. Name one as the "
                "rule's `model`."
            )

    def check_summary_size(self, models: int, segment_values: int) -> None:
        rows = models * (segment_values + 1) * sum(len(self.cutoffs_of(metric)) or 1 for metric in self.metrics)
        if rows > limits.MAX_SUMMARY_ROWS:
            raise ConfigError(
                f"Models x segment values x metrics x cut-offs come to {rows:,} summary rows, and the limit is "
                f"{limits.MAX_SUMMARY_ROWS:,}. Ask for fewer, or spread them over several runs."
            )


def held_to_past_runs(configs: Iterable[Config]) -> Judging | None:
    """The one of a run's tasks that has a rule against earlier runs, if any has."""
    gated = (config for config in configs if isinstance(config, Judging))
    return next((config for config in gated if config.rules_against_previous), None)
