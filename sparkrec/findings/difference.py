"""What differs between two runs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Difference:
    """One thing that differs between two runs, with both of its values in words."""

    what: str
    earlier: str
    later: str

    def __str__(self) -> str:
        return f"{self.what} was {self.earlier}, and is now {self.later}"
