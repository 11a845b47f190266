"""Finds the types in which the ids of all inputs can be compared."""

from sparkrec.data.ids import key_type
from sparkrec.data.input import Input
from sparkrec.data.keys import Keys
from sparkrec.data.shape import find_owner
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.reading.opened import Opened


def find_keys(opened: Opened, settings: Settings) -> Keys:
    layouts = [layout for layout in (*opened.lists, opened.truth, opened.train, opened.candidates) if layout]
    requests = [layout.request for layout in layouts if layout.request]
    if opened.earlier:
        layouts.append(opened.earlier)
        requests += [opened.earlier.request] if opened.earlier.request and requests else []
    users = [layout.user for layout in layouts]
    if isinstance(opened.population, Input):
        users.append(find_owner(opened.population).user)
    if opened.segments:
        owner = find_owner(opened.segments)
        users.append(owner.user)
        requests += [owner.request] if owner.request and requests else []
    listed = [*settings.exclude.items, *(item for baseline in settings.baselines for item in baseline.items)]
    items = [layout.item for layout in layouts] + ([opened.items.require("item")] if opened.items else [])
    return Keys(key_type(users), key_type(items, listed), key_type(requests) if requests else None)
