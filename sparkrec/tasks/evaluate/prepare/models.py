"""The models that are scored, each with its lists."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.data.layout import Layout
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.tasks.evaluate.prepare.scope import Scope
from sparkrec.tasks.evaluate.reading.opened import Recs
from sparkrec.tasks.evaluate.reading.recommendations import by_model, gather


@dataclass(frozen=True)
class Model:
    """A baseline or a `GivenModel`. `label` is what messages call it, and `lists` are the `LISTS` that get scored."""

    name: str
    label: str
    lists: DataFrame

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


def read_models(recs: Recs, scope: Scope, cache: Cache) -> list[GivenModel]:
    layout, label = recs.layout, recs.layout.input.label
    lists = gather(layout, scope.keys)
    has_models = layout.column("model") is not None
    parts = by_model(lists, label, recs.name, cache) if has_models else {recs.name or recs.source_name: lists}
    is_one_of_many = has_models and recs.name is None
    return [
        GivenModel(
            name,
            f"{name} in {label}" if is_one_of_many else label,
            scope.of_lists(part, is_logged=layout.request is not None),
            layout,
            is_one_of_many,
        )
        for name, part in parts.items()
    ]
