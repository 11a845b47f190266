"""Brings the opened inputs to fixed names and types, so that they can be scored."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from sparkrec.config.columns import fold_name
from sparkrec.data.ids import id_sql, key_type
from sparkrec.data.input import Input
from sparkrec.data.keys import Keys
from sparkrec.data.layout import Layout
from sparkrec.data.segments import Segments
from sparkrec.data.shape import find_owner
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.errors import raise_faults
from sparkrec.metrics.kinds import Basis
from sparkrec.records import EVERYONE
from sparkrec.tasks.evaluate.config.baseline import Baseline
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.config.sources import Population
from sparkrec.tasks.evaluate.prepare.baselines import baseline_lists, ranked_candidates
from sparkrec.tasks.evaluate.prepare.candidates import Candidates, read_candidates
from sparkrec.tasks.evaluate.prepare.catalogue import Catalogue, read_catalogue
from sparkrec.tasks.evaluate.prepare.exclusions import Exclusions, find_exclusions
from sparkrec.tasks.evaluate.prepare.requests import Requests, find_requests
from sparkrec.tasks.evaluate.prepare.segments import read_segments
from sparkrec.tasks.evaluate.prepare.train import Train, read_train
from sparkrec.tasks.evaluate.reading.opened import Opened, Recs
from sparkrec.tasks.evaluate.reading.recommendations import by_model, gather
from sparkrec.tasks.evaluate.reading.truth import Truth, read_truth


@dataclass(frozen=True)
class Model:
    """`lists` are those that get scored. A baseline has no `layout`, and with `is_one_of_many` the source holds other
    models too."""

    name: str
    label: str
    lists: DataFrame
    layout: Layout | None = None
    is_one_of_many: bool = False

    @property
    def given_rows(self) -> DataFrame:
        """The model's rows as its source holds them."""
        assert self.layout is not None
        frame, column = self.layout.input.frame, self.layout.column("model")
        return frame.where(f"string({column.sql}) = {sql.text(self.name)}") if column and self.is_one_of_many else frame

    @property
    def is_logged(self) -> bool:
        """Whether the model has a list per request, and not one per user that is served to each."""
        return self.layout is not None and self.layout.request is not None


@dataclass(frozen=True)
class Scope:
    """What makes any model's lists or scored pairs, and the truth, into those that are scored."""

    keys: Keys
    requests: Requests | None
    candidates: Candidates | None
    exclusions: Exclusions

    def on_requests(self, frame: DataFrame, *, is_logged: bool) -> DataFrame:
        if not self.requests:
            return frame
        return self.requests.scored_only(frame) if is_logged else self.requests.serve(frame)

    def of_lists(self, lists: DataFrame, *, is_logged: bool) -> DataFrame:
        # Before a user's one list is copied to each request.
        allowed = self.on_requests(self.exclusions.from_lists(lists), is_logged=is_logged)
        return self.candidates.in_lists(allowed) if self.candidates else allowed

    def of_rows(self, rows: DataFrame) -> DataFrame:
        allowed = self.exclusions.from_rows(rows)
        return self.candidates.in_rows(allowed) if self.candidates else allowed


@dataclass(frozen=True)
class Prepared:
    """`truth` is by unit, with its excluded rows marked. `given_truth` has the rows as the source holds them."""

    opened: Opened
    settings: Settings
    scope: Scope
    truth: Truth
    given_truth: DataFrame
    train: Train | None
    population: Population | DataFrame | None
    segments: Segments
    catalogue: Catalogue | None
    models: tuple[Model, ...] = ()

    @property
    def keys(self) -> Keys:
        return self.scope.keys

    @property
    def truth_label(self) -> str:
        return self.opened.truth.input.label

    @property
    def shared_counts(self) -> Mapping[str, int]:
        """The diagnostics that are the same for every model."""
        of_train = {"train_rows_without_id": self.train.rows_without_id} if self.train else {}
        return of_train | dict(self.scope.requests.counts if self.scope.requests else {})

    def baseline(self, baseline: Baseline) -> DataFrame:
        scope = self.scope
        units = scope.requests.rows if scope.requests else self.given_truth.select("user")
        if scope.candidates and self.train and baseline.kind != "fixed":
            rows = units.distinct().join(scope.candidates.rows.hint("merge"), scope.candidates.by)
            return scope.exclusions.from_lists(ranked_candidates(baseline, self.train, rows, self.keys.unit))
        depth = self.settings.k.greatest
        lists = baseline_lists(baseline, self.train, units.select("user"), depth, scope.exclusions, self.keys.item)
        return scope.of_lists(lists, is_logged=False)


