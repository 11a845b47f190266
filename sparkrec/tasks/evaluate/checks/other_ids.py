"""The user and item ids of the optional inputs, which are checked against the truth's, or else the lists'."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from sparkrec.data.input import Input
from sparkrec.data.layout import item_rows
from sparkrec.data.segments import Segments
from sparkrec.engine import sql
from sparkrec.engine.frames import union
from sparkrec.metrics.kinds import Basis
from sparkrec.records import HISTORY
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.aligned import Aligned
from sparkrec.tasks.evaluate.prepare.catalogue import Catalogue
from sparkrec.tasks.evaluate.prepare.models import GivenModel
from sparkrec.tasks.evaluate.prepare.train import Train
from sparkrec.tasks.evaluate.reading.opened import Opened
from sparkrec.tasks.evaluate.scoring.hits import Hits

# So many items of each list are enough to show how its ids are spelled.
_TELLING_ITEMS = 10


@dataclass(frozen=True)
class OtherIds:
    """The `rows` of the input `label` have ids in the column `kind`. With `must_meet`, one must be in the truth."""

    label: str
    kind: str
    rows: DataFrame
    must_meet: bool = True
    is_train: bool = False


def other_ids(
    opened: Opened,
    aligned: Aligned,
    train: Train | None,
    segments: Segments,
    catalogue: Catalogue | None,
    settings: Settings,
) -> list[OtherIds]:
    scope, found = aligned.scope, []
    if opened.train and train:
        # A split may leave no user or no item on both sides, and its ids are of one kind anyway.
        is_apart = not opened.train.input.split
        reads_users = is_apart and _reads_history(opened, segments, settings)
        found.append(OtherIds(train.label, "user", train.users, reads_users, is_train=True))
        found.append(OtherIds(train.label, "item", train.items, is_apart, is_train=True))
    if opened.items and catalogue:
        found.append(OtherIds(opened.items.label, "item", catalogue.items.where("in_catalogue")))
    if opened.segments and segments.given and "user" in segments.given.by:
        found.append(OtherIds(opened.segments.label, "user", segments.given.rows))
    if isinstance(opened.population, Input) and aligned.population.users is not None:
        found.append(OtherIds(opened.population.label, "user", aligned.population.users))
    if opened.candidates and scope.candidates:
        kinds = [kind for kind in (*scope.candidates.by, "item") if kind != "request" or opened.truth.request]
        found += [OtherIds(opened.candidates.input.label, kind, scope.candidates.rows) for kind in kinds]
    if scope.requests and settings.window:
        logged = next(model for model in aligned.models if model.is_logged)
        found.append(OtherIds(logged.label, "user", scope.requests.rows))
    return found


def some_listed_ids(hits: Hits, models: Sequence[GivenModel]) -> DataFrame:
    """Every unit that these models have a list for, and an `item` of it in each row. The sources are not read again
    where the pass has kept the lists."""
    if "top" not in hits.kept:
        return union(item_rows(model.layout, model.given_rows, hits.keys) for model in models)
    lists = hits.lists.where(f"rows IS NOT NULL AND {sql.is_one_of('model', [model.name for model in models])}")
    return lists.selectExpr(*hits.keys.unit, f"explode_outer(slice(top, 1, {_TELLING_ITEMS})) AS item")


def held_to_first_model(hits: Hits, aligned: Aligned) -> tuple[Aligned, list[OtherIds]]:
    """Without truth, the first model's ids stand in for the truth's. The other models' are then checked too."""
    first, *further = aligned.given_models
    others = [
        OtherIds(model.label, kind, some_listed_ids(hits, [model]), must_meet=kind == "user")
        for model in further
        for kind in ("user", "item")
    ]
    return replace(aligned, truth=replace(aligned.truth, given_rows=some_listed_ids(hits, [first]))), others


def _reads_history(opened: Opened, segments: Segments, settings: Settings) -> bool:
    """Whether anything depends on what each user had in train."""
    by_history = HISTORY in segments.values and not (opened.segments and opened.segments.named(HISTORY))
    buys_again = any(baseline.kind == "buy_again" for baseline in settings.baselines)
    return settings.exclude.seen or settings.reads(Basis.HISTORY) or buys_again or by_history
