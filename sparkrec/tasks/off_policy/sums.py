"""One policy's weighted rows in one segment value, added up."""

from dataclasses import dataclass

from sparkrec.stats.moments import Moments


@dataclass(frozen=True)
class Sums:
    """`moments` is over users, of the sums that the metrics read. With a cap it also has the `uncapped` weight, and
    with predictions their `error` and `weighted_error`. The other fields are totals over all rows, of weight w:

    - `rewarded_weight`, `weight_above_lowest` and `weight_below_highest`: w, where the reward is not 0, is above the
      log's lowest, and is below its highest
    - `earned`: |w x reward|; `squared_earned` squares each user's sum of that
    - `unlogged`: the policy's probability of items that the log never shows
    - `served`: the users for whom the policy shows anything
    """

    moments: Moments
    squared_weight: float
    largest_weight: float
    rewarded_rows: float
    rewarded_weight: float
    weight_above_lowest: float
    weight_below_highest: float
    earned: float
    squared_earned: float
    rows_capped: float
    rows_without_list: float
    unlogged: float
    served: float

    @property
    def rows(self) -> int:
        return round(self.moments.sum("rows"))

    @property
    def weight(self) -> float:
        return self.moments.sum("weight")

    @property
    def effective_rows(self) -> float:
        """How many rows of equal weight would tell as much."""
        return self.weight**2 / self.squared_weight if self.squared_weight else 0.0

    @property
    def effective_earners(self) -> float:
        """How many users with equal parts of the weighted reward would tell as much."""
        return self.earned**2 / self.squared_earned if self.squared_earned else 0.0

    def effective(self, weight: float) -> float:
        """The effective rows that this part of the weight stands for."""
        return self.effective_rows * weight / self.weight if self.weight else 0.0
