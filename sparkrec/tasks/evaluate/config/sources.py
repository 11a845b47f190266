"""The inputs of an evaluation, as the user names them."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

from sparkrec.config.kinds import is_collection
from sparkrec.config.source import Source, as_source
from sparkrec.config.values import as_ids
from sparkrec.errors import ConfigError

# The optional inputs that are one source each.
ROLES = ("truth", "train", "items", "segments", "candidates", "earlier")


class Population(str, Enum):
    """The users who count towards the means, where a word says so. By default, those with something relevant do."""

    # Those of them whom every model gives a list.
    SERVED = "served"
    # Everyone in the truth. Those with nothing relevant score 0, as in trec_eval and ranx.
    IN_TRUTH = "in_truth"


@dataclass(frozen=True)
class Sources:
    """A source of `recs` without a name is named by its `model` column. `population` may be a tuple of user ids."""

    recs: tuple[tuple[str | None, Source], ...] = ()
    truth: Source | None = None
    train: Source | None = None
    items: Source | None = None
    segments: Source | None = None
    candidates: Source | None = None
    earlier: Source | None = None
    population: Population | tuple[str, ...] | Source | None = None


def parse_population(value: Any) -> Population | tuple[str, ...] | Source | None:
    if value is None:
        return None
    word = value.location if isinstance(value, Source) and value.format is None else value
    if isinstance(word, str) and word in [population.value for population in Population]:
        return Population(word)
    if not is_collection(value):
        return as_source(value)
    if not (ids := as_ids("population", value)):
        raise ConfigError("The population is empty. Give some user ids, or leave `population` out.")
    return tuple(ids)
