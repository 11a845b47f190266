"""Splits the change between two runs by user and by segment. Only sums come to the driver."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, get_args

from pyspark.sql import DataFrame

from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.findings.findings import Figure, Findings
from sparkrec.findings.rows import REQUEST_METRICS, USER_METRICS, SummaryRow
from sparkrec.metrics.kinds import MeanMetric
from sparkrec.records import CUT, EVERYONE
from sparkrec.stats.contrasts import Contrast
from sparkrec.stats.estimates import ROUNDING, Bounds
from sparkrec.stats.moments import Moments, ratio
from sparkrec.stats.query import Needs, Query, fetch
from sparkrec.store.load import RunData
from sparkrec.store.per_user import metrics_per_user
from sparkrec.tasks.compare.pair import RunPair, weighs_requests, weight_of
from sparkrec.tasks.compare.rows import Cause, PartRow, SegmentRow, moved

_IN_BOTH, _IN_EITHER = "in_both", "in_either"

# A segment value's share of the users, and its mean.
_Shares = dict[str, tuple[float, float]]
# A user's total score and its weight, which is their requests or else 1. Both are 0 in a run that lacks the user.
_SUMS = {
    "gap": "coalesce(now.total, 0D) - coalesce(was.total, 0D)",
    "was": "coalesce(was.total, 0D)",
    "was_weight": "coalesce(was.weight, 0D)",
    "now_weight": "coalesce(now.weight, 0D)",
}


class _OutcomeKey(NamedTuple):
    """`model` is a place in the list of models, `k` is 0 for none, and `group` says what became of the users."""

    model: int
    metric: str
    k: int
    group: str


@dataclass(frozen=True)
class _Users:
    """Some users' `_SUMS`, and how many of them are `differing` between the runs."""

    moments: Moments

    def total(self, *names: str) -> float:
        return sum(map(self.moments.sum, names))

    @property
    def earlier(self) -> float:
        return self.total("was") / (self.total("was_weight") or 1)

    @property
    def later(self) -> float:
        return self.total("was", "gap") / (self.total("now_weight") or 1)

    def contrast(self, bounds: Bounds) -> Contrast:
        return Contrast.paired(
            self.moments,
            lambda s: (s.was + s.gap) / s.now_weight - s.was / s.was_weight,
            ratio("was", "was_weight"),
            differing=self.moments.count("differing"),
            bounds=bounds,
            weight="now_weight",
        )


_NOBODY = _Users(Moments())


@dataclass(frozen=True)
class UserChange:
    """One figure's users, by what became of them between the runs."""

    figure: Figure
    bounds: Bounds
    groups: Mapping[str, _Users]

    @property
    def users_in_both(self) -> int:
        return self._of(_IN_BOTH).moments.users

    def paired(self) -> Contrast:
        """The later mean against the earlier one, over the users in both runs."""
        return self._of(_IN_BOTH).contrast(self.bounds)

    def parts(self) -> list[PartRow]:
        everyone, both = self._of(_IN_EITHER), self._of(_IN_BOTH)

        def share_of_paired_change(users: _Users) -> float:
            # Taken from the mean, so that a group does not contribute merely by making more requests.
            now = users.total("was", "gap") - both.earlier * users.total("now_weight")
            was = users.total("was") - both.earlier * users.total("was_weight")
            return now / (both.total("now_weight") or 1) - was / (both.total("was_weight") or 1)

        def contribution(cause: Cause) -> float:
            if not self._of(cause).moments.users:
                return 0.0
            of_population = {"users_left": both.earlier - everyone.earlier, "users_joined": everyone.later - both.later}
            return of_population.get(cause, share_of_paired_change(self._of(cause)))

        model, metric, k = self.figure
        return [
            PartRow(
                model=model,
                metric=metric,
                k=k,
                cause=cause,
                users=self._of(cause).moments.users,
                contribution=contribution(cause),
            )
            for cause in get_args(Cause)
        ]

    def _of(self, group: str) -> _Users:
        return self.groups.get(group, _NOBODY)


