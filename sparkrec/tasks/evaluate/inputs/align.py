"""Brings the models, the truth, the population and the segments to the same ids, so that they can be joined."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pyspark.sql import DataFrame

from sparkrec.config.columns import fold_name
from sparkrec.data.ids import Keys, id_sql
from sparkrec.data.input import Input, listing
from sparkrec.data.layout import Layout
from sparkrec.data.segments import Segments, SegmentTable, count_values, one_value_each, segments_of_input, value_sql
from sparkrec.data.shape import find_owner
from sparkrec.engine import sql
from sparkrec.engine.bloom_filter import keeping_users
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate, union
from sparkrec.errors import InputError, raise_faults
from sparkrec.records import EVERYONE, HISTORY, LIST_LENGTH
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.config.values import Population
from sparkrec.tasks.evaluate.inputs.baselines import Baselines
from sparkrec.tasks.evaluate.inputs.recommendations import WHOLE, Cut, gather, model_names
from sparkrec.tasks.evaluate.inputs.scope import Scope, find_scope
from sparkrec.tasks.evaluate.inputs.sources import Opened, Recs
from sparkrec.tasks.evaluate.inputs.train import Train
from sparkrec.tasks.evaluate.inputs.truth import Truth, read_truth, roster_of

_HISTORY_BANDS = {100: "100+", 20: "20-99", 5: "5-19", 1: "1-4"}


@dataclass(frozen=True)
class Model:
    """A model to score, which is either a baseline or a `GivenModel`. `label` is its name in messages.

    `tops` are its `LISTS`, cut at the depth that the evaluation needs. `cut_at` reads them again with another cut.
    """

    name: str
    label: str
    tops: DataFrame
    cut_at: Callable[[Cut], DataFrame]

    @classmethod
    def of_baseline(cls, name: str, lists: DataFrame) -> "Model":
        """A baseline makes its lists only as long as they need to be, so no cut changes them."""
        return cls(name, name, lists, lambda _: lists)

    @property
    def lists(self) -> DataFrame:
        """The whole lists, which are read from the source again."""
        return self.cut_at(WHOLE)

    @property
    def is_logged(self) -> bool:
        """Whether the model has a list per request, and not one per user that is served to each."""
        return False


@dataclass(frozen=True)
class GivenModel(Model):
    """A model whose lists come from a source. With `is_one_of_many`, that source holds other models too."""

    layout: Layout
    is_one_of_many: bool

    @property
    def is_logged(self) -> bool:
        return self.layout.request is not None

    @property
    def given_rows(self) -> DataFrame:
        """The model's rows as its source holds them."""
        frame, column = self.layout.input.frame, self.layout.column("model")
        return frame.where(f"string({column.sql}) = {sql.text(self.name)}") if column and self.is_one_of_many else frame


@dataclass(frozen=True)
class ScoredUsers:
    """The users whose scores are averaged: those that a `rule` picks, or those in the frame `users`.

    With neither, they are all users who have a relevant item.
    """

    rule: Population | None = None
    users: DataFrame | None = None

    @property
    def is_served_only(self) -> bool:
        return self.rule is Population.SERVED


@dataclass(frozen=True)
class Aligned:
    """The models and the truth, both within the `scope`, and the `population` whose scores count."""

    models: tuple[Model, ...]
    truth: Truth
    scope: Scope
    population: ScoredUsers

    @property
    def keys(self) -> Keys:
        return self.scope.keys

    @property
    def given_models(self) -> list[GivenModel]:
        """All but the baselines."""
        return [model for model in self.models if isinstance(model, GivenModel)]


def align(
    opened: Opened, keys: Keys, train: Train | None, segments: Segments, settings: Settings, cache: Cache
) -> Aligned:
    """Reads the truth and each model's lists with the same ids, and makes the baselines' lists.

    It refuses settings that name a model or a segment which the inputs turn out to lack.
    """
    population = read_population(opened.population, keys, cache)
    if settings.has_truth:
        truth = read_truth(opened.truth, settings, keys, is_in_lists=opened.is_one_table)
    else:
        truth = roster_of(opened.lists, population.users, keys)
    scope = find_scope(opened, truth, keys, train, settings, cache)
    cut = Cut(scope.depth, None if settings.reads_every_list else keeping_users(truth.given_rows))
    models: list[Model] = [model for recs in opened.recs for model in read_models(recs, scope, cut, cache)]
    raise_faults([*settings.model_faults([model.name for model in models]), *rule_faults(segments, settings)])
    baselines = Baselines(scope, truth, train)
    models += [Model.of_baseline(baseline.name, baselines.lists(baseline)) for baseline in settings.baselines]
    settings.check_summary_size(len(models), segments.value_count)
    scored_rows = scope.of_rows(scope.requests.truth if scope.requests else truth.rows)
    return Aligned(tuple(models), replace(truth, rows=scored_rows), scope, population)


