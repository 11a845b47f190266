"""The arguments of `evaluate`, `baseline` and `sample_candidates`."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sparkrec.config import kinds, limits
from sparkrec.config.columns import fold_name
from sparkrec.config.common import TaskConfig, Zoned
from sparkrec.config.kinds import Named
from sparkrec.config.options import Flag, Option
from sparkrec.config.source import Source, SourceLike
from sparkrec.config.values import as_switch
from sparkrec.metrics.kinds import OF_TOP_ITEMS, Basis
from sparkrec.records import Record
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.config.values import (
    MAX_NEGATIVES,
    WAYS,
    Baseline,
    Exclude,
    Population,
    Sampling,
    Sources,
    as_baseline,
    parse_population,
)
from sparkrec.tasks.split.config import SplitConfig

if TYPE_CHECKING:
    from sparkrec.api.result import Result


_POPULATION = replace(
    kinds.SOURCE,
    parse=lambda _, value: parse_population(value),
    written=Source | list[str],
    metavar="served|in_truth|SOURCE",
)


class ScoringConfig(Settings, TaskConfig, shared=True):
    items: Option["SourceLike | None", Source | None] = Option(
        kinds.SOURCE, "The item catalogue, which may have categories, vectors, popularity or providers.", default=None
    )
    segments: Option["SourceLike | None", Source | None] = Option(
        kinds.SOURCE,
        "A table with a user or request column, and columns such as country to break the results down by.",
        default=None,
    )
    candidates: Option["SourceLike | None", Source | None] = Option(
        kinds.SOURCE,
        "The candidate items for each user or request. Other items are removed from both the lists and the truth.",
        default=None,
    )
    earlier: Option["SourceLike | None", Source | None] = Option(
        kinds.SOURCE,
        "Earlier recommendations, such as last night's, that the metric churn compares with.",
        default=None,
    )
    sample_candidates: Option[Record | None, Sampling | None] = Option(
        kinds.block(Sampling, ""),
        'The settings of `sample_candidates`, such as {"negatives": 100}, to draw the candidates.',
        default=None,
        flags=[
            Flag("--negatives", "N", "Rank the relevant items among N sampled negative items.", "negatives"),
            Flag(
                "--negatives-by", "uniform|popularity", "How the negatives are sampled. The default is uniform.", "by"
            ),
            Flag("--negatives-seed", "N", "The random seed for sampling negatives. The default is 0.", "seed"),
        ],
    )
    population: Option[Any, Population | tuple[str, ...] | Source | None] = Option(
        _POPULATION,
        'The users to evaluate. "served" keeps only users who have a list from every model. "in_truth" also counts '
        "users in the truth who have no relevant item. You can also give user ids, or a source of them.",
        default=None,
    )
    previous: Option["Result | Sequence[Result] | None", "Result | Sequence[Result] | None"] = Option(
        kinds.in_python_only(),
        'The earlier result that rules with against="previous" compare with, or a list of results with the oldest '
        "first, as `accepted_runs` returns it. The last 28 results that were not stopped by their gate are used.",
        default=None,
    )
    accept_previous: Option[bool, bool] = Option(
        kinds.in_python_only(as_switch),
        "Make the one result in `previous` the new reference, even if its gate stopped it. Earlier ones then no "
        "longer count.",
        default=False,
    )

    @property
    def model_names(self) -> Sequence[str | None]:
        """None stands for a source whose models only its rows can tell."""
        raise NotImplementedError

    @property
    def inputs(self) -> list[str]:
        given = [name for name in ("items", "segments", "candidates", "earlier") if self.has(name)]
        return given + ["candidates"] * self.has("sample_candidates")

    @property
    def sources(self) -> Sources:
        return Sources(
            items=self.items,
            segments=self.segments,
            candidates=self.candidates,
            earlier=self.earlier,
            population=self.population,
        )

    def settle(self) -> Iterator[str]:
        yield from super().settle()
        # An option that could not be read may have held the model that another names.
        unknown = [] if self.fits("recommendations", "models", "baselines") else [None]
        yield from self.model_faults([*self.model_names, *unknown])
        if self.has("sample_candidates") and self.has("candidates"):
            yield "The job has both `candidates` and `sample_candidates`. Keep one of the two."
        if self.has("sample_candidates") and self.has("window"):
            yield "Candidates cannot be sampled for a `window`. Give a truth with the request, and name it."

    def as_stored(self) -> Record:
        """A population's ids are personal, so only their hash is stored."""
        users = self.population
        ids = json.dumps(sorted(set(users))).encode() if isinstance(users, tuple) else None
        return (self.describe() | self.stored(["sample_candidates"])) | {
            "population": users.value if isinstance(users, Population) else users and "given",
            "population_ids": ids and hashlib.sha256(ids).hexdigest()[:12],
        }