@dataclass(frozen=True)
class UserChanges:
    """The figures whose per-user rows are `whole`, and those for which a run's are `lacking`, with that run's side."""

    whole: Mapping[Figure, UserChange]
    lacking: Mapping[Figure, list[str]]


def follow_users(pair: RunPair, figures: Collection[Figure]) -> UserChanges:
    """Joins the two runs' per-user rows, for those of the figures that are means of per-user scores."""
    runs = {"earlier": pair.earlier, "later": pair.later}
    # A skewed figure is judged by the summaries' standard errors, which allow for that.
    per_user = set.intersection(
        *(
            {
                each.name
                for each in metrics_per_user(run.findings)
                if not each.is_skewed(run.findings.settings.is_weighted)
            }
            for run in runs.values()
        )
    )
    wanted = [figure for figure in figures if figure.metric in per_user]
    absent = [side for side, run in runs.items() if _scores(run) is None]
    if absent or not wanted:
        return UserChanges({}, dict.fromkeys(wanted, absent))
    groups = _fetch(pair, wanted)
    whole, lacking = {}, {}
    for figure in wanted:
        everyone = groups[figure].get(_IN_EITHER, _NOBODY)
        found = ((everyone.earlier, everyone.total("was_weight")), (everyone.later, everyone.total("now_weight")))
        rows = pair.figures[figure].overall
        lacking[figure] = [
            side
            for (side, run), row, (mean, weight) in zip(runs.items(), rows, found, strict=True)
            if round(weight) != weight_of(row, run.findings) or not math.isclose(mean, row["value"] or 0, abs_tol=1e-9)
        ]
        if not lacking[figure] and all(row["value"] is not None for row in rows):
            whole[figure] = UserChange(figure, pair.later.findings.metric(figure.metric).bounds, groups[figure])
    return UserChanges(whole, {figure: sides for figure, sides in lacking.items() if sides})


def split_by_segment(pair: RunPair, figure: Figure) -> list[SegmentRow]:
    """Returns a row for each value of each segment that both runs have, with those that moved most first.

    `mix` and `within` add up to the change over one segment's values. They are None where the figure is no weighted
    mean of those values, as RMSE is not.
    """
    both, rows = pair.figures[figure], []
    start, end = (row["value"] for row in both.overall)
    if start is None or end is None:
        return []
    known = {segment for segment, _ in both.earlier} - {EVERYONE}
    cuts = [{value for segment, value in side if segment == CUT} for side in (both.earlier, both.later)]
    if pair.later.findings.settings.backtest and cuts[0] != cuts[1]:
        # A backtest's cuts move every night, which is no shift among its users.
        known.discard(CUT)
    for segment in dict.fromkeys(segment for segment, _ in both.later if segment in known):
        old = _shares(both.earlier, segment, pair.earlier.findings)
        new = _shares(both.later, segment, pair.later.findings)
        is_mean = isinstance(pair.later.findings.metric(figure.metric), MeanMetric)
        centre = (start + end) / 2 if is_mean and _adds_up(old, start) and _adds_up(new, end) else None
        rows += sorted((_row(figure, segment, value, old, new, centre) for value in old | new), key=moved, reverse=True)
    return rows


def _scores(run: RunData) -> DataFrame | None:
    """Returns the table that the run's means are taken over."""
    return run.large_tables.get(REQUEST_METRICS.name if weighs_requests(run.findings) else USER_METRICS.name)