def prepare(opened: Opened, settings: Settings, cache: Cache) -> Prepared:
    keys = _keys(opened, settings)
    zone = settings.timezone if any(baseline.kind == "recent_popular" for baseline in settings.baselines) else None
    train = read_train(opened.train, keys, cache, times_in=zone) if opened.train else None
    truth = read_truth(opened.truth, settings, keys)
    requests = None
    if keys.request:
        requests = find_requests(opened.lists, opened.truth, truth.rows, keys, settings, cache)
    candidates = read_candidates(opened.candidates, keys, cache) if opened.candidates else None
    scope = Scope(keys, requests, candidates, find_exclusions(settings.exclude, train, keys.item))
    needs_catalogue = settings.reads(Basis.POPULARITY, Basis.LIKENESS, Basis.EXPOSURE)
    inputs = Prepared(
        opened,
        settings,
        scope,
        replace(truth, rows=scope.of_rows(requests.truth if requests else truth.rows)),
        truth.rows,
        train,
        _users_of(opened.population, keys, cache) if isinstance(opened.population, Input) else opened.population,
        read_segments(opened, settings.segment_by, train, keys, cache),
        read_catalogue(opened.items, train, settings, keys.item, cache) if needs_catalogue else None,
    )
    models = [model for recs in opened.recs for model in _models(recs, scope, cache)]
    raise_faults([*settings.model_faults([model.name for model in models]), *_segment_faults(inputs)])
    models += [Model(baseline.name, baseline.name, inputs.baseline(baseline)) for baseline in settings.baselines]
    settings.check_summary_size(len(models), inputs.segments.value_count)
    return replace(inputs, models=tuple(models))


def _keys(opened: Opened, settings: Settings) -> Keys:
    layouts = [layout for layout in (*opened.lists, opened.truth, opened.train, opened.candidates) if layout]
    users, requests = [layout.user for layout in layouts], [layout.request for layout in layouts if layout.request]
    if isinstance(opened.population, Input):
        users.append(find_owner(opened.population).user)
    if opened.segments:
        owner = find_owner(opened.segments)
        users.append(owner.user)
        requests += [owner.request] if owner.request and requests else []
    listed = [*settings.exclude.items, *(item for baseline in settings.baselines for item in baseline.items)]
    items = [layout.item for layout in layouts] + ([opened.items.require("item")] if opened.items else [])
    return Keys(key_type(users), key_type(items, listed), key_type(requests) if requests else None)


def _users_of(given: Input, keys: Keys, cache: Cache) -> DataFrame:
    return cache.keep(given.frame.selectExpr(f"{id_sql(find_owner(given).user, keys.user)} AS user").distinct())


def _models(recs: Recs, scope: Scope, cache: Cache) -> list[Model]:
    layout, label = recs.layout, recs.layout.input.label
    lists = gather(layout, scope.keys)
    has_models = layout.column("model") is not None
    parts = by_model(lists, label, recs.name, cache) if has_models else {recs.name or recs.source_name: lists}
    is_one_of_many = has_models and recs.name is None
    return [
        Model(
            name,
            f"{name} in {label}" if is_one_of_many else label,
            scope.of_lists(part, is_logged=layout.request is not None),
            layout,
            is_one_of_many,
        )
        for name, part in parts.items()
    ]


def _segment_faults(inputs: Prepared) -> list[str]:
    known = {fold_name(name) for name in (EVERYONE, *inputs.segments.values)}
    return [
        f"The rule on {rule.metric} names the segment {name!r}, but the segments are "
        f"{', '.join(map(repr, inputs.segments.values))}."
        for rule in inputs.settings.gate
        for name in rule.segments
        if fold_name(name) not in known
    ]
