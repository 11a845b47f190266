"""From each list's scores to the figures of the small tables."""
