"""An evaluation's opened inputs, and the types in which their ids are compared."""

from dataclasses import dataclass

from sparkrec.data.ids import Keys, key_type
from sparkrec.data.input import BASKET, Input
from sparkrec.data.layout import Layout
from sparkrec.data.shape import find_owner
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.config.values import Population


@dataclass(frozen=True)
class Recs:
    """A source of recommendations. Without a `name`, its model column names the models, or else `source_name` does."""

    name: str | None
    source_name: str
    layout: Layout


@dataclass(frozen=True)
class Opened:
    """An evaluation's inputs, with the role of each column.

    Attributes:
        is_one_table: Whether the truth is the recommendations' own labels. Where there is no truth at all, this is set
            too, and `truth` is the first source of lists.
        earlier_stages: A funnel's stages before the one in `recs`. They are not ranked, but their ids and their
            requests count.
        anchored: The sources whose lists are for an item, in place of `recs`. Each one's `user` is that anchor, and
            the truth's `request` is the basket.
    """

    recs: tuple[Recs, ...]
    truth: Layout
    train: Layout | None
    items: Input | None
    segments: Input | None
    candidates: Layout | None
    population: Population | Input | None
    is_one_table: bool = False
    previous_lists: Layout | None = None
    earlier_stages: tuple[Layout, ...] = ()
    anchored: tuple[Recs, ...] = ()

    @property
    def has_baskets(self) -> bool:
        return self.truth.column(BASKET) is not None

    @property
    def lists(self) -> list[Layout]:
        return [*self.earlier_stages, *(recs.layout for recs in self.recs)]


def find_keys(opened: Opened, settings: Settings) -> Keys:
    """Picks the SQL types in which all inputs' users, items and requests are compared."""
    layouts = [layout for layout in (*opened.lists, opened.truth, opened.train, opened.candidates) if layout]
    requests = [layout.request for layout in layouts if layout.request]
    if opened.previous_lists:
        layouts.append(opened.previous_lists)
        requests += [opened.previous_lists.request] if opened.previous_lists.request and requests else []
    users = [layout.user for layout in layouts]
    if isinstance(opened.population, Input):
        users.append(find_owner(opened.population).user)
    if opened.segments:
        owner = find_owner(opened.segments)
        users.append(owner.user)
        requests += [owner.request] if owner.request and requests else []
    listed = [*settings.exclude.items, *(item for baseline in settings.baselines for item in baseline.items)]
    items = [layout.item for layout in layouts] + ([opened.items.require("item")] if opened.items else [])
    items += [field for recs in opened.anchored for field in (recs.layout.user, recs.layout.item)]
    return Keys(key_type(users), key_type(items, listed), key_type(requests) if requests else None)
