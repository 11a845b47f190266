"""The name of one number of a run."""

from typing import NamedTuple


class Figure(NamedTuple):
    """One number of a run."""

    model: str
    metric: str
    k: int | None
