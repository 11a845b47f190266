"""How all lists together spread over the catalogue and its providers, from one count per item."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from pyspark.sql import DataFrame

from sparkrec.config.cutoffs import as_stored
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.metrics.exposure import ExposureTotals
from sparkrec.metrics.kinds import Basis, Extra, GlobalMetric
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.catalogue import Catalogue
from sparkrec.tasks.evaluate.scoring.hits import Hits
from sparkrec.tasks.evaluate.scoring.scores import GlobalValue, Scores
from sparkrec.tasks.evaluate.scoring.variety import shown_at_cutoffs


class _Counted(NamedTuple):
    """Items or providers, of which the catalogue has `size`.

    `rows` has one for each `model` and `k` that shows it: how many `times`, with what `weight`, and `in_catalogue`.
    """

    rows: DataFrame
    size: int


def score_exposure(
    hits: Hits, catalogue: Catalogue | None, diagnostics: Diagnostics, settings: Settings, cache: Cache
) -> Scores:
    metrics = settings.of_kind(GlobalMetric, Basis.EXPOSURE)
    if not metrics:
        return Scores()
    of_providers = [metric for metric in metrics if Extra.PROVIDERS in metric.extras]
    of_items = [metric for metric in metrics if metric not in of_providers]
    items, scores = _items(hits.lists, catalogue, settings.k.all), Scores()
    if of_items and of_providers:
        items = items._replace(rows=cache.keep(items.rows, is_derived=True))
    if catalogue and of_providers:
        providers, lacking = _providers(items, catalogue)
        scores += _scored(providers, of_providers, hits, diagnostics, settings.k.all)
        scores += Scores(counts={model: {"items_without_provider": lacking} for model in diagnostics})
    return scores + _scored(items, of_items, hits, diagnostics, settings.k.all) if of_items else scores


def _scored(
    counted: _Counted,
    metrics: Sequence[GlobalMetric[ExposureTotals]],
    hits: Hits,
    diagnostics: Diagnostics,
    cutoffs: Sequence[int],
) -> Scores:
    measured = {(row.model, row.k): row.asDict() for row in _totals(counted).collect()}
    overall, counts = [], {}
    for (model, found), k in product(diagnostics.items(), cutoffs):
        lists = found["requests_served" if hits.keys.request else "users_served"]
        sums = {name: total for name, total in measured.get((model, k), {}).items() if name not in ("model", "k")}
        counts[model] = {"items_outside_catalogue": int(sums.pop("outside", 0))}
        totals = ExposureTotals(counted.size, found["users_with_list"], found["users_served"], lists, **sums)
        for metric in metrics:
            value = metric.of_totals(totals)
            # Rounding would show one list for all as 1e-16.
            value = None if value is None else round(value, 12) + 0.0
            overall.append(GlobalValue(model, metric, as_stored(k), value, metric.users_of(totals)))
    return Scores(overall=tuple(overall), counts=counts)


def _items(lists: DataFrame, catalogue: Catalogue | None, cutoffs: Sequence[int]) -> _Counted:
    # With these weights, the squared sums over items add up the cosines of all pairs of users.
    shown = shown_at_cutoffs(lists, cutoffs).selectExpr(
        "model", "k", "if(counts, try_divide(1D, sqrt(size(shown))), 0D) AS weight", "explode(shown) AS item"
    )
    items = aggregate(shown, ["model", "k", "item"], "count(*) AS times", "sum(weight) AS weight")
    if catalogue is None:
        return _Counted(items.selectExpr("*", "true AS in_catalogue"), 0)
    return _Counted(items.join(catalogue.items.select("item", "in_catalogue"), "item", "left"), catalogue.size)


def _providers(items: _Counted, catalogue: Catalogue) -> tuple[_Counted, int]:
    """And how many of the catalogue's items have none."""
    offers = catalogue.items.where("in_catalogue").selectExpr("item", "explode_outer(providers) AS provider")
    size, lacking = offers.selectExpr("count(DISTINCT provider)", "count_if(provider IS NULL)").collect()[0]
    if not size:
        raise InputError(
            "items: no item has a provider. Check that column, or name another: Columns(provider=...), "
            "--columns provider=NAME, or `columns` in a job file."
        )
    # Items that the catalogue lacks stay as they are, to be counted.
    known = items.rows.join(offers, "item", "left").where("provider IS NOT NULL OR in_catalogue IS NULL")
    rows = aggregate(
        known.selectExpr("*", "if(in_catalogue, NULL, item) AS unknown"),
        ["model", "k", "provider", "unknown", "in_catalogue"],
        "sum(times) AS times",
        "sum(weight) AS weight",
    )
    return _Counted(rows, size), lacking


def _totals(counted: _Counted) -> DataFrame:
    """The sums of `ExposureTotals` for each `model` and `k`, and the items `outside` the catalogue."""
    # Items shown equally often take their ranks together, so only the few distinct counts are sorted.
    alike = aggregate(
        counted.rows,
        ["model", "k", "times"],
        "double(count(*)) AS items",
        "double(count(in_catalogue)) AS listed",
        "sum(weight * weight) AS cosines",
    )
    ranked = alike.selectExpr("*", "sum(listed) OVER (PARTITION BY model, k ORDER BY times DESC) AS down_to")
    return aggregate(
        ranked,
        ["model", "k"],
        "sum(listed) AS covered",
        "sum(items - listed) AS outside",
        "sum(listed * times) AS listed_places",
        f"sum(listed * times * ({counted.size} - 2 * down_to + listed)) AS inequality",
        "sum(items * times) AS places",
        "sum(items * times * log2(times)) AS concentration",
        "sum(cosines) AS cosines",
    )
