"""The settings of an evaluation, and whether they fit its inputs."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from sparkrec.errors import ConfigError, noting, raise_faults, suggest
from sparkrec.metrics.metric import Family, Metric
from sparkrec.metrics.registry import DEFAULT_METRICS, METRICS, find_metric
from sparkrec.records import EVERYONE, Record
from sparkrec.spec import limits
from sparkrec.spec.baseline import Baseline, as_baseline
from sparkrec.spec.columns import fold_name
from sparkrec.spec.cutoffs import Cutoffs
from sparkrec.spec.exclude import Exclude
from sparkrec.spec.rule import Rule
from sparkrec.spec.values import as_list, as_plan, check_name, check_number, check_whole

HISTORY = "history"
SERVED = "served"


@dataclass(frozen=True)
class Settings:
    cutoffs: Cutoffs
    metrics: tuple[Metric, ...]
    threshold: float | None
    ordered_truth: bool
    trust_ids: bool
    baselines: tuple[Baseline, ...]
    exclude: Exclude
    control: str | None
    segment_by: tuple[str, ...]
    gate: tuple[Rule, ...]
    score_threshold: float | None
    total_users: int | None

    @classmethod
    def parse(cls, given: Record, inputs: Collection[str], models: Sequence[str | None]) -> "Settings":
        """`given` has `evaluate`'s arguments, `inputs` names the optional inputs that are there, and `models`
        has None for a source whose models only its rows can tell. Raises all faults at once."""
        faults: list[str] = []

        def checked(parser: Callable[[Any], Any], value: object) -> Any:
            with noting(faults):
                return parser(value)

        def each(parser: Callable[[Any], Any], values: object) -> tuple[Any, ...]:
            return tuple(filter(None, [checked(parser, value) for value in as_list(values)]))

        cutoffs = checked(Cutoffs.parse, given["k"])
        names = DEFAULT_METRICS if given["metrics"] is None else as_list(given["metrics"])
        if not names:
            faults.append("Name at least one metric, or leave `metrics` out.")
        if cutoffs and cutoffs.is_sweep:
            names = [*names, "precision", *([] if "maf1" in names else ["f1"])]
        checked(lambda value: check_number("threshold", value), given["threshold"])
        checked(lambda value: check_number("score_threshold", value), given["score_threshold"])
        checked(lambda value: check_whole("total_users", value, 1), given["total_users"])
        settings = cls(
            cutoffs,
            tuple(dict.fromkeys(each(lambda name: find_metric(str(name)), names))),
            given["threshold"],
            bool(given["ordered_truth"]),
            bool(given["trust_ids"]),
            each(as_baseline, given["baselines"]),
            checked(lambda value: as_plan(Exclude, value), given["exclude"] or {}) or Exclude(),
            given["control"],
            each(str, given["segment_by"]),
            each(lambda rule: as_plan(Rule, rule), given["gate"]),
            given["score_threshold"],
            given["total_users"],
        )
        faults.extend(settings._input_faults(inputs))
        for rule in settings.gate:
            faults.extend(settings._rule_faults(rule, inputs))
        with noting(faults):
            settings.check_models(models)
        raise_faults(faults)
        return replace(settings, gate=tuple(map(settings._with_cutoff, settings.gate)))

    @property
    def max_k(self) -> int:
        return self.cutoffs.all[-1]

    def of_family(self, *families: Family) -> list[Metric]:
        return [metric for metric in self.metrics if metric.family in families]

    @property
    def judges_lists(self) -> bool:
        return any(metric.has_cutoff for metric in self.metrics)

    @property
    def judges_scores(self) -> bool:
        return bool(self.of_family(Family.ROC)) or self.score_threshold is not None

    def describe(self) -> Record:
        described = asdict(replace(self, metrics=()))
        cutoffs = described.pop("cutoffs")
        names = [metric.name for metric in self.metrics]
        return described | {"k": cutoffs["all"], "named_k": cutoffs["named"], "metrics": names}

    def check_models(self, given: Sequence[str | None]) -> None:
        models = [*(name for name in given if name is not None), *(b.name for b in self.baselines)]
        for name in models:
            check_name("A model's name", name)
        faults = [f"Two models are called {name!r}. Name them apart." for name, n in Counter(models).items() if n > 1]
        if len(models) > limits.MAX_MODELS:
            faults.append(f"There are more than {limits.MAX_MODELS} models. Evaluate them in several runs.")
        if None not in given:
            if not models:
                faults.append("There is nothing to evaluate. Give recommendations, or a baseline.")
            wanted = [("control", self.control), *(("A rule's model", rule.model) for rule in self.gate)]
            faults.extend(
                f"{what} is {name!r}, but there is no such model. {suggest(str(name), models)}"
                for what, name in wanted
                if name is not None and name not in models
            )
            if any(not self.models_of(rule, models) for rule in self.gate):
                faults.append("A rule has no model to judge but the control and the baselines. Give its `model`.")
        raise_faults(faults)

    def models_of(self, rule: Rule, models: Sequence[str]) -> list[str]:
        others = {self.control, *(baseline.name for baseline in self.baselines)}
        return [rule.model] if rule.model else [model for model in models if model not in others]

    def _input_faults(self, inputs: Collection[str]) -> Iterator[str]:
        if self.ordered_truth and self.threshold is not None:
            yield "Every item of an ordered truth is relevant. Drop threshold or ordered_truth."
        needs: list[tuple[str, tuple[str, ...]]] = [
            *((f"The metric {metric.name}", metric.needs) for metric in self.metrics if metric.needs),
            *((f"The baseline {b.kind}", ("train",)) for b in self.baselines if b.kind != "fixed"),
            *((f"The segment {name!r}", ("segments",)) for name in self.segment_by if name != HISTORY),
        ]
        if HISTORY in self.segment_by:
            needs.append((f"The segment {HISTORY!r}", ("train", "segments")))
        if self.exclude.popular or self.exclude.seen:
            needs.append(("Excluding popular or seen items", ("train",)))
        for who, either in needs:
            if not set(either) & set(inputs):
                yield f"{who} needs the input {' or '.join(f'`{name}`' for name in either)}."

    def _rule_faults(self, rule: Rule, inputs: Collection[str]) -> Iterator[str]:
        metric, about = METRICS[rule.metric], f"The rule on {rule.metric}"
        if metric not in self.metrics:
            yield f"{about} names a metric that the job lacks. Add it to `metrics`."
        if not metric.has_cutoff and rule.k is not None:
            yield f"{about} has a k, but that metric has no cut-off."
        elif metric.has_cutoff and self.cutoffs:
            if rule.k is None and len(self.cutoffs.all) > 1:
                yield f"{about} must say which k it means, as in {rule.metric}@{self.cutoffs.named[0]}."
            elif rule.k is not None and rule.k not in self.cutoffs.all:
                yield f"{about} has k = {rule.k}, which the job lacks. Add it to `k`."
        if rule.max_drop is not None and self.control in (None, rule.model):
            yield f"{about} has a max_drop, so it needs a `control` other than its model."
        known = set(map(fold_name, self.segment_by))
        for segment in set(rule.segments) - {EVERYONE}:
            if not metric.has_segments:
                yield f"{about} names the segment {segment!r}, but that metric has a value only for everyone."
            elif fold_name(segment) not in known and (known or "segments" not in inputs):
                yield f"{about} names the segment {segment!r}, which the job lacks. Add it to `segment_by`."

    def _with_cutoff(self, rule: Rule) -> Rule:
        return replace(rule, k=self.max_k) if rule.k is None and METRICS[rule.metric].has_cutoff else rule


def check_summary_size(settings: Settings, models: int, segment_values: int) -> None:
    rows = models * (segment_values + 1) * len(settings.metrics) * len(settings.cutoffs.all)
    if rows > limits.MAX_SUMMARY_ROWS:
        raise ConfigError(
            f"Models x segment values x metrics x cut-offs come to {rows:,} summary rows, and the limit is "
            f"{limits.MAX_SUMMARY_ROWS:,}. Ask for fewer, or for some of them in a run of their own."
        )


def rules_id(rules: Record) -> str:
    """A hash of the rules that are in force, so that a rule added to sparkrec leaves old hashes alone."""
    in_force = {name: value for name, value in rules.items() if value is not None and value is not False}
    return hashlib.sha256(json.dumps(in_force, sort_keys=True).encode()).hexdigest()[:12]
