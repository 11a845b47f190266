"""A funnel from end to end.

The last stage is evaluated as any model is. That settles who counts and which items are relevant. Each earlier stage is
then searched for those items, and never sorted.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from sparkrec.data import id_checks
from sparkrec.data.ids import TEXT, id_array_sql, probably_in
from sparkrec.data.layout import Layout, item_rows
from sparkrec.data.questions import HANDFUL
from sparkrec.data.read import Reader
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import GATES, SUMMARY
from sparkrec.metrics.funnel import KEPT, LOST, LOST_TO_SLOTS
from sparkrec.metrics.kinds import MeanMetric
from sparkrec.metrics.registry import METRICS
from sparkrec.tasks.evaluate.checks.counts import check_has_lists, unit_noun
from sparkrec.tasks.evaluate.inputs.align import Aligned
from sparkrec.tasks.evaluate.scoring.hits import Hits
from sparkrec.tasks.evaluate.scoring.scores import LIST_SCORES, STORED_K, ListScores, Scores
from sparkrec.tasks.evaluate.scoring.summary import analyse, count_users_due, large_tables
from sparkrec.tasks.evaluate.steps import describe, open_or_split, score
from sparkrec.tasks.funnel.config import FunnelConfig
from sparkrec.tasks.outcome import Outcome

log = logging.getLogger(__name__)

# These counts say who is scored, so they hold for every stage.
_OF_EVERY_STAGE = (
    *("users", "requests", "events", "users_without_request"),
    *("users_outside_population", "requests_outside_population"),
)
# So many items of each array are enough to show how its ids are spelled.
_TELLING_ITEMS = 10


def run(config: FunnelConfig, reader: Reader, cache: Cache) -> Outcome:
    opened, of_split = open_or_split(config, reader, cache, unordered=len(config.stages) - 1)
    opened = replace(opened, recs=opened.recs[-1:], earlier_stages=tuple(opened.lists[:-1]))
    last = score(reader, opened, config.replaced(metrics=(METRICS["recall"],)), cache)
    hits, aligned, names = last.hits, last.aligned, config.model_names
    config.check_summary_size(len(names), hits.segments.value_count)

    log.info("Searching the earlier stages")
    funnel = Funnel(names, cache.keep(follow_items(hits, opened.earlier_stages, aligned, config.k.all)), hits)
    diagnostics = funnel.count_cases(last.diagnostics[names[-1]])
    check_stages(funnel, opened.earlier_stages, aligned, diagnostics, trust_ids=config.trust_ids)

    scores = funnel.scores(config.k.all)
    due = count_users_due(hits, aligned.population, last.diagnostics, config)
    tables = analyse(scores, config, hits.keys, hits.segments, last.rules, due=due)
    findings = Findings(
        {table.name: tables[table.name] for table in (SUMMARY, GATES)},
        {stage: {name: n for name, n in found.items() if name != "hits"} for stage, found in diagnostics.items()},
        config=describe(last, config, last.rules) | config.as_stored() | {"models": names},
    )
    return Outcome(of_split | findings.in_order(), large_tables(scores, hits.keys, config.k))


def follow_items(hits: Hits, stages: Sequence[Layout], aligned: Aligned, cutoffs: Sequence[int]) -> DataFrame:
    """Follows each list's relevant items through the earlier `stages` and the last one's `hits`.

    A row has a user or request, whether it `is_scored`, and `n_relevant`. For stage i, `rows{i}` and `length{i}` count
    all its items and those with ids, `held{i}` the relevant ones, and `kept{i}` those that no earlier stage lacks. For
    the last stage, `kept{i}` is an array with a count for each cut-off.
    """
    columns = [*hits.keys.unit, *hits.segments.columns, *hits.weights, "is_scored", "n_relevant"]
    carried, last = ["top", "relevant"], len(stages)
    lists = hits.lists.selectExpr(
        *columns, *carried, f"rows AS rows{last}", f"length AS length{last}", "relevant AS survivors"
    )
    columns += [f"rows{last}", f"length{last}"]
    for i, stage in enumerate(stages):
        # The outer join keeps the rows of users without truth, which are counted and have their ids checked.
        joined = lists.join(_stage_items(stage, aligned).hint("merge"), list(stage.owner(hits.keys)), "full")
        held = joined.selectExpr("*", "array_intersect(items, relevant) AS held")
        lists = held.selectExpr(
            *columns,
            *carried,
            f"rows AS rows{i}",
            f"length AS length{i}",
            f"{_size('held')} AS held{i}",
            f"{_size('array_intersect(held, survivors)')} AS kept{i}",
            "array_intersect(held, survivors) AS survivors",
        )
        columns += [f"{name}{i}" for name in ("rows", "length", "held", "kept")]
    at_cutoffs = f"transform({sql.array(cutoffs)}, k -> {_size('array_intersect(slice(top, 1, k), survivors)')})"
    return lists.selectExpr(
        *columns, f"{_size('array_intersect(top, relevant)')} AS held{last}", f"{at_cutoffs} AS kept{last}"
    )


def _size(array: str) -> str:
    return f"greatest(size({array}), 0)"


def _stage_items(stage: Layout, aligned: Aligned) -> DataFrame:
    """A row for each of the stage's lists, with its `rows`, its `length`, and at least the relevant `items`."""
    keys, frame = aligned.keys, stage.input.frame
    owner = list(stage.owner(keys))
    if stage.array:
        items = f"{id_array_sql(stage.id_array, stage.item, keys.item)} AS items"
        arrays = frame.selectExpr(*stage.owner_sql(keys), items, f"{_size(stage.id_array)} AS rows")
        length = f"sum(if(user IS NULL, 0, {_size('items')})) AS length"
        gathered = "flatten(collect_list(if(user IS NULL, NULL, items))) AS items"
        return aggregate(arrays, owner, "sum(rows) AS rows", length, gathered)
    rows = item_rows(stage, frame, keys)
    likely = probably_in(rows.where("item IS NOT NULL").drop("is_row"), aligned.truth.given_rows, ["user", "item"])
    found = aggregate(likely, owner, "collect_list(item) AS items")
    return aggregate(rows, owner, "count(*) AS rows", "count(item) AS length").join(found.hint("merge"), owner, "left")


