"""A job's `off_policy` block, with the job's other keys that apply to it."""

from collections.abc import Mapping

from sparkrec.api.job_file.keys import JobSpec
from sparkrec.errors import noting, raise_faults
from sparkrec.tasks.evaluate.config.sources import ROLES
from sparkrec.tasks.off_policy.config import OffPolicyPlan

_OF_OTHER_JOBS = {
    *(ROLES.keys() - {"segments"}),
    *("recs", "split", "backtest", "impact", "population", "sample_candidates", "per_user_k"),
}


def parse_off_policy(spec: JobSpec, settings: Mapping[str, object], present: set[str]) -> OffPolicyPlan | None:
    """`present` names the keys that the job has."""
    if not (block := spec.off_policy):
        return None
    faults = [
        f"A job with `off_policy` cannot have `{key}` too. Give that a job of its own."
        for key in sorted(present & _OF_OTHER_JOBS)
    ]
    policies = {name: policy.source for name, policy in block.policies.items()}
    predicted, segments = (given.source if given else None for given in (block.predicted_reward, spec.segments))
    with noting(faults):
        plan = OffPolicyPlan.parse(
            block.log.source, policies, predicted, segments, block.max_weight, settings, block.align_positions
        )
    raise_faults(faults)
    return plan
