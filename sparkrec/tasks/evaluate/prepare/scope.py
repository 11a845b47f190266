"""Which requests and items are scored."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.config.cutoffs import WHOLE_LIST
from sparkrec.data.keys import Keys
from sparkrec.engine.cache import Cache
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.candidates import Candidates, read_candidates
from sparkrec.tasks.evaluate.prepare.exclusions import Exclusions, find_exclusions
from sparkrec.tasks.evaluate.prepare.requests import Requests, find_requests
from sparkrec.tasks.evaluate.prepare.train import Train
from sparkrec.tasks.evaluate.reading.opened import Opened
from sparkrec.tasks.evaluate.reading.truth import Truth

# In multiples of k. The longest history would make room for everyone, but is often longer than any list.
_MOST_ROOM_FOR_EXCLUSIONS = 3


@dataclass(frozen=True)
class Scope:
    """What makes any model's lists or scored pairs, and the truth, into those that are scored down to `k`."""

    keys: Keys
    requests: Requests | None
    candidates: Candidates | None
    exclusions: Exclusions
    k: int

    @property
    def depth(self) -> int | None:
        """How far down the lists are read at first; None for all the way. Those that turn out short are read again."""
        if self.candidates or self.k == WHOLE_LIST:
            return None
        return min(self.exclusions.depth(self.k), _MOST_ROOM_FOR_EXCLUSIONS * self.k)

    def on_requests(self, frame: DataFrame, *, is_logged: bool) -> DataFrame:
        if not self.requests:
            return frame
        return self.requests.scored_only(frame) if is_logged else self.requests.serve(frame)

    def of_lists(self, lists: DataFrame, *, is_logged: bool) -> DataFrame:
        # Before a user's one list is copied to each request.
        allowed = self.on_requests(self.exclusions.from_lists(lists, self.k), is_logged=is_logged)
        return self.candidates.in_lists(allowed, self.k) if self.candidates else allowed

    def of_rows(self, rows: DataFrame) -> DataFrame:
        allowed = self.exclusions.from_rows(rows)
        return self.candidates.in_rows(allowed) if self.candidates else allowed


def find_scope(
    opened: Opened, truth: Truth, keys: Keys, train: Train | None, settings: Settings, cache: Cache
) -> Scope:
    requests = find_requests(opened.lists, truth, keys, settings, cache) if keys.request else None
    candidates = read_candidates(opened.candidates, keys, cache) if opened.candidates else None
    return Scope(keys, requests, candidates, find_exclusions(settings.exclude, train, keys.item), settings.k.greatest)
