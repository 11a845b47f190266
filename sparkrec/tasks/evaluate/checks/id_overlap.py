"""Refuses inputs that should have ids in common with the truth, and do not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.data import id_checks
from sparkrec.data.ids import TEXT, Keys
from sparkrec.data.input import Input
from sparkrec.data.layout import item_rows
from sparkrec.data.questions import HANDFUL
from sparkrec.data.segments import Segments
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate, union
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.metrics.kinds import Basis
from sparkrec.records import HISTORY
from sparkrec.tasks.evaluate.checks import counts
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.inputs.align import Aligned, GivenModel
from sparkrec.tasks.evaluate.inputs.catalogue import Catalogue
from sparkrec.tasks.evaluate.inputs.sources import Opened
from sparkrec.tasks.evaluate.inputs.train import Train
from sparkrec.tasks.evaluate.inputs.truth import Truth
from sparkrec.tasks.evaluate.scoring.hits import Hits

_EXCLUDE = "exclude"

# So many items of each list are enough to show how its ids are spelled.
_TELLING_ITEMS = 10


@dataclass(frozen=True)
class OtherIds:
    """The ids of an optional input, such as train, which its `rows` have in the column `kind`.

    With `must_overlap`, at least one of them must be in the truth. `label` is the input's name in messages.
    """

    label: str
    kind: str
    rows: DataFrame
    must_overlap: bool = True
    is_train: bool = False


def check_ids(
    hits: Hits, aligned: Aligned, others: Sequence[OtherIds], diagnostics: Diagnostics, settings: Settings
) -> Diagnostics:
    """Refuses ids that miss the truth's only by their spelling, and an input that shares no id with the truth.

    Returns each model's counts of ids that nearly match.
    """
    keys, truth = aligned.keys, aligned.truth
    near_misses: Diagnostics = {model: {} for model in diagnostics}
    inputs = {(f"input {other.label}", other.kind): other for other in others}
    sides = [id_checks.sides(name, kind, other.rows, truth.given_rows) for (name, kind), other in inputs.items()]
    # Integers have one spelling, so they can only fail to match at all, which the counts already show.
    lacks_match = not all(found[f"{counts.unit_noun(keys)}_in_both"] for found in diagnostics.values())
    # A baseline takes its ids from the truth and from train, which has a check of its own. Only a fixed one brings any.
    given = [model.name for model in aligned.given_models]
    with_own_items = [*given, *(baseline.name for baseline in settings.baselines if baseline.items)]
    if not truth.is_in_lists:
        lists = hits.lists.where(sql.is_one_of("model", given))
        if given and (keys.user == TEXT or lacks_match):
            sides.append(id_checks.owner_sides(lists, "user", keys.unit))
        if given and truth.layout.request and (keys.request == TEXT or lacks_match):
            sides.append(id_checks.owner_sides(lists, "request", keys.unit))
        if with_own_items and keys.item == TEXT:
            sides.append(_item_sides(_listed_items(hits, aligned), with_own_items, truth))
    if settings.exclude.items and keys.item == TEXT and not settings.trust_ids:
        sides.append(_exclusion_sides(settings.exclude.items, _listed_items(hits, aligned).select("item"), truth))
    models = {f"model {model.name}": model for model in aligned.models}
    for found in sorted(id_checks.near_misses(sides), key=lambda row: (row["input"], row["kind"] != "user")):
        if found["input"] == _EXCLUDE:
            _check_exclusion(found, settings.exclude.items, aligned)
            continue
        if model := models.get(found["input"]):
            near_misses[model.name][f"{found['kind']}_ids_nearly_matching"] = found["near"] + found["padded"]
            # A model's items have a check of their own.
            label, must_overlap = model.label, found["kind"] != "item"
        else:
            other = inputs[found["input"], found["kind"]]
            label, must_overlap = other.label, _must_overlap(other, aligned.given_models, diagnostics)
        if not settings.trust_ids:
            id_checks.check_near_misses(found, label, truth.label)
            if must_overlap:
                id_checks.check_any_in_common(found, label, truth.label)
    return near_misses


def _listed_items(hits: Hits, aligned: Aligned) -> DataFrame:
    """Returns each `item` in the top k of each `model`, with those that `candidates` have taken out."""
    listed = hits.lists.selectExpr("model", "explode(top) AS item")
    sources = aligned.given_models if aligned.scope.candidates else []
    return union(
        [listed, *(_given_items(model, hits.keys).withColumn("model", F.lit(model.name)) for model in sources)]
    )


def _item_sides(listed: DataFrame, models: list[str], truth: Truth) -> DataFrame:
    """Returns the `id_checks.sides` of these models' items, in a query that does not grow with their number."""
    listed, each_model = listed.where(sql.is_one_of("model", models)), f"explode({sql.long_array(models, 'string')})"
    of_truth = (
        truth.given_rows.select("item").distinct().selectExpr("item", f"{each_model} AS model", "false AS is_listed")
    )
    both = listed.selectExpr("*", "true AS is_listed").unionByName(of_truth)
    items = aggregate(both, ["model", "item"], "bool_or(is_listed) AS in_input", "bool_or(NOT is_listed) AS in_truth")
    return items.selectExpr("concat('model ', model) AS input", "'item' AS kind", "item AS id", "in_input", "in_truth")


