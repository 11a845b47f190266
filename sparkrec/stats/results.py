"""What is known of each metric for each model, segment and cut-off, and the rows of `summary` and `comparisons` that
follow from it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sparkrec.engine import sql
from sparkrec.findings.rows import ComparisonRow, SummaryRow
from sparkrec.metrics.kinds import Definition
from sparkrec.stats.contrasts import Contrast
from sparkrec.stats.distribution import holm
from sparkrec.stats.estimates import ROUNDING, Estimate, widened_error
from sparkrec.stats.moments import Moments

_STRAY_SHARE = 0.1


class Service(NamedTuple):
    """How many users are `due` a list, and how many of them are `served` one."""

    due: int = 0
    served: int = 0

    @classmethod
    def of(cls, everyone: Moments) -> "Service":
        """From the moments of all users in a group, whose total `served` counts those with a list."""
        return cls(everyone.users, everyone.count("served"))

    def is_outage(self, min_users: int) -> bool:
        """Whether enough users are due a list for a rule to be judged, and no more than a stray few have one."""
        return self.served < max(min_users, 1) <= self.due and self.served <= _STRAY_SHARE * self.due


class Group(NamedTuple):
    """What a figure is about, beside its metric."""

    model: str
    segment: str
    segment_value: str
    k: int | None


@dataclass(frozen=True, slots=True)
class Measured:
    """A model's own value, and what it is over: `users`, and where they apply, their `requests` or rated `pairs`.

    `served` counts the users who have a list. Two values with the same `sample_id` are over the same users,
    requests or pairs; it is None where every model's are the same. `rated` counts the pairs that want a prediction.
    A `doubt` says why the value cannot be trusted, and so can earn no verdict. `service` is over all of the group's
    users, also those without a value.
    """

    group: Group
    metric: Definition
    estimate: Estimate
    users: int
    served: int
    requests: int | None = None
    pairs: int | None = None
    sample_id: int | None = None
    rated: int | None = None
    checksum: float | None = None
    doubt: str | None = None
    service: Service = Service()  # noqa: RUF009 - a tuple


@dataclass(frozen=True, slots=True)
class Compared:
    """A model against the control, over the `users` and the `requests` or `pairs` for which both have a value.

    `wins` and `losses` count the users for whom the model is better and worse. A `doubt` says why the contrast can
    earn no verdict.
    """

    group: Group
    metric: Definition
    contrast: Contrast
    users: int
    wins: int = 0
    losses: int = 0
    requests: int | None = None
    pairs: int | None = None
    doubt: str | None = None


def user_hash_sql(user: str) -> str:
    """A number from -1 to 1 that follows from the user's id."""
    return f"(hash(string({user})) / {2**31}D)"


def checksum_sql(score: str, user_hash: str) -> str:
    """A sum that changes when two users swap their scores, although the mean does not."""
    return f"sum({score} * {user_hash})"


def sign_totals(difference: str) -> dict[str, str]:
    """The totals that count the users with a `higher` and with a `lower` value, by more than rounding."""
    return {"higher": f"count_if({difference} >= {ROUNDING})", "lower": f"count_if({difference} <= -{ROUNDING})"}


GROUP = list(Group._fields)


class Everyone(NamedTuple):
    """The key of a query that has all users in one group."""


def control_sql(value: str, control: str, keys: Sequence[str]) -> str:
    """The control's `value` for the same `keys`; NULL where it has no such row. A join would compute the rows twice."""
    return f"first(if(model = {sql.text(control)}, {value}, NULL), true) OVER (PARTITION BY {', '.join(keys)})"


def summary_row(measured: Measured, rules_id: str) -> SummaryRow:
    model, segment, segment_value, k = measured.group
    low, high = measured.estimate.interval(*measured.metric.bounds)
    return {
        "model": model,
        "segment": segment,
        "segment_value": segment_value,
        "metric": measured.metric.name,
        "k": k,
        "value": measured.estimate.value,
        "ci_low": low,
        "ci_high": high,
        "users": measured.users,
        "users_served": measured.served,
        "rules_id": rules_id,
        "requests": measured.requests,
        "pairs": measured.pairs,
        "sample_id": measured.sample_id,
        "checksum": measured.checksum,
        "standard_error": widened_error(measured.estimate.value, (low, high), measured.users - 1),
        "dominant_share": measured.estimate.dominant_share,
    }


def comparison_rows(
    compared: Sequence[Compared], control: str, overlaps: Mapping[Group, float | None]
) -> list[ComparisonRow]:
    """With the p-values adjusted over the models. `overlaps` has the mean Jaccard of the two top k."""
    rows = [_row(each, control, overlaps.get(each.group) if each.metric.has_cutoff else None) for each in compared]
    families = defaultdict(list)
    for row in rows:
        if row["p_value"] is not None:
            families[row["metric"], row["k"], row["segment"], row["segment_value"]].append((row, row["p_value"]))
    for family in families.values():
        for (row, _), adjusted in zip(family, holm([p_value for _, p_value in family]), strict=True):
            row["p_adjusted"] = adjusted
    return rows


def _row(compared: Compared, control: str, overlap: float | None) -> ComparisonRow:
    model, segment, segment_value, k = compared.group
    difference, lift = compared.contrast.margin(), compared.contrast.lift()
    widest = compared.metric.bounds[1] - compared.metric.bounds[0]
    low, high = difference.interval(-widest, widest)
    return {
        "model": model,
        "control": control,
        "segment": segment,
        "segment_value": segment_value,
        "metric": compared.metric.name,
        "k": k,
        "difference": difference.value,
        "ci_low": low,
        "ci_high": high,
        "lift": lift.value,
        "lift_ci_low": lift.low,
        "lift_ci_high": lift.high,
        "p_value": difference.p_value,
        "p_adjusted": None,
        "wins": compared.wins,
        "ties": compared.users - compared.wins - compared.losses,
        "losses": compared.losses,
        "users": compared.users,
        "overlap": overlap,
        "requests": compared.requests,
        "pairs": compared.pairs,
        "standard_error": widened_error(difference.value, (low, high), compared.users - 1),
    }