class EvaluateConfig(ScoringConfig, shared=True):
    """Score each model's recommendations against the truth.

    Every input is a DataFrame, a table's name, a path, or a `Source`.

    >>> lists = spark.sql("SELECT 1 AS user_id, array(7, 8) AS items")
    >>> truth = spark.sql("SELECT 1 AS user_id, 8 AS item_id")
    >>> sparkrec.evaluate(lists, truth, k=2, metrics="mrr").value("mrr@2")
    0.5
    """

    recommendations: Option["Mapping[str, SourceLike] | SourceLike | None", Named] = Option(
        kinds.NAMED_SOURCES,
        "The recommendations to evaluate: a source for each model name, or one source, which may have a `model` "
        "column.",
        default=None,
        kw_only=False,
        key="recs",
    )
    truth: Option["SourceLike | None", Source | None] = Option(
        kinds.SOURCE,
        "The ground truth: the items that users really chose. Without it, a label column in the recommendations is "
        "used.",
        default=None,
        kw_only=False,
    )
    train: Option["SourceLike | None", Source | None] = Option(
        kinds.SOURCE,
        "The training events. They are used for baselines, exclusions, item popularity and the catalogue.",
        default=None,
    )
    split: Option[Record | None, SplitConfig | None] = Option(
        kinds.nested(SplitConfig),
        'The arguments of `split`, such as {"events": log, "cut": "2026-09-01"}, to make the truth and the train.',
        default=None,
    )
    basket: Option[str | None, str | None] = Option(
        SplitConfig.basket.kind,
        "The column that says which rows are one basket, such as order_id. A list with an anchor is scored against "
        "the other items of each basket that holds the anchor. A `split` keeps the baskets whole.",
        default=None,
    )

    @property
    def model_names(self) -> Sequence[str | None]:
        return [name for name, _ in self.recommendations]

    @property
    def inputs(self) -> list[str]:
        return [*super().inputs, *(name for name in ("truth", "train") if self.has(name) or self.has("split"))]

    @property
    def sources(self) -> Sources:
        return replace(super().sources, recs=self.recommendations, truth=self.truth, train=self.train)

    def with_context(self, given: Record) -> Record:
        split = given.get("split")
        if not isinstance(split, Mapping):
            return given
        shared = {name: given.get(name) for name in ("timezone", "basket")}
        return given | {"split": {**shared, **split}, "basket": given.get("basket") or split.get("basket")}

    def settle(self) -> Iterator[str]:
        if self.has("split") and (self.has("truth") or self.has("train")):
            yield "A `split` makes the train and the truth, so the job cannot have those too."
        if self.split and self.basket and fold_name(self.basket) != fold_name(self.split.basket or self.basket):
            yield "`basket` has one value at the top of the job, and another in `split`. Give it once."
        if self.has("basket") and "truth" not in self.inputs:
            yield "`basket` names a column of the truth, so the job needs a `truth` or a `split`."
        if self.has("sample_candidates") and not {"truth", "train"} <= set(self.inputs):
            yield "Sampling candidates needs a `truth` and a `train`, or a `split` to make them."
        if "truth" not in self.inputs and len(self.recommendations) != 1 and self.fits("recommendations"):
            yield (
                "There is no `truth`, and no `split` to make one. You can leave it out only when the recommendations "
                "are a single table with a label column. For several models, give the table as the truth too, or tell "
                "the models apart by a model column."
            )
        yield from super().settle()

    def not_for_baskets(self) -> list[str]:
        """The settings and metrics in use that need each request's whole truth, or a list for each user."""
        options = ("window", "ordered_truth", "keep_lists", "item_groups", "candidates", "sample_candidates", "earlier")
        return [
            *(name for name in options if getattr(self, name)),
            *["exclude seen"] * self.exclude.seen,
            *["score_threshold"] * self.has("score_threshold"),
            *(metric.name for metric in self.metrics if metric.basis not in (Basis.HITS, Basis.SERVICE, *OF_TOP_ITEMS)),
        ]

    def as_stored(self) -> Record:
        return super().as_stored() | self.stored(["basket"]) | ({"split": self.split.describe()} if self.split else {})


