"""From per-user scores to means, intervals, comparisons and verdicts."""
