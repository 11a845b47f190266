"""From per-user sums to intervals, tests and verdicts. Only the first step needs Spark."""