@dataclass(frozen=True)
class Funnel:
    """The stages' `names`, the `rows` that `follow_items` gives, and the last stage's `hits`."""

    names: Sequence[str]
    rows: DataFrame
    hits: Hits

    def count_cases(self, of_last: dict[str, int]) -> Diagnostics:
        """Each stage's diagnostics. An earlier stage's also have its `hits`, for the checks."""
        noun, last = unit_noun(self.hits.keys), len(self.names) - 1
        sums = {(last, "added_hits"): f"sum(if(is_scored, held{last} - array_max(kept{last}), 0))"}
        for i in range(last):
            is_served = f"is_scored AND length{i} > 0"
            sums |= {
                (i, "rows"): f"sum(rows{i})",
                (i, "rows_without_id"): f"sum(rows{i} - length{i})",
                (i, "users_served"): f"count(DISTINCT if({is_served}, user, NULL))",
                (i, f"{noun}_served"): f"count_if({is_served})",
                (i, f"{noun}_without_list"): f"count_if(is_scored) - count_if({is_served})",
                (i, "hits"): f"sum(held{i})",
                (i, "added_hits"): f"sum(if(is_scored, held{i} - kept{i}, 0))",
            }
        shared = {name: of_last[name] for name in _OF_EVERY_STAGE if name in of_last}
        counted = {name: dict(shared) for name in self.names[:-1]} | {self.names[-1]: dict(of_last)}
        for (i, name), count in zip(sums, self.rows.selectExpr(*sums.values()).collect()[0], strict=True):
            counted[self.names[i]][name] = count or 0
        return counted

    def scores(self, cutoffs: Sequence[int]) -> Scores:
        last = len(self.names) - 1
        kept = ["n_relevant", *(f"kept{i}" for i in range(last)), f"kept{last}[cutoff]"]
        lengths = [*(f"int(coalesce(length{i}, 0))" for i in range(last)), f"least(length{last}, k)"]
        stages = [
            f"struct({sql.text(name)} AS model, {lengths[i]} AS n_recommended, {kept[i]} AS hits_before, "
            f"{kept[i + 1]} AS hits)"
            for i, name in enumerate(self.names)
        ]
        at_cutoffs = self.rows.where("is_scored").selectExpr("*", f"posexplode({sql.array(cutoffs)}) AS (cutoff, k)")

        def scored(of_stages: Sequence[str], *metrics: MeanMetric) -> ListScores:
            rows = LIST_SCORES.select(
                at_cutoffs.selectExpr("*", f"inline({sql.array(of_stages)})"),
                *self.hits.keys.unit,
                *self.hits.segments.columns,
                *self.hits.weights,
                k=STORED_K,
                further=(f"if(n_relevant = 0, 0D, {metric.per_user}) AS {metric.column}" for metric in metrics),
            )
            return ListScores(rows, metrics, self.hits.weights)

        return Scores((scored(stages, KEPT, LOST), scored(stages[-1:], LOST_TO_SLOTS)))


def check_stages(
    funnel: Funnel, stages: Sequence[Layout], aligned: Aligned, diagnostics: Diagnostics, *, trust_ids: bool
) -> None:
    """Refuses an earlier stage that is empty, or whose ids do not match the truth's."""
    keys, truth, sides = aligned.keys, aligned.truth, []
    others: dict[tuple[str, str], tuple[str, bool]] = {}
    for i, stage in enumerate(stages):
        label, found = stage.input.label, diagnostics[funnel.names[i]]
        check_has_lists(found | {"rows_without_score": 0}, label)
        owners = funnel.rows.where(f"rows{i} IS NOT NULL")
        compared = [("user", owners, truth.given_rows, truth.label)]
        if stage.request and truth.layout.request:
            compared.append(("request", owners, truth.given_rows, truth.label))
        elif stage.request and aligned.models[0].is_logged:
            of_last = funnel.rows.where(f"rows{len(stages)} IS NOT NULL")
            compared.append(("request", owners, of_last, aligned.models[0].label))
        for kind, rows, other_rows, other_label in compared:
            # Integers have one spelling, so they can only fail to match at all.
            if getattr(keys, kind) == TEXT or kind == "request" or not found["users_served"]:
                sides.append(id_checks.sides(label, kind, rows, other_rows))
                others[label, kind] = other_label, True
        lacks_hits = not found["hits"] and found[f"{unit_noun(keys)}_served"] > HANDFUL
        if keys.item == TEXT or lacks_hits:
            if stage.array and not lacks_hits:
                stage = replace(stage, array=stage.array.at(f"slice({stage.array.sql}, 1, {_TELLING_ITEMS})"))
            sides.append(id_checks.sides(label, "item", item_rows(stage, stage.input.frame, keys), truth.given_rows))
            others[label, "item"] = truth.label, lacks_hits
    for match in sorted(id_checks.near_misses([] if trust_ids else sides), key=lambda row: row["kind"], reverse=True):
        other_label, must_overlap = others[match["input"], match["kind"]]
        id_checks.check_near_misses(match, match["input"], other_label)
        if must_overlap:
            id_checks.check_any_in_common(match, match["input"], other_label)
