"""The keys of a job file. The command line fills in the same ones."""

from dataclasses import dataclass, field
from typing import Any

from sparkrec.config.columns import parse_columns
from sparkrec.config.identity import DEFAULT_NAME
from sparkrec.config.moving_dates import Filled
from sparkrec.config.source import JobSource
from sparkrec.errors import ConfigError
from sparkrec.tasks.backtest.config import BacktestPlan
from sparkrec.tasks.evaluate.sampling.plan import Sampling
from sparkrec.tasks.impact.config import ImpactPlan
from sparkrec.tasks.split.config import SplitPlan


@dataclass
class SourceSpec:
    """`name` is a model's, where `recs` is a list."""

    data: str
    name: str | None = None
    format: str | None = None
    where: str | None = None
    columns: dict[str, str | list[str] | None] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    version: int | None = None

    def __post_init__(self) -> None:
        texts = {"data": self.data, "where": self.where}
        template = {key: text.template for key, text in texts.items() if isinstance(text, Filled)}
        data, where, columns = str(self.data), self.where and str(self.where), parse_columns(self.columns)
        self.source = JobSource(data, self.format, where, columns, self.options, self.version, template)


@dataclass(frozen=True)
class BacktestSpec(BacktestPlan):
    events: SourceSpec | None = None

    def __post_init__(self) -> None:
        if self.events is None:
            raise ConfigError("A backtest needs its `events`.")
        super().__post_init__()


@dataclass(frozen=True)
class SplitSpec(SplitPlan):
    events: SourceSpec | None = None

    def __post_init__(self) -> None:
        if self.events is None:
            raise ConfigError("A split needs its `events`.")
        super().__post_init__()


@dataclass
class OffPolicySpec:
    """The job's own `metrics`, `segments`, `segment_by`, `gate` and `trust_ids` apply to it."""

    log: SourceSpec
    policies: dict[str, SourceSpec]
    predicted_reward: SourceSpec | None = None
    max_weight: float | None = None
    align_positions: bool | None = None


@dataclass
class ImpactSpec(ImpactPlan):
    events: SourceSpec | None = None

    def __post_init__(self) -> None:
        if self.events is None:
            raise ConfigError("Business effect needs its `events`.")
        super().__post_init__()


@dataclass
class MlflowSpec:
    """Without an `experiment`, the run is logged to MLflow's current one."""

    experiment: str | None = None


@dataclass(frozen=True)
class JobSpec:
    """The keys beside those of `Settings`: which run this is, what it reads, and where its results go."""

    name: str = DEFAULT_NAME
    as_of: str | None = None
    run_id: str | None = None

    recs: list[SourceSpec] = field(default_factory=list)
    truth: SourceSpec | None = None
    train: SourceSpec | None = None
    items: SourceSpec | None = None
    segments: SourceSpec | None = None
    candidates: SourceSpec | None = None
    sample_candidates: Sampling | None = None
    split: SplitSpec | None = None
    backtest: BacktestSpec | None = None
    impact: ImpactSpec | None = None
    off_policy: OffPolicySpec | None = None
    columns: dict[str, str | list[str] | None] = field(default_factory=dict)

    population: SourceSpec | list[str] | None = None

    output: str | None = None
    replace: bool = False
    reuse: bool = False
    per_user_k: list[str] | None = None
    previous: str | None = None
    single_writer: bool = False
    report: str | None = None
    markdown: str | None = None
    mlflow: MlflowSpec | None = None
    spark: dict[str, str] = field(default_factory=dict)
