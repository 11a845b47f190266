from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

from sparkrec.spec.source import is_pandas_frame, is_spark_frame

OPTIONAL_INPUTS = ("train", "items", "segments")


@dataclass
class Sources:
    """The inputs of an evaluation. A source of `recs` without a name is named by its `model` column."""

    recs: list[tuple[str | None, Any]]
    truth: Any
    train: Any = None
    items: Any = None
    segments: Any = None
    population: Any = None

    @property
    def given(self) -> list[str]:
        return [name for name in OPTIONAL_INPUTS if getattr(self, name) is not None]

    @property
    def models(self) -> list[str | None]:
        return [name for name, _ in self.recs]


def is_collection(value: object) -> bool:
    """Whether this is several values, and not one source."""
    is_source = isinstance(value, str | PathLike) or is_spark_frame(value) or is_pandas_frame(value)
    return isinstance(value, Iterable) and not is_source


def name_recs(recommendations: Any) -> list[tuple[str | None, Any]]:
    if isinstance(recommendations, Mapping):
        return list(recommendations.items())
    if is_collection(recommendations):
        return [(None, source) for source in recommendations]
    return [] if recommendations is None else [(None, recommendations)]
