"""How all lists together spread over the catalogue, from one count per item."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from sparkrec.config.cutoffs import as_stored
from sparkrec.engine.frames import aggregate
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.metrics.exposure import ExposureTotals
from sparkrec.metrics.kinds import Basis, GlobalMetric
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.catalogue import Catalogue
from sparkrec.tasks.evaluate.scoring.hits import Hits
from sparkrec.tasks.evaluate.scoring.scores import GlobalValue, Scores
from sparkrec.tasks.evaluate.scoring.variety import shown_at_cutoffs


def score_exposure(hits: Hits, catalogue: Catalogue | None, diagnostics: Diagnostics, settings: Settings) -> Scores:
    if not settings.reads(Basis.EXPOSURE):
        return Scores()
    cutoffs, size = settings.k.all, catalogue.size if catalogue else 0
    measured = {(row.model, row.k): row.asDict() for row in _totals(hits.lists, catalogue, cutoffs).collect()}
    overall, counts = [], {}
    for model, found in diagnostics.items():
        lists = found["requests_served" if hits.keys.request else "users_served"]
        for k in cutoffs:
            sums = {name: total for name, total in measured.get((model, k), {}).items() if name not in ("model", "k")}
            counts[model] = {"items_outside_catalogue": int(sums.pop("outside", 0))}
            totals = ExposureTotals(size, found["users_with_list"], found["users_served"], lists, **sums)
            for metric in settings.of_kind(GlobalMetric, Basis.EXPOSURE):
                value = metric.of_totals(totals)
                # Rounding would show one list for all as 1e-16.
                value = None if value is None else round(value, 12) + 0.0
                overall.append(GlobalValue(model, metric, as_stored(k), value, metric.users_of(totals)))
    return Scores(overall=tuple(overall), counts=counts)


def _totals(lists: DataFrame, catalogue: Catalogue | None, cutoffs: Sequence[int]) -> DataFrame:
    """The sums of `ExposureTotals` for each `model` and `k`, and the items `outside` the catalogue."""
    # With these weights, the squared sums over items add up the cosines of all pairs of users.
    shown = shown_at_cutoffs(lists, cutoffs).selectExpr(
        "model", "k", "if(counts, try_divide(1D, sqrt(size(shown))), 0D) AS weight", "explode(shown) AS item"
    )
    items = aggregate(shown, ["model", "k", "item"], "count(*) AS times", "sum(weight) AS weight")
    if catalogue:
        items = items.join(catalogue.items.select("item", "in_catalogue"), "item", "left")
    # Items shown equally often take their ranks together, so only the few distinct counts are sorted.
    alike = aggregate(
        items,
        ["model", "k", "times"],
        "double(count(*)) AS items",
        f"double(count({'in_catalogue' if catalogue else '*'})) AS listed",
        "sum(weight * weight) AS cosines",
    )
    ranked = alike.selectExpr("*", "sum(listed) OVER (PARTITION BY model, k ORDER BY times DESC) AS down_to")
    size = catalogue.size if catalogue else 0
    return aggregate(
        ranked,
        ["model", "k"],
        "sum(listed) AS covered",
        "sum(items - listed) AS outside",
        "sum(listed * times) AS listed_places",
        f"sum(listed * times * ({size} - 2 * down_to + listed)) AS inequality",
        "sum(items * times) AS places",
        "sum(items * times * log2(times)) AS concentration",
        "sum(cosines) AS cosines",
    )
