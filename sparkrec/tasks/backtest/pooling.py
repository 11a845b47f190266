"""Brings the folds' scores together, as those of one evaluation in which each fold is a request of its user."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame

from sparkrec.data.ids import TEXT, Keys
from sparkrec.data.segments import Segments
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import Schema, aggregate, union
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.findings.findings import Limited
from sparkrec.metrics.kinds import Basis, GlobalMetric
from sparkrec.metrics.lists import ExposureTotals
from sparkrec.records import CUT, EVERYONE
from sparkrec.stats.estimates import Estimate
from sparkrec.stats.folds import Found, needs_more_folds, widened
from sparkrec.stats.log_bias import pooled_matches
from sparkrec.stats.results import Compared, Group, Measured
from sparkrec.tasks.evaluate.checks.counts import case_conditions
from sparkrec.tasks.evaluate.rows import CurveRow
from sparkrec.tasks.evaluate.scoring.scores import LIST_SCORES, OVERLAPS, PAIRS, GlobalValue, ListScores, Scores
from sparkrec.tasks.evaluate.steps import Scored

# One fold's ids may be numbers and another's text, so all are pooled as text.
POOLED_KEYS = Keys(TEXT, TEXT, TEXT)

_SCORED_USERS = "scored_users"

# It parts a cut from a segment's name. No column's name holds this character.
WITHIN = "\x1f"
# A row of the `POOLED_UNITS` also has a column for each count of users: whether the list counts towards it.
POOLED_UNITS = Schema(
    "model and list of a fold",
    {
        "model": "The model's name",
        "user": "The user's id as text",
        "request": "The cut, or a JSON array of the cut and the fold's own request",
        "segments": "The fold's own segments, the segment `cut`, and each other segment within that cut",
    },
)


@dataclass(frozen=True)
class KeptFold:
    """What is left of a fold once its inputs and hits are released. The frames have the pooled unit and segments.

    `units` are the `POOLED_UNITS`, with a column for each of the `user_counts`.
    """

    name: str
    scores: Scores
    units: DataFrame
    diagnostics: Diagnostics
    user_counts: list[str]

    @property
    def frames(self) -> list[DataFrame]:
        others = [frame for frame in (self.scores.overlaps, self.scores.ratings) if frame is not None]
        return [self.units, *(each.rows for each in self.scores.means), *others]


@dataclass(frozen=True)
class PooledSegments(Segments):
    """Every fold's segments, and `cut`. `of_units` has the `segments` of each pooled unit."""

    of_units: DataFrame = field(kw_only=True)

    @property
    def columns(self) -> list[str]:
        return ["segments"]

    def attach(self, units: DataFrame) -> DataFrame:
        return units.join(self.of_units.hint("merge"), POOLED_KEYS.unit)

    def spread(self, attached: DataFrame) -> DataFrame:
        return attached.selectExpr("*", "inline(segments)")


def keep_fold(name: str, scored: Scored, lasting: Cache, until_pooled: Cache) -> KeptFold:
    """Only the lists' scores outlive the backtest, as `per_user` and `per_request`."""
    scores, unit = scored.scores, _pooled_unit(name, scored.hits.keys)
    pooled = unit | {"segments": _segments_sql(name, scored.hits.segments)}

    def kept(rows: DataFrame | None, schema: Schema, values: Mapping[str, str]) -> DataFrame | None:
        return None if rows is None else until_pooled.keep(schema.select(rows, **values), is_derived=True)

    def lasting_scores(each: ListScores) -> ListScores:
        columns = (sql.identifier(metric.column) for metric in each.metrics)
        rows = LIST_SCORES.select(each.rows, *each.weights, further=columns, **pooled)
        return replace(each, rows=lasting.keep(rows, is_derived=True))

    scores = replace(
        scores,
        means=tuple(map(lasting_scores, scores.means)),
        overlaps=kept(scores.overlaps, OVERLAPS, pooled),
        ratings=kept(scores.ratings, PAIRS, unit),
    )
    lists, cases = user_cases(scored)
    units = POOLED_UNITS.select(lists, further=(f"{case} AS {count}" for count, case in cases.items()), **pooled)
    return KeptFold(name, scores, until_pooled.keep(units, is_derived=True), of_lists(scored), list(cases))


