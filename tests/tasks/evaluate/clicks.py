"""A site whose users click an item with the chance relevance x bias, where both are known."""

import numpy as np

from tests.support import frame

SLOTS = 6
BIAS = 1 / np.arange(1, SLOTS + 1)


class Site:
    """Each request has twice as many items as slots. `live` shows the first half, in a noisy order of relevance.

    `reranker` puts those in their true order and `reversed` in the opposite one. `retriever` takes the best of all.
    """

    def __init__(self, seed, requests):
        draw = np.random.default_rng(seed)
        self.relevance = draw.uniform(0.05, 0.75, (requests, 2 * SLOTS))
        shown = self.relevance[:, :SLOTS]
        self.lists = {
            "live": (-shown - draw.normal(0, 0.5, shown.shape)).argsort(1),
            "reranker": (-shown).argsort(1),
            "reversed": shown.argsort(1),
            "retriever": (-self.relevance).argsort(1)[:, :SLOTS],
        }
        self.clicked = draw.random(shown.shape) < self._in_order("live", self.relevance) * BIAS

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
