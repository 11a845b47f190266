"""A site whose users click an item with the chance relevance x bias, where both are known."""

import numpy as np

from sparkrec.stats.log_bias import LogMatch
from tests.support import frame

SLOTS = 6
BIAS = 1 / np.arange(1, SLOTS + 1)


class Site:
    """Each request has twice as many items as slots. `live` shows the first half, in a noisy order of relevance.

    `reranker` puts those in their true order and `reversed` in the opposite one. `retriever` takes the best of all.
    """

    def __init__(self, seed, requests, noise=0.5):
        draw = np.random.default_rng(seed)
        self.relevance = draw.uniform(0.05, 0.75, (requests, 2 * SLOTS))
        shown = self.relevance[:, :SLOTS]
        self.lists = {
            "live": (-shown - draw.normal(0, noise, shown.shape)).argsort(1),
            "reranker": (-shown).argsort(1),
            "reversed": shown.argsort(1),
            "retriever": (-self.relevance).argsort(1)[:, :SLOTS],
        }
        self.clicked = draw.random(shown.shape) < self._in_order("live", self.relevance) * BIAS

    def with_rescored(self, seed=0):
        """Adds `live` as it comes out when it is scored again: each item moves by about a slot."""
        moved = np.arange(SLOTS) + np.random.default_rng([seed, 1]).normal(0, 1.3, self.clicked.shape)
        self.lists["rescored"] = np.take_along_axis(self.lists["live"], moved.argsort(1), 1)
        return self

    def ndcg(self, model):
        """Of each request with a click, for a model that reorders the items shown."""
        discounts, clicks = 1 / np.log2(np.arange(2, SLOTS + 2)), self.clicked.sum(1)
        hits = np.take_along_axis(self.clicked, self._logged_slots(model), 1)
        return (hits @ discounts)[clicks > 0] / discounts.cumsum()[clicks[clicks > 0] - 1]

    def match(self, model, has_misses):
        """How a model that reorders the items shown meets the log of all of them, or of the clicks alone."""
        slots, logged = np.arange(SLOTS), self._logged_slots(model)
        is_clicked, has_click = np.take_along_axis(self.clicked, logged, 1), self.clicked.any(1, keepdims=True)
        is_placed = is_clicked | has_misses
        shares = np.full(SLOTS, 1 / SLOTS) if has_misses else self.clicked.sum(0) / self.clicked.sum()
        return LogMatch(
            lists=has_click.sum(),
            misses=has_misses,
            placed=is_placed.sum(),
            displacement=abs(logged - slots)[is_placed].sum(),
            by_chance=is_placed.sum(0) @ abs(slots[:, None] - slots) @ shares,
            relevant=self.clicked.sum(),
            relevant_held=self.clicked.sum(),
            logs=1,
        )

    def _logged_slots(self, model):
        return self._in_order(model, self.lists["live"].argsort(1))

    def _in_order(self, model, by_item):
        return np.take_along_axis(by_item, self.lists[model], 1)

    def true_clicks(self, model):
        """For each request, on average."""
        return self._in_order(model, self.relevance) @ BIAS

    def estimated_clicks(self, model):
        by_item = np.zeros(self.relevance.shape)
        np.put_along_axis(by_item, self.lists["live"], self.clicked / BIAS, 1)
        return self._in_order(model, by_item) @ BIAS

    def log(self, spark):
        rows = [
            (request, item, slot + 1, int(self.clicked[request, slot]))
            for request, items in enumerate(self.lists["live"].tolist())
            for slot, item in enumerate(items)
        ]
        return frame(spark, "request_id int, item_id int, position int, relevance int", rows)

    def models(self, spark, *names):
        schema = "request_id int, items array<int>"
        return {name: frame(spark, schema, list(enumerate(self.lists[name].tolist()))) for name in names or self.lists}
