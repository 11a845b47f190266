"""The models that are scored, each with its lists."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pyspark.sql import DataFrame

from sparkrec.data.layout import Layout
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.tasks.evaluate.prepare.scope import Scope
from sparkrec.tasks.evaluate.reading.opened import Recs
from sparkrec.tasks.evaluate.reading.recommendations import WHOLE, Cut, gather, model_names


@dataclass(frozen=True)
class Model:
    """A baseline or a `GivenModel`. `label` is what messages call it.

    `tops` are the `LISTS` that get scored, as far as the evaluation cuts them. `cut_at` reads them with another cut.
    """

    name: str
    label: str
    tops: DataFrame
    cut_at: Callable[[Cut], DataFrame]

    @classmethod
    def of_baseline(cls, name: str, lists: DataFrame) -> "Model":
        """A baseline makes its lists only as long as they need to be, so no cut changes them."""
        return cls(name, name, lists, lambda _: lists)

    @property
    def lists(self) -> DataFrame:
        """The whole lists, which are read from the source again."""
        return self.cut_at(WHOLE)

    @property
    def is_logged(self) -> bool:
        """Whether the model has a list per request, and not one per user that is served to each."""
        return False


@dataclass(frozen=True)
class GivenModel(Model):
    """A model whose lists come from a source. With `is_one_of_many`, that source holds other models too."""

    layout: Layout
    is_one_of_many: bool

    @property
    def is_logged(self) -> bool:
        return self.layout.request is not None

    @property
    def given_rows(self) -> DataFrame:
        """The model's rows as its source holds them."""
        frame, column = self.layout.input.frame, self.layout.column("model")
        return frame.where(f"string({column.sql}) = {sql.text(self.name)}") if column and self.is_one_of_many else frame


def read_models(recs: Recs, scope: Scope, cut: Cut, cache: Cache) -> list[GivenModel]:
    layout, label = recs.layout, recs.layout.input.label
    tops, names = gather(layout, scope.keys, cut), [recs.name or recs.source_name]
    if layout.column("model"):
        # Kept, so that the source is not read again for each of its models.
        tops = cache.keep(tops)
        names = model_names(tops, label, recs.name)
    is_one_of_many = layout.column("model") is not None and recs.name is None

    def of_model(name: str, lists: DataFrame) -> DataFrame:
        own = lists.where(f"model = {sql.text(name)}") if is_one_of_many else lists
        return scope.of_lists(own.drop("model") if layout.column("model") else own, is_logged=bool(layout.request))

    def cut_at(name: str, other_cut: Cut) -> DataFrame:
        return of_model(name, gather(layout, scope.keys, other_cut))

    return [
        GivenModel(
            name,
            f"{name} in {label}" if is_one_of_many else label,
            of_model(name, tops),
            partial(cut_at, name),
            layout,
            is_one_of_many,
        )
        for name in names
    ]
