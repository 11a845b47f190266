"""Statistics, from per-user sums to verdicts. The user is always the unit, and only the first step needs Spark.

1. `query.py` asks Spark for the count, the means and the covariances of the per-user sums.
2. `moments.py` holds those, and derives a value and its standard error by the delta method.
3. `estimates.py` gives that value an interval and a p-value.
4. `contrasts.py` compares it with a control's over the same users, and gives the difference and the lift.
   `two_sample.py` does so over different users, and `folds.py` widens both for a backtest.
5. `results.py` makes the rows of `summary` and `comparisons`.
6. `evidence.py` finds the figure that each rule is about, `gate.py` gives the verdict, and `reasons.py` words it.
"""
