"""The models of a backtest, each of which has lists for every cut."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from sparkrec.config.dates import TimeLike
from sparkrec.config.source import Source, as_source, is_score_dict
from sparkrec.errors import ConfigError
from sparkrec.tasks.backtest.fold import Fold, names_the_cut

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Model:
    """`lists` is a source, which may name the cut; a source for each cut by its name; or a function of train.

    A source without a `name` is named by its model column.
    """

    name: str | None
    lists: Source | Mapping[str, Source] | Callable[["DataFrame"], Any]

    @classmethod
    def parse(
        cls, name: str | None, given: Any, folds: Sequence[Fold], moment: Callable[[TimeLike], datetime]
    ) -> "Model":
        if callable(given):
            return cls(name or "model", given)
        if not isinstance(given, Mapping | list | tuple) or is_score_dict(given):
            return cls(name, as_source(given))
        if isinstance(given, Mapping):
            by_time = {moment(cut): source for cut, source in given.items()}
            for fold in (fold for fold in folds if fold.cut not in by_time):
                raise ConfigError(f"The model {name!r} has no source for the cut {fold.name}.")
            return cls(name, {fold.name: as_source(by_time[fold.cut]) for fold in folds})
        raise ConfigError(f"The model {name!r} is a list. Say which source is for which cut: {{cut: source, ...}}.")

    @property
    def unchanging_name(self) -> str | None:
        """What to call a model that has the same lists at every cut; None for any other."""
        if isinstance(self.lists, Source) and not names_the_cut(self.lists):
            return self.name or self.lists.short_name
        return None

    def source(self, fold: Fold, train: Callable[[Fold], "DataFrame"]) -> Source:
        if isinstance(self.lists, Source):
            return self.lists
        if isinstance(self.lists, Mapping):
            return self.lists[fold.name]
        log.info("Fitting %s", self.name)
        lists = self.lists(train(fold))
        try:
            return as_source(lists)
        except ConfigError as error:
            raise ConfigError(f"The function for {self.name!r} must return its recommendations. {error}") from None