def _pooled_unit(name: str, keys: Keys) -> dict[str, str]:
    request = f"to_json(array({sql.text(name)}, string(request)))" if keys.request else sql.text(name)
    return {"user": "string(user)", "request": request}


def _segments_sql(name: str, of_fold: Segments) -> str:
    """Adds the segment `cut`, and each other segment within this fold, which its interval over the folds needs."""

    def only(segment: str, value: str) -> str:
        return f"array(struct({sql.text(segment)} AS segment, {sql.text(value)} AS segment_value))"

    if not of_fold.columns:
        return f"concat({only(EVERYONE, EVERYONE)}, {only(CUT, name)})"
    within = (
        f"transform(filter(segments, s -> s.segment != {sql.text(EVERYONE)}), "
        f"s -> struct(concat({sql.text(name + WITHIN)}, s.segment) AS segment, s.segment_value AS segment_value))"
    )
    # Where a list has a row for each of its segments, only that for everyone is also the cut's.
    return f"concat(segments, if(segments[0].segment = {sql.text(EVERYONE)}, {only(CUT, name)}, array()), {within})"


def pooled_segments(folds: Sequence[KeptFold]) -> PooledSegments:
    units = union(fold.units.select(*POOLED_KEYS.unit, "segments") for fold in folds)
    return PooledSegments(of_units=aggregate(units, POOLED_KEYS.unit, "first(segments) AS segments"))


def pooled_diagnostics(folds: Sequence[KeptFold]) -> Diagnostics:
    """Each case's count over all folds. A count of users has each user once, at however many cuts the case held."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for fold in folds:
        for model, found in fold.diagnostics.items():
            totals[model].update(found)
    names = list(dict.fromkeys(name for fold in folds for name in fold.user_counts))
    # A fold in which nobody has several requests may have other counts than the rest.
    units = reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), (fold.units for fold in folds))
    by_user = aggregate(units, ["model", "user"], *(f"bool_or({name}) AS {name}" for name in names))
    distinct = aggregate(by_user, ["model"], *(f"count_if({name}) AS {name}" for name in names)).collect()
    users = {row.model: row for row in distinct}
    return {
        model: {name: users[model][name] if name in names else count for name, count in found.items()}
        for model, found in totals.items()
    }


def pooled_scores(folds: Sequence[KeptFold], diagnostics: Diagnostics) -> Scores:
    each = [fold.scores for fold in folds]
    overlaps = [scores.overlaps for scores in each if scores.overlaps is not None]
    ratings = [scores.ratings for scores in each if scores.ratings is not None]
    return Scores(
        means=tuple(
            replace(alike[0], rows=union(means.rows for means in alike))
            for alike in zip(*(scores.means for scores in each), strict=True)
        ),
        overall=tuple(_pooled_values(each, diagnostics)),
        overlaps=union(overlaps) if overlaps else None,
        ratings=union(ratings) if ratings else None,
        curves=tuple(_pooled_confusion(each)),
        matches=pooled_matches([scores.matches for scores in each]),
    )


def _pooled_values(each: Sequence[Scores], diagnostics: Diagnostics) -> Iterator[GlobalValue]:
    """A value for all users together, such as coverage, is the mean of the folds', weighted by their users."""
    alike: dict[tuple[str, str, int | None], list[GlobalValue]] = defaultdict(list)
    for found in (found for scores in each for found in scores.overall):
        alike[found.model, found.metric.name, found.k].append(found)
    for folds in alike.values():
        weight = sum(fold.users for fold in folds if fold.value is not None)
        value = sum((fold.value or 0) * fold.users for fold in folds) / weight if weight else None
        pairs = None if folds[0].pairs is None else sum(fold.pairs or 0 for fold in folds)
        sample_id = None if pairs is None else hash(tuple(fold.sample_id or 0 for fold in folds))
        users = users_of(folds[0].metric, diagnostics[folds[0].model])
        yield replace(folds[0], value=value, users=users, pairs=pairs, sample_id=sample_id)