def _must_overlap(other: OtherIds, models: Sequence[GivenModel], diagnostics: Diagnostics) -> bool:
    if not (other.must_overlap and other.is_train and other.kind == "item"):
        return other.must_overlap
    # Users may have chosen only new items. A model that shows them one that they had proves the ids alike.
    is_shown = any(diagnostics[model.name]["top_items_seen"] for model in models)
    return not is_shown and any(found["users"] > HANDFUL for found in diagnostics.values())


def check_items_overlap(model: GivenModel, found: dict[str, int], truth: Truth, keys: Keys) -> None:
    """Refuses a model that shares no item with the truth. Only a model without any hit is read again for that."""
    is_telling = found[f"{counts.unit_noun(keys)}_in_both"] > HANDFUL
    if is_telling and not found["items_found"] and not truth.is_in_lists:
        for match in id_checks.near_misses([id_checks.sides("", "item", _given_items(model, keys), truth.given_rows)]):
            id_checks.check_any_in_common(match, model.label, truth.label)


def _given_items(model: GivenModel, keys: Keys) -> DataFrame:
    """Each `item` that a model's source holds, excluded or not."""
    return item_rows(model.layout, model.given_rows, keys).select("item")


def _exclusion_sides(excluded: Sequence[str], listed: DataFrame, truth: Truth) -> DataFrame:
    """The ids to exclude, beside the `listed` items and the truth's."""
    given = f"explode({sql.long_array(excluded, 'string')}) AS item"
    to_exclude = listed.sparkSession.range(1, numPartitions=1).selectExpr(given)
    return id_checks.sides(_EXCLUDE, "item", to_exclude, union([listed, truth.given_rows.select("item")]))


def _check_exclusion(found: id_checks.Match, excluded: Sequence[str], aligned: Aligned) -> None:
    """The kept lists have lost the ids that did match, so a near miss is held against the sources themselves."""
    if found["near"] and aligned.given_models:
        listed = union(_given_items(model, aligned.keys) for model in aligned.given_models)
        [found] = id_checks.near_misses([_exclusion_sides(excluded, listed, aligned.truth)])
    id_checks.check_exclusion(found)


def other_ids(
    opened: Opened,
    aligned: Aligned,
    train: Train | None,
    segments: Segments,
    catalogue: Catalogue | None,
    settings: Settings,
) -> list[OtherIds]:
    """Returns the ids of every optional input that must be held against the truth's."""
    scope, found = aligned.scope, []
    # The two parts of a split have the ids of one log, and may well have no user or no item in common.
    if opened.train and train and not opened.train.input.split:
        reads_users = _reads_history(opened, segments, settings)
        found.append(OtherIds(train.label, "user", train.users, reads_users, is_train=True))
        found.append(OtherIds(train.label, "item", train.items, is_train=True))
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
    """Returns every user or request that these models have a list for, with one `item` of that list in each row.

    The sources are read again only if the hits have not kept the lists.
    """
    if "top" not in hits.kept:
        return union(item_rows(model.layout, model.given_rows, hits.keys) for model in models)
    lists = hits.lists.where(f"rows IS NOT NULL AND {sql.is_one_of('model', [model.name for model in models])}")
    return lists.selectExpr(*hits.keys.unit, f"explode_outer(slice(top, 1, {_TELLING_ITEMS})) AS item")


def held_to_first_model(hits: Hits, aligned: Aligned) -> tuple[Aligned, list[OtherIds]]:
    """For a run without truth, lets the first model's ids stand in for it. Returns the other models' ids too."""
    first, *further = aligned.given_models
    others = [
        OtherIds(model.label, kind, some_listed_ids(hits, [model]), must_overlap=kind == "user")
        for model in further
        for kind in ("user", "item")
    ]
    return replace(aligned, truth=replace(aligned.truth, given_rows=some_listed_ids(hits, [first]))), others


def _reads_history(opened: Opened, segments: Segments, settings: Settings) -> bool:
    """Whether anything depends on what each user had in train."""
    by_history = HISTORY in segments.values and not (opened.segments and opened.segments.named(HISTORY))
    buys_again = any(baseline.kind == "buy_again" for baseline in settings.baselines)
    return settings.exclude.seen or settings.reads(Basis.HISTORY) or buys_again or by_history
