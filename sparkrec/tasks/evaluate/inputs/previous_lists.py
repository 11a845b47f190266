"""The lists that churn is measured from. They are read and checked as a model's lists are."""

from dataclasses import dataclass, replace

from sparkrec.data.layout import Layout
from sparkrec.data.segments import Segments
from sparkrec.engine.cache import Cache
from sparkrec.errors import InputError
from sparkrec.metrics.kinds import Extra
from sparkrec.tasks.evaluate.checks.id_overlap import OtherIds, some_listed_ids
from sparkrec.tasks.evaluate.checks.validate import check_layouts, find_and_count_hits
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.inputs.align import Aligned, ScoredUsers, read_models
from sparkrec.tasks.evaluate.inputs.recommendations import Cut
from sparkrec.tasks.evaluate.inputs.requests import find_requests
from sparkrec.tasks.evaluate.inputs.scope import Scope
from sparkrec.tasks.evaluate.inputs.sources import Recs
from sparkrec.tasks.evaluate.inputs.truth import roster_of
from sparkrec.tasks.evaluate.scoring.list_metrics import PreviousTops

_NAME = "earlier"


@dataclass(frozen=True)
class PreviousLists:
    """Their `ids` must be like the other inputs'. `counts` are further diagnostics, which all models share."""

    tops: PreviousTops
    ids: list[OtherIds]
    counts: dict[str, int]


def read_previous_lists(layout: Layout | None, now: Aligned, settings: Settings, cache: Cache) -> PreviousLists | None:
    """None unless a metric reads them. Where they hold several models' lists, each model is held to its own."""
    metrics = tuple(metric for metric in settings.metrics if Extra.PREVIOUS_LISTS in metric.extras)
    if layout is None or not metrics:
        return None
    alone = settings.replaced(metrics=metrics, item_groups=(), keep_lists=False, ordered_truth=False, window=None)
    then = _aligned(layout, now, cache)
    hits, counted = find_and_count_hits(then, Segments(), None, alone, cache)
    check_layouts(hits, then, counted, alone)
    by = _joined_by(then, now)
    tops = hits.lists.where("length > 0").selectExpr(*by, "top AS earlier_top")
    label, listed = layout.input.label, some_listed_ids(hits, then.given_models)
    counts = {
        "earlier_rows_unusable": sum(each["rows_without_id"] + each["rows_without_score"] for each in counted.values()),
        "earlier_extra_lists": sum(each["extra_lists"] for each in counted.values()),
    }
    ids = [OtherIds(label, "user", listed), OtherIds(label, "item", listed, must_overlap=False)]
    return PreviousLists(PreviousTops(tops, by), ids, counts)


def _aligned(layout: Layout, now: Aligned, cache: Cache) -> Aligned:
    """They lose the same items as the later lists, so that taking an item out is not taken for churn."""
    keys = now.keys if layout.request else replace(now.keys, request=None)
    candidates = now.scope.candidates
    fitting = candidates if candidates and set(candidates.by) <= set(keys.unit) else None
    scope, roster = Scope(keys, None, fitting, now.scope.exclusions, now.scope.k), roster_of([layout], None, keys)
    if keys.request:
        scope = replace(scope, requests=find_requests([layout], roster, keys, Settings(), cache))
    models = read_models(Recs(None, _NAME, layout), scope, Cut(scope.depth), cache)
    rows = scope.requests.truth if scope.requests else roster.rows
    return Aligned(tuple(models), replace(roster, rows=rows), scope, ScoredUsers())


def _joined_by(then: Aligned, now: Aligned) -> list[str]:
    had, have = ([model.name for model in aligned.models] for aligned in (then, now))
    if len(had) > 1 and set(had).isdisjoint(have):
        raise InputError(
            f"{then.truth.label} holds the lists of the models {', '.join(had)}, and none of them is among "
            f"{', '.join(have)}. Use the same model names in both, or pick one of the earlier ones with `where`."
        )
    return [*then.keys.unit, *(["model"] if len(had) > 1 else [])]