def _pooled_confusion(each: Sequence[Scores]) -> Iterator[CurveRow]:
    """The folds' curves have different thresholds, so only their matrices at `score_threshold` can be added up."""
    chosen = [row for scores in each for row in scores.curves if row["is_chosen"]]
    for model in dict.fromkeys(row["model"] for row in chosen):
        rows = [row for row in chosen if row["model"] == model]
        hits, false_alarms = (sum(row[name] for row in rows) for name in ("true_positives", "false_positives"))
        misses, rejections = (sum(row[name] for row in rows) for name in ("false_negatives", "true_negatives"))
        yield {
            **rows[0],
            "true_positives": hits,
            "false_positives": false_alarms,
            "false_negatives": misses,
            "true_negatives": rejections,
            "precision": _share(hits, false_alarms),
            "recall": _share(hits, misses),
            "false_positive_rate": _share(false_alarms, rejections),
        }


def _share(part: int, rest: int) -> float | None:
    return part / (part + rest) if part + rest else None


def of_lists(scored: Scored) -> Diagnostics:
    """The fold's diagnostics. Where it has one list per user, each count of users is a count of requests too."""
    if scored.aligned.keys.request:
        return scored.diagnostics
    return {
        model: found | {_of_requests(name): count for name, count in found.items() if name.startswith("users")}
        for model, found in scored.diagnostics.items()
    }


def user_cases(scored: Scored) -> tuple[DataFrame, dict[str, str]]:
    """The fold's lists; and for each count of users in its diagnostics, the condition on a list of such a user."""
    lists, population = scored.hits.lists.where("user IS NOT NULL"), scored.aligned.population
    conditions = case_conditions(scored.hits, scored.aligned)
    names = dict.fromkeys(name for found in scored.diagnostics.values() for name in found)
    cases = {name: conditions.get(name) or conditions[_of_requests(name)] for name in names if name.startswith("users")}
    if _SCORED_USERS in names:
        is_in = "is_scored" if population.is_served_only else "true"
        if population.users is not None:
            chosen = population.users.selectExpr("user", "true AS is_chosen").distinct()
            lists, is_in = lists.join(chosen.hint("merge"), "user", "left"), "is_chosen"
        cases[_SCORED_USERS] = f"length > 0 AND {is_in}"
    return lists, cases


def users_of(metric: GlobalMetric[Any], counts: Mapping[str, int]) -> int:
    """How many users a value for everyone is over, from a model's pooled diagnostics."""
    if metric.basis is Basis.SCORES:
        return counts[_SCORED_USERS]
    return metric.users_of(ExposureTotals(0, counts["users_with_list"], counts["users_served"], 0))


def _of_requests(name: str) -> str:
    return name.replace("users", "requests", 1)


@dataclass
class FoldIntervals:
    """`starts` has the start of each fold's window by the fold's name, in units of a window's length.

    A fold's own figures are the values of the segment `cut`. Those for another segment's values are in a segment
    whose name is the fold's, then `WITHIN`, then that segment's.

    `limited` gathers those of everyone's widened figures whose interval is the one over the folds.
    """

    starts: Mapping[str, float]
    limited: list[Limited] = field(default_factory=list)

    def widened(self, found: Sequence[Found]) -> list[Found]:
        """The pooled figures with their wider intervals, and each fold's own. A segment's folds are used up."""
        parts: dict[tuple[Group, str], dict[float, Found]] = defaultdict(dict)
        for each in found:
            fold, is_within, segment = each.group.segment.partition(WITHIN)
            if is_within:
                parts[each.group._replace(segment=segment), each.metric.name][self.starts[fold]] = each
            elif each.group.segment == CUT:
                pooled = each.group._replace(segment=EVERYONE, segment_value=EVERYONE)
                parts[pooled, each.metric.name][self.starts[each.group.segment_value]] = each
        shown = (each for each in found if WITHIN not in each.group.segment)
        wider = [widened(each, parts.get((each.group, each.metric.name), {})) for each in shown]
        self.limited.extend(
            Limited(model=each.group.model, metric=each.metric.name, k=each.group.k, of=_kind(each))
            for each in wider
            if each.group.segment == EVERYONE and needs_more_folds(_estimate(each))
        )
        return wider


def _kind(found: Measured | Compared) -> str:
    return "value" if isinstance(found, Measured) else "difference"


def _estimate(found: Measured | Compared) -> Estimate:
    return found.estimate if isinstance(found, Measured) else found.contrast.margin()
