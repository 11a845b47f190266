"""Opens an evaluation's inputs, and brings them to fixed names and types."""

from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from sparkrec.errors import ConfigError, raise_faults
from sparkrec.inputs.ids import Keys, id_sql, key_type
from sparkrec.inputs.input import Input
from sparkrec.inputs.layout import Layout, find_layout
from sparkrec.inputs.read import Reader
from sparkrec.inputs.recommendations import by_model, gather
from sparkrec.inputs.truth import Truth, read_truth
from sparkrec.metrics.metric import Family
from sparkrec.prepare.baselines import baseline_lists
from sparkrec.prepare.catalogue import Catalogue, read_catalogue
from sparkrec.prepare.exclusions import Exclusions
from sparkrec.prepare.segments import Segments, read_segments
from sparkrec.prepare.train import Train
from sparkrec.records import EVERYONE
from sparkrec.spark.cache import Cache
from sparkrec.spark.frames import to_frame
from sparkrec.spec.baseline import Baseline
from sparkrec.spec.columns import Columns, fold_name
from sparkrec.spec.settings import SERVED, Settings, check_summary_size
from sparkrec.spec.source import Source, as_source
from sparkrec.spec.sources import Sources, is_collection
from sparkrec.spec.values import as_ids


@dataclass(frozen=True)
class Model:
    """A baseline has no `layout`. `is_one_of_many` says that its source holds other models too."""

    name: str
    label: str
    lists: DataFrame
    layout: Layout | None = None
    is_one_of_many: bool = False


class Prepared:
    """`others` has the user or item ids of the optional inputs, by label, to be checked against the truth's."""

    def __init__(self, reader: Reader, sources: Sources, settings: Settings, cache: Cache) -> None:
        self.settings, self.cache = settings, cache
        recs = [
            find_layout(reader.open(name or "recommendations", source), is_ranking=True)
            for name, source in sources.recs
        ]
        self.truth_layout = find_layout(reader.open("truth", sources.truth))
        train = None if sources.train is None else find_layout(reader.open("train", sources.train))
        items = None if sources.items is None else reader.open("items", sources.items)
        segments = None if sources.segments is None else reader.open("segments", sources.segments)
        self.only_served = isinstance(sources.population, str) and sources.population == SERVED
        population = None if self.only_served else _open_population(reader, sources.population)
        cache.inputs_are_pinned = reader.is_pinned

        layouts = [*recs, self.truth_layout, *([train] if train else [])]
        users = [layout.user for layout in layouts] + [t.require("user") for t in (segments, population) if t]
        listed = [*settings.exclude.items, *(item for baseline in settings.baselines for item in baseline.items)]
        item_fields = [layout.item for layout in layouts] + ([items.require("item")] if items else [])
        self.keys = Keys(key_type(users), key_type(item_fields, listed))

        with_time = any(baseline.kind == "recent_popular" for baseline in settings.baselines)
        self.train = Train(train, self.keys, cache, with_time=with_time) if train else None
        self.exclusions = Exclusions(settings.exclude, self.train, self.keys.item)
        self._whole_truth = read_truth(self.truth_layout, settings, self.keys)
        self.truth: Truth = replace(self._whole_truth, rows=self.exclusions.from_rows(self._whole_truth.rows))
        self.population = self._users_of(population) if population else None
        self.segments: Segments = read_segments(segments, settings.segment_by, self.train, self.keys.user, cache)
        self.catalogue: Catalogue | None = None
        if settings.of_family(Family.POPULARITY, Family.DIVERSITY, Family.EXPOSURE):
            self.catalogue = read_catalogue(items, self.train, settings, self.keys.item, cache)
        self.models = [
            model
            for (name, source), layout in zip(sources.recs, recs, strict=True)
            for model in self._models(name, source, layout)
        ]
        settings.check_models([model.name for model in self.models])
        self.models += [Model(b.name, b.name, self.baseline(b)) for b in settings.baselines]
        check_summary_size(settings, len(self.models), self.segments.value_count)
        self._check_rule_segments()

        self.others: dict[tuple[str, str], DataFrame] = {}
        if self.train:
            self.others |= {(self.train.label, kind): self.train.pairs for kind in ("user", "item")}
        if items and self.catalogue:
            self.others[items.label, "item"] = self.catalogue.items.where("in_catalogue")
        if segments and self.segments.table is not None:
            self.others[segments.label, "user"] = self.segments.table
        if population and self.population is not None:
            self.others[population.label, "user"] = self.population

    @property
    def truth_label(self) -> str:
        return self.truth_layout.input.label

    @property
    def truth_ids(self) -> DataFrame:
        return self._whole_truth.rows

    def baseline(self, baseline: Baseline) -> DataFrame:
        users = self.truth_ids.select("user")
        return baseline_lists(baseline, self.train, users, self.settings.max_k, self.exclusions, self.keys.item)

    def _users_of(self, given: Input) -> DataFrame:
        return self.cache.keep(given.frame.selectExpr(f"{id_sql(given.require('user'), self.keys.user)} AS user"))

    def _models(self, name: str | None, source: Source, layout: Layout) -> list[Model]:
        lists, label = gather(layout, self.keys), layout.input.label
        if "model" not in lists.columns:
            return [Model(name or as_source(source).short_name, label, lists, layout)]
        parts = by_model(lists, label, name, self.cache)
        if name is not None:
            return [Model(name, label, parts[name], layout)]
        return [Model(model, f"{model} in {label}", part, layout, True) for model, part in parts.items()]

    def _check_rule_segments(self) -> None:
        known = {fold_name(name) for name in (EVERYONE, *self.segments.values)}
        raise_faults(
            f"The rule on {rule.metric} names the segment {name!r}, but the segments are "
            f"{', '.join(map(repr, self.segments.values))}."
            for rule in self.settings.gate
            for name in rule.segments
            if fold_name(name) not in known
        )


def _open_population(reader: Reader, population: object) -> Input | None:
    if population is None:
        return None
    if is_collection(population):
        ids = as_ids("population", population)
        if not ids:
            raise ConfigError("The population is empty. Give some user ids, or leave `population` out.")
        frame = to_frame(reader.spark, [{"user_id": user} for user in ids], {"user_id": "STRING"})
        population = Source(frame, columns=Columns(user="user_id"))
    return reader.open("population", as_source(population))  # type: ignore[arg-type]
