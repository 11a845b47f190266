"""The columns by which the rows of an evaluation are matched."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Keys:
    """The SQL types in which ids are compared. Where each user has one list, there is no `request`."""

    user: str
    item: str
    request: str | None = None

    @property
    def unit(self) -> list[str]:
        """The columns that name one list, which is what gets a score. Intervals are clustered by `user` alone."""
        return ["user"] if self.request is None else ["user", "request"]