def read_models(recs: Recs, scope: Scope, cut: Cut, cache: Cache) -> list[GivenModel]:
    """Returns the models in one source of recommendations, which has several if it has a model column."""
    layout, label = recs.layout, recs.layout.input.label
    tops, names = gather(layout, scope.keys, cut), [recs.name or recs.source_name]
    if layout.column("model"):
        # Kept, so that the source is not read again for each of its models.
        tops = cache.keep(tops)
        names = model_names(tops, label, recs.name)
    is_one_of_many = layout.column("model") is not None and recs.name is None

    def of_model(name: str, lists: DataFrame) -> DataFrame:
        own = lists.where(f"model = {sql.text(name)}") if is_one_of_many else lists
        return scope.of_lists(own.drop("model") if layout.column("model") else own, is_logged=bool(layout.request))

    def cut_at(name: str, other_cut: Cut) -> DataFrame:
        return of_model(name, gather(layout, scope.keys, other_cut))

    return [
        GivenModel(
            name,
            f"{name} in {label}" if is_one_of_many else label,
            of_model(name, tops),
            partial(cut_at, name),
            layout,
            is_one_of_many,
        )
        for name in names
    ]


def read_population(given: Population | Input | None, keys: Keys, cache: Cache) -> ScoredUsers:
    if not isinstance(given, Input):
        return ScoredUsers(rule=given)
    users = given.frame.selectExpr(f"{id_sql(find_owner(given).user, keys.user)} AS user")
    return ScoredUsers(users=cache.keep(users.distinct()))


def read_segments(opened: Opened, names: Sequence[str], train: Train | None, keys: Keys, cache: Cache) -> Segments:
    """A name is looked up in the input `segments`, then among the built-in ones, then in the inputs that hold lists."""
    given, tables = opened.segments, []
    others = [name for name in dict.fromkeys(names) if not (given and given.named(name))]
    by_history = HISTORY in others and train is not None
    for i, name in enumerate(name for name in others if name != HISTORY or not by_history):
        tables.append(_of_lists(name, f"of_list{i}", opened, keys))
    if given:
        tables.insert(0, segments_of_input(given, [name for name in names if name not in others], keys))
    tables = [SegmentTable(cache.keep(table.rows), table.by, table.columns) for table in tables]
    value_count = count_values(tables)
    if train and by_history:
        bands = " ".join(f"WHEN size(seen) >= {least} THEN '{band}'" for least, band in _HISTORY_BANDS.items())
        rows = train.users.selectExpr("user", f"CASE {bands} END AS history")
        tables.append(SegmentTable(rows, ["user"], {HISTORY: "history"}, otherwise="0"))
        value_count += len(_HISTORY_BANDS) + 1
    return Segments(tuple(tables), tables[0] if given else None, value_count)


def rule_faults(segments: Segments, settings: Settings) -> list[str]:
    """A message for each segment that a rule of the gate names, and that is not there."""
    known = {fold_name(name) for name in (EVERYONE, *segments.values)}
    return [
        f"The rule on {rule.metric} names the segment {name!r}, but the segments are "
        f"{', '.join(map(repr, segments.values))}."
        for rule in settings.gate
        for name in rule.segment_names
        if fold_name(name) not in known
    ]


def _of_lists(name: str, column: str, opened: Opened, keys: Keys) -> SegmentTable:
    """A column of the requests, wherever they are logged; or else of the lists by user."""
    holders = [*opened.lists, *([opened.truth] if opened.truth.request and not opened.is_one_table else [])]
    fields = [(layout, field) for layout in holders if (field := layout.input.named(name))]
    if fields := [(layout, field) for layout, field in fields if layout.request] or fields:
        rows = union(
            layout.input.frame.selectExpr(*layout.owner_sql(keys), f"{value_sql(field)} AS {column}")
            for layout, field in fields
        )
        return one_value_each(rows, list(fields[0][0].owner(keys)), {fields[0][1].name: column})
    served = [layout for layout in opened.lists if layout.request] or opened.lists
    if name == LIST_LENGTH and served:
        by = keys.unit if served[0].request else ["user"]
        lengths = union(_lengths(layout, by, keys) for layout in served)
        return SegmentTable(aggregate(lengths, by, f"string(max(length)) AS {column}"), by, {name: column})
    inputs = [*filter(None, [opened.segments]), *(layout.input for layout in holders[:1])]
    where = "; ".join(f"the columns of {each.label} are {listing(each.fields)}" for each in inputs)
    raise InputError(f"segment_by has {name!r}, but {where or 'no input has it'}. Give it in the input `segments`.")


def _lengths(layout: Layout, by: list[str], keys: Keys) -> DataFrame:
    model = layout.column("model")
    rows = layout.input.frame.selectExpr(
        *layout.owner_sql(keys),
        f"string({model.sql if model else 'NULL'}) AS model",
        f"{f'greatest(size({layout.array.sql}), 0)' if layout.array else 1} AS items",
    )
    return aggregate(rows, [*by, "model"], "sum(items) AS length")
