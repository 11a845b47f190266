"""Brings the models' lists and the truth to the same ids, requests and items, so that they can be scored."""

from dataclasses import dataclass, replace

from sparkrec.data.keys import Keys
from sparkrec.data.segments import Segments
from sparkrec.engine.bloom_filter import keeping_users
from sparkrec.engine.cache import Cache
from sparkrec.errors import raise_faults
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.baselines import Baselines
from sparkrec.tasks.evaluate.prepare.models import GivenModel, Model, read_models
from sparkrec.tasks.evaluate.prepare.population import WhoCounts, read_population
from sparkrec.tasks.evaluate.prepare.roster import roster_of
from sparkrec.tasks.evaluate.prepare.scope import Scope, find_scope
from sparkrec.tasks.evaluate.prepare.segments import rule_faults
from sparkrec.tasks.evaluate.prepare.train import Train
from sparkrec.tasks.evaluate.reading.opened import Opened
from sparkrec.tasks.evaluate.reading.recommendations import Cut
from sparkrec.tasks.evaluate.reading.truth import Truth, read_truth


@dataclass(frozen=True)
class Aligned:
    """The models and the truth, both within the `scope`, and the `population` whose scores count."""

    models: tuple[Model, ...]
    truth: Truth
    scope: Scope
    population: WhoCounts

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
    """Also refuses settings that name a model or a segment which the inputs turn out to lack."""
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
