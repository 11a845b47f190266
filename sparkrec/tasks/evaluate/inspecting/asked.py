"""Whose lists are to be looked at."""

from dataclasses import dataclass

from sparkrec.config import limits
from sparkrec.config.values import as_ids, check_whole
from sparkrec.errors import ConfigError

DEFAULT_WORST = 20


@dataclass(frozen=True)
class Inspection:
    """The given `users`, or else the `worst` by a `metric` such as ndcg@10. `model` picks one model."""

    worst: int
    users: tuple[str, ...] | None
    model: str | None
    metric: str | None

    @classmethod
    def parse(cls, worst: int | None, users: object, model: str | None, metric: str | None) -> "Inspection":
        check_whole("worst", worst, 1, limits.MAX_INSPECTED_USERS)
        if users is None:
            return cls(int(worst or DEFAULT_WORST), None, model, metric)
        if worst is not None or metric is not None:
            raise ConfigError("Give either `users`, or `worst` and its `metric`, but not both.")
        ids = tuple(dict.fromkeys(as_ids("users", users)))
        if not 1 <= len(ids) <= limits.MAX_INSPECTED_USERS:
            raise ConfigError(f"Give from 1 to {limits.MAX_INSPECTED_USERS:,} users, not {len(ids):,}.")
        return cls(0, ids, model, None)
