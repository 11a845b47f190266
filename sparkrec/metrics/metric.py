"""A ranking metric of the user's own."""

import math
import re
from dataclasses import dataclass
from numbers import Real

from sparkrec.errors import ConfigError
from sparkrec.metrics.kinds import Extra, MeanMetric

PER_HIT_NAMES = ("position", "hit_number", "gain", "gain_exp", "n_relevant")
PER_USER_NAMES = ("k", "hits", "n_relevant", "n_recommended", "n_distinct", "ideal_dcg", "ideal_dcg_exp")
TOTAL = "{total}"


@dataclass(frozen=True)
class Metric:
    """A ranking metric of your own, as Spark SQL expressions. It is treated like a built-in one.

    Args:
        name: Small letters, digits and underscores. It also names the metric's column in `user_metrics`.
        meaning: One sentence for the report's glossary.
        formula: The formula in words; by default the SQL.
        per_hit: What one hit in the top k is worth. It can use `position` (from 1), `hit_number` (from 1),
            `n_relevant`, and the item's `gain` and `gain_exp`, each as a share of the user's greatest.
        per_user: The user's score. It can use `{total}` (the sum of `per_hit`), `k`, `hits`, `n_relevant`,
            `n_recommended`, `n_distinct`, `ideal_dcg` and `ideal_dcg_exp`. It must give a number for every user,
            also for one without a list or a hit.
        lower_is_better: Whether a lower value is the better one.
        bounds: The lowest and the highest score that is possible, with None for no limit. With bounds, a segment
            in which all users score alike still gets an interval.

    >>> patient = sparkrec.Metric(
    ...     "patient", "Precision for a patient reader.", per_hit="pow(0.95, position - 1)", per_user="0.05 * {total}"
    ... )
    >>> lists = spark.sql("SELECT 1 AS user_id, array(7, 8) AS items")
    >>> truth = spark.sql("SELECT 1 AS user_id, 8 AS item_id")
    >>> round(sparkrec.evaluate(lists, truth, metrics=["ndcg", patient]).value("patient@10"), 4)
    0.0475
    """

    name: str
    meaning: str = ""
    formula: str = ""
    per_hit: str | None = None
    per_user: str = TOTAL
    lower_is_better: bool = False
    bounds: tuple[float | None, float | None] = (None, None)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch("[a-z][a-z0-9_]{0,59}", self.name):
            raise ConfigError(
                "A metric's name must start with a letter and have up to 60 lower-case letters, digits and "
                f"underscores, not {self.name!r}."
            )
        about = f"The metric {self.name}"
        texts = (self.meaning, self.formula, self.per_user, "" if self.per_hit is None else self.per_hit)
        if not all(isinstance(text, str) for text in texts):
            raise ConfigError(f"{about}: meaning, formula, per_hit and per_user are text, the last two Spark SQL.")
        if bool(self.per_hit) != (TOTAL in self.per_user):
            raise ConfigError(f"{about}: {TOTAL} in per_user is the sum of per_hit. Give both, or neither.")
        # Spark would put an environment variable, perhaps a secret, in its place.
        if "${" in f"{self.per_hit} {self.per_user}":
            raise ConfigError(f"{about}: a formula cannot hold '${{', which Spark would expand.")
        if not isinstance(self.lower_is_better, bool):
            raise ConfigError(f"{about}: lower_is_better must be True or False, not {self.lower_is_better!r}.")
        ends = tuple(self.bounds) if isinstance(self.bounds, tuple | list) else ()
        if len(ends) != 2 or not all(end is None or isinstance(end, Real) for end in ends):
            raise ConfigError(f"{about}: bounds are two numbers, such as (0, 1), not {self.bounds!r}.")
        object.__setattr__(self, "bounds", tuple(None if end is None or math.isinf(end) else end for end in ends))
        low, high = self.definition().bounds
        if not low < high:
            raise ConfigError(f"{about}: the lower bound comes first, as in (0, 1), not {self.bounds!r}.")

    def definition(self) -> MeanMetric:
        """The metric as the engine takes it."""
        low, high = self.bounds
        as_sql = self.per_user.replace(TOTAL, f"(the sum of {self.per_hit} over the hits)")
        return MeanMetric(
            name=self.name,
            meaning=self.meaning or f"A metric of the job's own: {as_sql}.",
            formula=self.formula or as_sql,
            per_hit=self.per_hit or None,
            per_user=self.per_user,
            extras=(Extra.EXPONENTIAL_GAINS,),
            lower_is_better=self.lower_is_better,
            bounds=(-math.inf if low is None else float(low), math.inf if high is None else float(high)),
            divides_by_k=re.search(r"\bk\b", self.per_user, re.IGNORECASE) is not None,
            is_own=True,
        )
