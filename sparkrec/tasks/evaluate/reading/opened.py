"""An evaluation's inputs, and how each is read."""

from dataclasses import dataclass

from sparkrec.data.input import Input
from sparkrec.data.layout import Layout
from sparkrec.tasks.evaluate.config.sources import Population


@dataclass(frozen=True)
class Recs:
    """A source of recommendations. Without a `name`, its model column names the models, or else `source_name` does."""

    name: str | None
    source_name: str
    layout: Layout


@dataclass(frozen=True)
class Opened:
    """With `is_one_table`, the truth is the recommendations' own labels. Where there is no truth at all, that is set
    too, and `truth` is the first source of lists."""

    recs: tuple[Recs, ...]
    truth: Layout
    train: Layout | None
    items: Input | None
    segments: Input | None
    candidates: Layout | None
    population: Population | Input | None
    is_one_table: bool = False
    earlier: Layout | None = None

    @property
    def lists(self) -> list[Layout]:
        return [recs.layout for recs in self.recs]
