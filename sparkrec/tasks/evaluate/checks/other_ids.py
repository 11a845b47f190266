"""The user and item ids of the optional inputs, which are checked against the truth's."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.data.input import Input
from sparkrec.data.segments import Segments
from sparkrec.metrics.kinds import Basis
from sparkrec.records import HISTORY
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.aligned import Aligned
from sparkrec.tasks.evaluate.prepare.catalogue import Catalogue
from sparkrec.tasks.evaluate.prepare.train import Train
from sparkrec.tasks.evaluate.reading.opened import Opened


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
        must_meet = {"user": is_apart and _reads_history(opened, segments, settings), "item": is_apart}
        found += [OtherIds(train.label, kind, train.pairs, must, is_train=True) for kind, must in must_meet.items()]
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


def _reads_history(opened: Opened, segments: Segments, settings: Settings) -> bool:
    """Whether anything depends on what each user had in train."""
    by_history = HISTORY in segments.values and not (opened.segments and opened.segments.named(HISTORY))
    buys_again = any(baseline.kind == "buy_again" for baseline in settings.baselines)
    return settings.exclude.seen or settings.reads(Basis.HISTORY) or buys_again or by_history
