"""Each metric's figures for each model, segment and cut-off, and their rows in `summary` and `comparisons`."""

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

# Up to this share of the users can have a list from a model that has stopped, such as from a cache.
_STRAY_SHARE = 0.1


class Service(NamedTuple):
    """How many users are `due` a list, and how many of them are `served` one."""

    due: int = 0
    served: int = 0

    @classmethod
    def of(cls, everyone: Moments) -> "Service":
        """Reads the moments of all users in a group, whose total `served` counts those with a list."""
        return cls(everyone.users, everyone.count("served"))

    def is_outage(self, min_users: int) -> bool:
        """True if enough users are due a list for a rule to be judged, and no more than a stray few have one."""
        return self.served < max(min_users, 1) <= self.due and self.served <= _STRAY_SHARE * self.due


class Group(NamedTuple):
    """What a figure is about, beside its metric."""

    model: str
    segment: str
    segment_value: str
    k: int | None


GROUP = list(Group._fields)


class Everyone(NamedTuple):
    """The key of a query that has all users in one group."""


@dataclass(frozen=True, slots=True)
class Measured:
    """A model's own value of a metric in one group.

    Attributes:
        group: The model, the segment value and the cut-off.
        metric: The metric.
        estimate: The value, with its standard error.
        users: How many users the value is over.
        served: How many of them have a list.
        requests: How many requests it is over, where users have several lists.
        pairs: How many rated pairs it is over, for a metric of predictions.
        sample_id: Two values with the same one are over the same users, requests or pairs. It is None where every
            model's are the same.
        rated: How many pairs want a prediction.
        checksum: The sum of `checksum_sql`.
        why_unreliable: Why the value is unreliable, if it is. It then earns no verdict.
        service: Who has a list among all of the group's users, also those without a value.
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
    why_unreliable: str | None = None
    service: Service = Service()  # noqa: RUF009 - a tuple


@dataclass(frozen=True, slots=True)
class Compared:
    """A model against the control, over the `users` and the `requests` or `pairs` for which both have a value.

    `wins` and `losses` count the users for whom the model is better and worse. A contrast that has a
    `why_unreliable` earns no verdict.
    """

    group: Group
    metric: Definition
    contrast: Contrast
    users: int
    wins: int = 0
    losses: int = 0
    requests: int | None = None
    pairs: int | None = None
    why_unreliable: str | None = None


def summary_row(measured: Measured, rules_id: str) -> SummaryRow:
    """Returns the figure's row of `summary`."""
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
    """Returns the rows of `comparisons`, with the p-values adjusted over the models by Holm's method.

    `overlaps` has the mean Jaccard similarity of each model's top k and the control's.
    """
    rows = [_comparison_row(each, control, overlaps.get(each.group)) for each in compared]
    families = defaultdict(list)
    for row in rows:
        if row["p_value"] is not None:
            families[row["metric"], row["k"], row["segment"], row["segment_value"]].append((row, row["p_value"]))
    for family in families.values():
        for (row, _), adjusted in zip(family, holm([p_value for _, p_value in family]), strict=True):
            row["p_adjusted"] = adjusted
    return rows


def user_hash_sql(user: str) -> str:
    """Returns SQL for a number from -1 to 1 that follows from the user's id."""
    return f"(hash(string({user})) / {2**31}D)"


def checksum_sql(score: str, user_hash: str) -> str:
    """Returns SQL for a sum that changes when two users swap their scores, although the mean does not."""
    return f"sum({score} * {user_hash})"


def weighted_mean_sql(score: str, weights: Sequence[str]) -> str:
    """Returns SQL for the mean of a score, weighted by the product of these columns unless that is always 0."""
    if not (weight := " * ".join(weights)):
        return f"avg({score})"
    return f"coalesce(try_divide(sum({score} * {weight}), sum(if({score} IS NULL, NULL, {weight}))), avg({score}))"


def sign_totals(difference: str) -> dict[str, str]:
    """Returns SQL that counts the users with a `higher` and with a `lower` value, by more than rounding."""
    return {"higher": f"count_if({difference} >= {ROUNDING})", "lower": f"count_if({difference} <= -{ROUNDING})"}


def control_sql(value: str, control: str, keys: Sequence[str]) -> str:
    """Returns SQL for the control's `value` with the same `keys`, or NULL. A join would compute the rows twice."""
    return f"first(if(model = {sql.text(control)}, {value}, NULL), true) OVER (PARTITION BY {', '.join(keys)})"


def _comparison_row(compared: Compared, control: str, overlap: float | None) -> ComparisonRow:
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
        "overlap": overlap if compared.metric.has_cutoff else None,
        "requests": compared.requests,
        "pairs": compared.pairs,
        "standard_error": widened_error(difference.value, (low, high), compared.users - 1),
    }
