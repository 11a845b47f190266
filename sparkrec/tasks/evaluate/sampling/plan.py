"""How candidates are to be sampled."""

from dataclasses import dataclass

from sparkrec.config.values import check_whole, set_checked
from sparkrec.errors import ConfigError, suggest

WAYS = ("uniform", "popularity")
MAX_NEGATIVES = 100_000


@dataclass(frozen=True)
class Sampling:
    """The settings of `sparkrec.sample_candidates`, which explains them."""

    negatives: int = 100
    by: str = WAYS[0]
    seed: int = 0

    def __post_init__(self) -> None:
        check_whole("negatives", self.negatives or 0, 1, MAX_NEGATIVES)
        check_whole("seed", self.seed, 0, 2**63 - 1)
        if self.by not in WAYS:
            raise ConfigError(f"Negatives cannot be drawn by {self.by!r}. {suggest(str(self.by), WAYS)}")
        set_checked(self, negatives=int(self.negatives), seed=int(self.seed or 0))
