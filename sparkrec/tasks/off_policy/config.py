"""What an off-policy estimate is asked for."""

from collections.abc import Mapping
from dataclasses import dataclass

from sparkrec.config.source import Source
from sparkrec.config.values import as_switch, check_number
from sparkrec.errors import noting, raise_faults
from sparkrec.metrics.rewards import LOGGED, OFF_POLICY_METRICS, OffPolicyMetric
from sparkrec.records import Record
from sparkrec.tasks.evaluate.config.settings import Settings

# The settings of an evaluation that mean the same here.
SHARED_SETTINGS = ("metrics", "segment_by", "gate", "trust_ids")


@dataclass(frozen=True)
class OffPolicyPlan:
    """The arguments of `sparkrec.off_policy`, which explains them. The control in `settings` is the logged policy."""

    log: Source
    policies: Mapping[str, Source]
    predicted_reward: Source | None
    segments: Source | None
    max_weight: float | None
    align_positions: bool | None
    settings: Settings

    @classmethod
    def parse(
        cls,
        log: Source,
        policies: Mapping[str, Source],
        predicted_reward: Source | None,
        segments: Source | None,
        max_weight: float | None,
        given: Mapping[str, object],
        align_positions: bool | None = None,
    ) -> "OffPolicyPlan":
        """`given` has the `SHARED_SETTINGS`. All faults are reported at once."""
        faults = [
            f"Off-policy estimates have no setting {name!r}. They take {', '.join(SHARED_SETTINGS)}, max_weight and "
            "align_positions."
            for name in given
            if name not in SHARED_SETTINGS
        ]
        if not policies:
            faults.append("There is no policy to estimate. Give one or more, by name.")
        with noting(faults):
            check_number("max_weight", max_weight, 1)
        with noting(faults):
            aligns = None if align_positions is None else as_switch("align_positions", align_positions)
        sources = {"log": log, "predicted_reward": predicted_reward, "segments": segments}
        inputs = {role for role, source in sources.items() if source is not None}
        possible = [metric.name for metric in OFF_POLICY_METRICS if inputs >= set(metric.needs)]
        shared = {name: given[name] for name in SHARED_SETTINGS if given.get(name) is not None}
        with noting(faults):
            settings = Settings.parse({"metrics": possible, "control": LOGGED} | shared, inputs, [LOGGED, *policies])
            faults += [
                f"The metric {metric.name} cannot be estimated from a log. Choose from: {', '.join(possible)}."
                for metric in settings.metrics
                if not isinstance(metric, OffPolicyMetric)
            ]
            if any(rule.max_drop is not None and not rule.needs_control for rule in settings.gate):
                faults.append(f"An off-policy rule's max_drop is measured from {LOGGED}. Leave `against` out.")
        raise_faults(faults)
        cap = None if max_weight is None else float(max_weight)
        return cls(log, policies, predicted_reward, segments, cap, aligns, settings)

    @property
    def metrics(self) -> list[OffPolicyMetric]:
        return [metric for metric in self.settings.metrics if isinstance(metric, OffPolicyMetric)]

    @property
    def sources(self) -> list[tuple[str, Source]]:
        """Each source, under the role with which a run stores it."""
        optional = {"predicted_reward": self.predicted_reward, "segments": self.segments}
        return [("log", self.log), *self.policies.items(), *((role, s) for role, s in optional.items() if s)]

    def describe(self) -> Record:
        """The settings as a run stores them."""
        own = {
            "models": [LOGGED, *self.policies],
            "max_weight": self.max_weight,
            "align_positions": self.align_positions,
        }
        return self.settings.describe() | {"k": [None], "named_k": [None]} | own