def _fetch(pair: RunPair, figures: Collection[Figure]) -> dict[Figure, dict[str, _Users]]:
    models, metrics = (list(dict.fromkeys(names)) for names in list(zip(*figures, strict=True))[:2])
    cutoffs = " OR ".join(f"k <=> {k or 'NULL'}" for k in {figure.k for figure in figures})
    was = _by_user(pair.earlier, "was", [pair.models[model] for model in models], metrics, cutoffs)
    now = _by_user(pair.later, "now", models, metrics, cutoffs)
    each = (
        f"struct('{name}' AS metric, was_scores[{i}] AS was, now_scores[{i}] AS now)" for i, name in enumerate(metrics)
    )
    scores = was.join(now, ["user_id", "model", "k"], "full").selectExpr(
        "model", "k", "was_served", "now_served", f"inline({sql.array(each)})"
    )
    groups = f"""CASE WHEN now.total IS NULL THEN array('{_IN_EITHER}', 'users_left')
        WHEN was.total IS NULL THEN array('{_IN_EITHER}', 'users_joined')
        ELSE array('{_IN_EITHER}', '{_IN_BOTH}', CASE WHEN was_served = now_served THEN 'same_service'
            WHEN was_served THEN 'lost_list' ELSE 'gained_list' END) END"""
    users = scores.where("was.total IS NOT NULL OR now.total IS NOT NULL").selectExpr(
        "model",
        "metric",
        "k",
        f"explode({groups}) AS group",
        *(f"{value} AS sum_{name}" for name, value in _SUMS.items()),
    )
    needs = Needs({name: f"sum_{name}" for name in _SUMS}, {"differing": f"count_if(abs(sum_gap) >= {ROUNDING})"})
    [fetched] = fetch(_OutcomeKey, [Query(users, {"users": needs})])
    found: dict[Figure, dict[str, _Users]] = defaultdict(dict)
    for key, moments in fetched.items():
        found[Figure(models[key.model], key.metric, key.k or None)][key.group] = _Users(moments["users"])
    return found


def _by_user(run: RunData, side: str, models: list[str], metrics: list[str], cutoffs: str) -> DataFrame:
    """Returns a row per `user_id`, `model` (its place in `models`) and `k` (0 for none, so that it can be joined)."""
    rows = _scores(run)
    assert rows is not None
    columns = {metric.name: sql.identifier(metric.column) for metric in metrics_per_user(run.findings)}
    keyed = rows.where(f"{sql.is_one_of('model', models)} AND ({cutoffs})").selectExpr(
        "user_id",
        f"array_position({sql.array(map(sql.text, models))}, model) - 1 AS model",
        "coalesce(k, 0) AS k",
        "n_recommended",
        *(f"double({columns[name]}) AS score{i}" for i, name in enumerate(metrics)),
    )
    sums = (f"struct(sum(score{i}) AS total, double(count(score{i})) AS weight)" for i in range(len(metrics)))
    return aggregate(
        keyed,
        ["user_id", "model", "k"],
        f"count_if(n_recommended > 0) > 0 AS {side}_served",
        f"{sql.array(sums)} AS {side}_scores",
    )


def _shares(rows: Mapping[tuple[str, str], SummaryRow], segment: str, findings: Findings) -> _Shares:
    everyone = weight_of(rows[EVERYONE, EVERYONE], findings)
    return {
        value: (weight_of(row, findings) / everyone, row["value"])
        for (name, value), row in rows.items()
        if name == segment and row["value"] is not None
    }


def _adds_up(shares: _Shares, overall: float) -> bool:
    """True if the values add up to the mean. They do not if a user is in several, or rows have been deleted."""
    mean = sum(share * value for share, value in shares.values())
    return math.isclose(sum(share for share, _ in shares.values()), 1) and math.isclose(mean, overall, abs_tol=1e-9)


def _row(figure: Figure, segment: str, value: str, old: _Shares, new: _Shares, centre: float | None) -> SegmentRow:
    """Splits a value's change by Kitagawa's method. A value that only one run has is all mix.

    The mix is taken from the `centre` of the two overall means, so a value that grows counts as a loss if it is below
    the average.
    """
    was_share, was = old.get(value) or (0.0, new[value][1])
    now_share, now = new.get(value) or (0.0, was)
    return SegmentRow(
        model=figure.model,
        metric=figure.metric,
        k=figure.k,
        segment=segment,
        segment_value=value,
        earlier=was if value in old else None,
        later=now if value in new else None,
        earlier_share=was_share,
        later_share=now_share,
        mix=None if centre is None else (now_share - was_share) * ((was + now) / 2 - centre),
        within=None if centre is None else (now - was) * (was_share + now_share) / 2,
    )
