"""The settings together with the inputs that an evaluation, a backtest and a monitor all take."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sparkrec.config import kinds
from sparkrec.config.common import TaskConfig
from sparkrec.config.options import Flag, Option
from sparkrec.config.source import Source, SourceLike
from sparkrec.config.values import as_switch
from sparkrec.records import Record
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.config.sources import Population, Sources, parse_population
from sparkrec.tasks.evaluate.sampling.plan import Sampling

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
