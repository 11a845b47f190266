"""What the analysis knows of a metric in one group. The tables and the gate are both made from these."""

from dataclasses import dataclass
from typing import NamedTuple

from sparkrec.metrics.kinds import Definition
from sparkrec.stats.contrasts import Contrast
from sparkrec.stats.estimates import ROUNDING, Estimate
from sparkrec.stats.groups import Group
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
