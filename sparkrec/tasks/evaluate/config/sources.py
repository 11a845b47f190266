"""The inputs of an evaluation, as the user names them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from os import PathLike
from typing import Any

from sparkrec.config.source import Source, as_source, is_pandas_frame, is_score_dict, is_spark_frame
from sparkrec.config.values import as_ids
from sparkrec.errors import ConfigError

# The inputs that are one source each, with their help.
ROLES = {
    "truth": "What the users really chose. Without it, the recommendations' own label column says so.",
    "train": "Earlier events, for baselines, exclusions, popularity and the catalogue.",
    "items": "The catalogue, with categories, vectors or popularity.",
    "segments": "A user or request column, and one column per way to slice.",
    "candidates": "The only items that count for each user or request, in the lists and the truth alike.",
}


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
    population: Population | tuple[str, ...] | Source | None = None

    @classmethod
    def parse(cls, recommendations: Any, population: Any = None, **others: Any) -> "Sources":
        """From what `evaluate` takes. `others` has the `ROLES`."""
        recs = tuple((name, as_source(source)) for name, source in _named(recommendations))
        given = {role: as_source(source) for role, source in others.items() if source is not None}
        return cls(recs, **given, population=parse_population(population))

    @property
    def given(self) -> list[str]:
        return [role for role in ROLES if getattr(self, role) is not None]

    @property
    def models(self) -> list[str | None]:
        return [name for name, _ in self.recs]


def parse_population(value: Any) -> Population | tuple[str, ...] | Source | None:
    if value is None:
        return None
    word = value.location if isinstance(value, Source) and value.format is None else value
    if isinstance(word, str) and word in [population.value for population in Population]:
        return Population(word)
    if not _is_collection(value):
        return as_source(value)
    if not (ids := as_ids("population", value)):
        raise ConfigError("The population is empty. Give some user ids, or leave `population` out.")
    return tuple(ids)


def _is_collection(value: object) -> bool:
    """Whether this is several values, and not one source."""
    is_source = isinstance(value, str | PathLike) or is_spark_frame(value) or is_pandas_frame(value)
    return isinstance(value, Iterable) and not is_source


def _named(recommendations: Any) -> list[tuple[str | None, Any]]:
    if is_score_dict(recommendations):
        return [(None, recommendations)]
    if isinstance(recommendations, Mapping):
        return list(recommendations.items())
    if _is_collection(recommendations):
        return [(None, source) for source in recommendations]
    return [] if recommendations is None else [(None, recommendations)]
