"""How all lists together spread over the catalogue, from one count per item."""

import math
from collections.abc import Sequence

from pyspark.sql import DataFrame

from sparkrec.analysis.summary import overall_row
from sparkrec.metrics.metric import Metric
from sparkrec.prepare.catalogue import Catalogue
from sparkrec.records import Record
from sparkrec.scoring.variety import shown_at_cutoffs
from sparkrec.spark.frames import aggregate, to_records


def measure_exposure(hits: DataFrame, catalogue: Catalogue | None, cutoffs: Sequence[int]) -> list[Record]:
    """Totals per model and k."""
    # With these weights, the squared sums over items add up the cosines of all pairs of users.
    shown = shown_at_cutoffs(hits, cutoffs).selectExpr(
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
    return to_records(
        aggregate(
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
    )


def exposure_row(metric: Metric, totals: Record, counts: dict[str, int], catalogue_size: int) -> Record:
    """A row of `summary`. `totals` has only the model and k where nothing was shown."""
    users = counts["users_served" if metric.name == "personalization" else "users_with_list"]
    value: float | None = None
    if metric.name == "coverage":
        value = totals.get("covered", 0) / catalogue_size
    elif metric.name == "gini" and totals.get("listed_places"):
        value = totals["inequality"] / (catalogue_size * totals["listed_places"])
    elif metric.name == "entropy" and totals.get("places"):
        value = math.log2(totals["places"]) - totals["concentration"] / totals["places"]
    elif metric.name == "personalization" and users > 1:
        value = 1 - (totals["cosines"] - users) / (users * (users - 1))
    # Rounding would show one list for all as 1e-16.
    return overall_row(totals["model"], metric, totals["k"], None if value is None else round(value, 12) + 0.0, users)