class BaselineConfig(Zoned, TaskConfig):
    """Return a baseline's top k as the columns `user_id` and `items`, for every user in train and in `users`.

    >>> train = spark.sql("SELECT * FROM VALUES (1, 7), (2, 7), (2, 8) AS t(user_id, item_id)")
    >>> sparkrec.baseline("popular", train, k=2).first()["items"]
    [7, 8]
    """

    kind: Option[str | Baseline, Baseline] = Option(
        kinds.in_python_only(lambda _, kind: as_baseline(kind)),
        'A `Baseline`, or the name of a kind such as "popular".',
        kw_only=False,
    )
    train: Option["SourceLike", Source] = Option(
        kinds.SOURCE, "The events that the baseline is built from.", kw_only=False
    )
    users: Option["SourceLike | None", Source | None] = Option(
        kinds.SOURCE, "Users who also get a list, in addition to those in train.", default=None
    )
    k: Option[int, int] = Option(kinds.whole(1, limits.MAX_K), "The length of the lists.", default=10)
    exclude: Option[Exclude | None, Exclude] = Option(
        Settings.exclude.kind, "Items to leave out of the lists.", default=None
    )


class SamplingConfig(TaskConfig):
    """Draw a table for `candidates=`: each user's relevant items, and sampled items that the user never had.

    It has a row per user and item, under the names in `columns`. Where the truth has a named request, each request
    gets a draw of its own.

    >>> train = spark.sql("VALUES (1, 7), (2, 8), (2, 9) AS t(user_id, item_id)")
    >>> truth = spark.sql("SELECT 1 AS user_id, 8 AS item_id")
    >>> sorted(row.item_id for row in sparkrec.sample_candidates(truth, train, negatives=1).collect())
    [8, 9]
    """

    truth: Option["SourceLike", Source] = Option(
        kinds.SOURCE, "The ground truth: the items that users really chose.", kw_only=False
    )
    train: Option["SourceLike", Source] = Option(
        kinds.SOURCE, "The training events, from whose items the negatives are sampled.", kw_only=False
    )
    negatives: Option[int, int] = Option(
        kinds.whole(1, MAX_NEGATIVES),
        "How many negatives to sample for each user. A user gets fewer only if too few items are eligible.",
        default=Sampling.negatives,
        kw_only=False,
    )
    by: Option[str, str] = Option(
        kinds.choice(WAYS),
        "How to sample the negatives. With popularity, an item's chance is proportional to its number of users in "
        "train.",
        default=Sampling.by,
        kw_only=False,
    )
    seed: Option[int, int] = Option(
        kinds.SEED, "The random seed. The same seed and data give the same table.", default=Sampling.seed, kw_only=False
    )
    threshold: Option[float | None, float | None] = Option(
        Settings.threshold.kind, Settings.threshold.help, default=None
    )
    gains: Option[Mapping[Any, float] | None, Mapping[str, float]] = Option(
        Settings.gains.kind, Settings.gains.help, default=None
    )
