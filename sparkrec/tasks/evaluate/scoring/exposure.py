"""Measures how all lists together spread over the catalogue and its providers, from one count for each item."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

from pyspark.sql import DataFrame

from sparkrec.config.values import Cutoffs, as_stored
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.metrics.kinds import Basis, Extra, GlobalMetric
from sparkrec.metrics.lists import ExposureTotals
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.inputs.catalogue import Catalogue
from sparkrec.tasks.evaluate.scoring.hits import SLOTS_AT_CUTOFF, SLOTS_WITHIN_K, Hits
from sparkrec.tasks.evaluate.scoring.list_metrics import list_slots, shown_at_cutoffs
from sparkrec.tasks.evaluate.scoring.scores import GlobalValue, Scores


class _Unknown(NamedTuple):
    """The unknown `slots` in one model's top k. Some are empty, and others hold `ids` that the input `items` lacks.

    `overlap` is the sum, over all ordered pairs of scored lists, of the greater of their shares of such slots.
    """

    slots: int = 0
    ids: int = 0
    overlap: float = 0


_NONE_UNKNOWN = _Unknown()


class _Counted(NamedTuple):
    """How often each item or provider is shown. The catalogue has `size` of them.

    `rows` has one for each `model` and `k` that shows it: how many `times`, with what `weight`, whether it is
    `in_catalogue`, and whether it `is_unknown`.
    """

    rows: DataFrame
    size: int


def score_exposure(
    hits: Hits, catalogue: Catalogue | None, diagnostics: Diagnostics, settings: Settings, cache: Cache
) -> Scores:
    """Computes the metrics that have one value for all lists, such as coverage, and counts the unknown items."""
    metrics = settings.of_kind(GlobalMetric, Basis.EXPOSURE)
    unknown = _unknown_slots(hits, catalogue, diagnostics, settings)
    scores = Scores()
    if catalogue and catalogue.is_given:
        shown = {model: unknown.get((model, settings.k.greatest), _NONE_UNKNOWN).ids for model in diagnostics}
        scores = Scores(counts={model: {"unknown_items_shown": ids} for model, ids in shown.items()})
    if not metrics:
        return scores
    of_providers = [metric for metric in metrics if Extra.PROVIDERS in metric.extras]
    of_items = [metric for metric in metrics if metric not in of_providers]
    items = _items(hits.lists, catalogue, settings.k.of(*metrics))
    if of_items and of_providers:
        items = items._replace(rows=cache.keep(items.rows, is_derived=True))
    if catalogue and of_providers:
        providers, lacking = _providers(items, catalogue)
        scores += _scored(providers, of_providers, unknown, hits, diagnostics, settings.k)
        scores += Scores(counts={model: {"items_without_provider": lacking} for model in diagnostics})
    return scores + _scored(items, of_items, unknown, hits, diagnostics, settings.k) if of_items else scores


def _unknown_slots(
    hits: Hits, catalogue: Catalogue | None, diagnostics: Diagnostics, settings: Settings
) -> dict[tuple[str, int], _Unknown]:
    """Counts the unknown slots by model and k, without asking Spark where there can be none.

    Only the numbers of lists that have equally many come to the driver.
    """
    has_gaps = settings.reads(Basis.EXPOSURE) and any(found["empty_slots"] for found in diagnostics.values())
    if not (has_gaps or (catalogue and catalogue.is_given)):
        return {}
    carried = ["model", "is_scored", "length", "distinct_slots", *hits.keys.unit]
    slots = list_slots(hits.lists, carried, catalogue if catalogue and catalogue.is_given else None).where("is_unknown")
    at_cutoffs = slots.selectExpr("*", f"posexplode({sql.array(settings.k.all)}) AS (cutoff, k)").where("before < k")
    each_list = ["model", "k", "is_scored", "slots", *hits.keys.unit]
    unknown = at_cutoffs.selectExpr("*", f"{SLOTS_AT_CUTOFF} AS slots")
    lists = aggregate(unknown, each_list, "count(*) AS unknown", "count(item) AS ids")
    alike = aggregate(lists, [*each_list[:4], "unknown"], "count(*) AS lists", "sum(ids) AS ids").collect()
    found: dict[tuple[str, int], _Unknown] = {}
    passed: Counter[tuple[str, int]] = Counter()
    for row in sorted(alike, key=lambda row: -row.unknown / row.slots):
        key, counted = (row.model, row.k), row.lists * row.is_scored
        # In descending order of their shares, these lists settle each pair that they make with the remaining ones.
        remaining = _lists_served(diagnostics[row.model], hits) - passed[key]
        overlap = row.unknown / row.slots * (remaining**2 - (remaining - counted) ** 2)
        so_far = found.get(key, _NONE_UNKNOWN)
        found[key] = _Unknown(so_far.slots + row.lists * row.unknown, so_far.ids + row.ids, so_far.overlap + overlap)
        passed[key] += counted
    return found


def _lists_served(counts: Mapping[str, int], hits: Hits) -> int:
    return counts["requests_served" if hits.keys.request else "users_served"]


def _items(lists: DataFrame, catalogue: Catalogue | None, cutoffs: Sequence[int]) -> _Counted:
    """Counts the lists that show each item, by model and k."""
    # With these weights, the squared sums over items add up the cosines of all pairs of users.
    shown = shown_at_cutoffs(lists, cutoffs).selectExpr(
        "model", "k", f"if(is_scored, try_divide(1D, sqrt({SLOTS_WITHIN_K})), 0D) AS weight", "explode(shown) AS item"
    )
    items = aggregate(shown, ["model", "k", "item"], "count(*) AS times", "sum(weight) AS weight")
    if catalogue is None:
        return _Counted(items.selectExpr("*", "true AS in_catalogue", "false AS is_unknown"), 0)
    described = items.join(catalogue.items.select("item", "in_catalogue"), "item", "left")
    return _Counted(described.selectExpr("*", f"{catalogue.is_unknown_sql} AS is_unknown"), catalogue.size)


def _providers(items: _Counted, catalogue: Catalogue) -> tuple[_Counted, int]:
    """Adds the items' counts up by provider. It also returns how many of the catalogue's items have no provider."""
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
        ["model", "k", "provider", "unknown", "in_catalogue", "is_unknown"],
        "sum(times) AS times",
        "sum(weight) AS weight",
    )
    return _Counted(rows, size), lacking


def _scored(
    counted: _Counted,
    metrics: Sequence[GlobalMetric[ExposureTotals]],
    unknown: Mapping[tuple[str, int], _Unknown],
    hits: Hits,
    diagnostics: Diagnostics,
    cutoffs: Cutoffs,
) -> Scores:
    """Computes the metrics on the driver, from the totals of the items' or the providers' counts."""
    measured = {(row.model, row.k): row.asDict() for row in _totals(counted).collect()}
    overall, counts = [], {}
    for (model, found), k in product(diagnostics.items(), cutoffs.of(*metrics)):
        lists = _lists_served(found, hits)
        sums = {name: total for name, total in measured.get((model, k), {}).items() if name not in ("model", "k")}
        counts[model] = {"items_outside_catalogue": int(sums.pop("outside", 0))}
        lacking = unknown.get((model, k), _NONE_UNKNOWN)
        sums |= {"unknown_places": lacking.slots, "unknown_overlap": lacking.overlap}
        totals = ExposureTotals(counted.size, found["users_with_list"], found["users_served"], lists, **sums)
        for metric in (metric for metric in metrics if k in cutoffs.of(metric)):
            value = metric.of_totals(totals)
            # Rounding would show one list for all as 1e-16.
            value = None if value is None else round(value, 12) + 0.0
            overall.append(GlobalValue(model, metric, as_stored(k), value, metric.users_of(totals)))
    return Scores(overall=tuple(overall), counts=counts)


def _totals(counted: _Counted) -> DataFrame:
    """Returns the sums of `ExposureTotals` for each `model` and `k`, and counts the items `outside` the catalogue."""
    # Items shown equally often take their ranks together, so only the few distinct counts are sorted.
    alike = aggregate(
        counted.rows,
        ["model", "k", "times"],
        "double(count(*)) AS items",
        "double(count(in_catalogue)) AS listed",
        "double(count_if(NOT is_unknown)) AS known",
        "sum(if(is_unknown, 0D, weight * weight)) AS cosines",
    )
    ranked = alike.selectExpr("*", "sum(listed) OVER (PARTITION BY model, k ORDER BY times DESC) AS down_to")
    return aggregate(
        ranked,
        ["model", "k"],
        "sum(listed) AS covered",
        "sum(items - listed) AS outside",
        "sum(listed * times) AS listed_places",
        f"sum(listed * times * ({counted.size} - 2 * down_to + listed)) AS inequality",
        "sum(known * times) AS places",
        "sum(known * times * log2(times)) AS concentration",
        "max(if(known > 0, times, 0)) AS most_shown",
        "sum(cosines) AS cosines",
    )
