"""Opens an evaluation's inputs, and finds their columns."""

from dataclasses import dataclass, replace

from sparkrec.errors import ConfigError, InputError
from sparkrec.inputs.input import Input
from sparkrec.inputs.labelled import read_labelled
from sparkrec.inputs.layout import Layout, find_layout
from sparkrec.inputs.read import Reader
from sparkrec.spark.frames import to_frame
from sparkrec.spec.columns import Columns
from sparkrec.spec.source import Source
from sparkrec.spec.sources import Population, Sources


@dataclass(frozen=True)
class Recs:
    """A source of recommendations. Without a `name`, its model column names the models, or else `source_name` does."""

    name: str | None
    source_name: str
    layout: Layout


@dataclass(frozen=True)
class Parts:
    """The train and the test that a split has made."""

    train: Input
    test: Input


@dataclass(frozen=True)
class Opened:
    """With `is_one_table`, the truth is the recommendations' own labels."""

    recs: tuple[Recs, ...]
    truth: Layout
    train: Layout | None
    items: Input | None
    segments: Input | None
    candidates: Layout | None
    population: Population | Input | None
    is_one_table: bool = False

    @property
    def lists(self) -> list[Layout]:
        return [recs.layout for recs in self.recs]


def open_sources(reader: Reader, sources: Sources, parts: Parts | None = None) -> Opened:
    def opened(role: str) -> Input | None:
        source = getattr(sources, role)
        return None if source is None else reader.open(role, source)

    given = [reader.open(name or "recommendations", source) for name, source in sources.recs]
    truth, train = (parts.test, parts.train) if parts else (opened("truth"), opened("train"))
    if truth is None and len(given) != 1:
        raise ConfigError(
            "There is no truth. Only one table with labels is its own truth: for several models, give the table "
            "as the truth too, with Columns(relevance=...), or tell the models apart by a model column."
        )
    lists = [find_layout(each, is_ranking=True) if truth else read_labelled(each) for each in given]
    candidates = opened("candidates")
    result = Opened(
        tuple(
            Recs(name, source.short_name, layout) for (name, source), layout in zip(sources.recs, lists, strict=True)
        ),
        find_layout(truth) if truth else lists[0],
        replace(find_layout(train), request=None) if train else None,
        opened("items"),
        opened("segments"),
        find_layout(candidates) if candidates else None,
        _open_population(reader, sources.population),
        is_one_table=truth is None,
    )
    if not result.truth.has_items and (result.train or result.items or result.candidates):
        raise InputError(
            f"{result.truth.input.label}: there is no item column, so its rows cannot be matched with train, items "
            "or candidates. Name it: Columns(item=...), or --columns item=NAME."
        )
    return result


def _open_population(reader: Reader, given: Population | tuple[str, ...] | Source | None) -> Population | Input | None:
    if isinstance(given, tuple):
        frame = to_frame(reader.spark, [{"user_id": user} for user in given], {"user_id": "STRING"})
        given = Source(frame, columns=Columns(user="user_id"))
    return reader.open("population", given) if isinstance(given, Source) else given
