"""The settings of a run that every reader of its findings needs. What an older run did not store is filled in here."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypedDict, TypeVar

from typing_extensions import NotRequired

from sparkrec.records import Record

Typed = TypeVar("Typed")


class StoredRule(TypedDict):
    metric: str
    k: int | None
    model: str | None
    item_group: NotRequired[list[str] | None]


class StoredBaseline(TypedDict):
    name: str


class StoredBacktest(TypedDict):
    cuts: list[str]
    horizon: str


class StoredSplit(TypedDict):
    """Where test begins. An older run lacks `train_until`."""

    cut: str | None
    train_until: str | None


@dataclass(frozen=True)
class RunSettings:
    """A run that scores no models, such as one that only measures business effect, has the defaults.

    Attributes:
        k: Every cut-off, with None for whole lists. Of a sweep, only the `named_k` are shown.
        per_user_k: The cut-offs whose per-user rows were stored; None for a run that is not stored.
        rules: The scoring rules in force, whose hash is the `rules_id`. Version 0.1 stored neither.
    """

    models: list[str] = field(default_factory=list)
    control: str | None = None
    baselines: list[StoredBaseline] = field(default_factory=list)
    metrics: list[str] = field(default_factory=list)
    own_metrics: list[Record] = field(default_factory=list)
    k: list[int | None] = field(default_factory=list)
    named_k: list[int | None] = field(default_factory=list)
    gate: list[StoredRule] = field(default_factory=list)
    rules: Record = field(default_factory=dict)
    rules_id: str | None = None
    has_truth: bool = True
    has_requests: bool = False
    has_candidates: bool = False
    average: str = "request"
    per_user_k: list[int | None] | None = None
    keep_lists: bool = False
    backtest: StoredBacktest | None = None
    split: StoredSplit | None = None


def typed(kind: type[Typed], stored: Mapping[str, Any]) -> Typed:
    """A dataclass, from those of its fields that were stored."""
    names = {each.name for each in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in stored.items() if name in names})
