"""Metrics of predicted ratings.

They read `pairs`, `squared`, `absolute`, `rating` and `rating_squared`, each a sum per user over the pairs that have a
prediction. One whose loss is `missing` reads that and `pairs`, over all rated pairs.
"""

import math

from sparkrec.metrics.kinds import NOT_NEGATIVE, RatioMetric

RATING_METRICS = (
    RatioMetric(
        name="mse",
        meaning="The mean squared error of the predicted ratings.",
        formula="mean of (prediction - rating)^2 over the rated pairs that have a prediction",
        loss="squared",
        of_sums=lambda sums: sums.squared / sums.pairs,
        same_as="MLlib, scikit-learn",
        lower_is_better=True,
        bounds=NOT_NEGATIVE,
    ),
    RatioMetric(
        name="rmse",
        meaning="The typical error of a predicted rating, with large errors weighing more.",
        formula="sqrt(mse)",
        loss="squared",
        of_sums=lambda sums: (sums.squared / sums.pairs) ** 0.5,
        same_as="MLlib, scikit-learn",
        lower_is_better=True,
        bounds=NOT_NEGATIVE,
    ),
    RatioMetric(
        name="mae",
        meaning="The mean absolute error of the predicted ratings.",
        formula="mean of |prediction - rating| over the rated pairs that have a prediction",
        loss="absolute",
        of_sums=lambda sums: sums.absolute / sums.pairs,
        same_as="MLlib, scikit-learn",
        lower_is_better=True,
        bounds=NOT_NEGATIVE,
    ),
    RatioMetric(
        name="r2",
        meaning="The share of the ratings' variance that the predictions explain. Undefined for constant ratings.",
        formula="1 - sum of (prediction - rating)^2 / sum of (rating - mean rating)^2",
        loss="squared",
        of_sums=lambda sums: 1 - sums.squared / (sums.rating_squared - sums.rating**2 / sums.pairs),
        same_as="MLlib, scikit-learn",
        bounds=(-math.inf, 1.0),
        needs_varied_ratings=True,
    ),
    RatioMetric(
        name="predicted_share",
        meaning="The share of the rated pairs that have a prediction. Rating error is computed from those pairs only.",
        formula="rated pairs that have a prediction / rated pairs",
        loss="missing",
        of_sums=lambda sums: 1 - sums.missing / sums.pairs,
    ),
)
