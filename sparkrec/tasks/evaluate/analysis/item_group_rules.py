"""Judges the rules that name a group of items."""

from collections.abc import Iterator, Sequence
from typing import cast

from pyspark.sql import DataFrame

from sparkrec.config.columns import fold_name
from sparkrec.config.rule import Rule
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.findings.decisions import GateRow
from sparkrec.findings.items import ItemGroupRow, is_of_group
from sparkrec.findings.verdict import INCONCLUSIVE, NO_VALUE
from sparkrec.records import EVERYONE, first_few
from sparkrec.stats.contrasts import Contrast
from sparkrec.stats.estimates import ROUNDING
from sparkrec.stats.evidence import judge
from sparkrec.stats.gate import Judge, without_repeats
from sparkrec.stats.groups import Everyone, Group
from sparkrec.stats.loggers import Matches
from sparkrec.stats.measured import Compared, Measured
from sparkrec.stats.moments import Moments, ratio
from sparkrec.stats.query import Needs, Query, fetch
from sparkrec.tasks.evaluate.analysis.item_groups import EVERY_ITEM, SHARE, GroupFigures
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.rows import RECALL

_MOST_NAMED = 12


def judge_item_groups(
    figures: GroupFigures, settings: Settings, models: Sequence[str], unit: list[str], matches: Matches
) -> list[GateRow]:
    """The rows of `gates` for these rules."""
    rules = (rule for rule in settings.gate if rule.item_group)
    return without_repeats(row for rule in rules for row in _rule_rows(rule, figures, settings, models, unit, matches))


def _rule_rows(
    rule: Rule, figures: GroupFigures, settings: Settings, models: Sequence[str], unit: list[str], matches: Matches
) -> list[GateRow]:
    named, metric, judged = (
        cast(tuple[str, str], rule.item_group),
        settings.metric(rule.metric),
        settings.models_of(rule, models),
    )
    own = [
        (row, estimate)
        for row, estimate in figures.rows
        if is_of_group(row, named) and (row["metric"], row["k"]) == (rule.metric, rule.k)
    ]
    if not own:
        why = _no_such_group(named, [row for row, _ in figures.rows])
        return [Judge(rule, metric, model, settings.control).unjudged(INCONCLUSIVE, NO_VALUE, why) for model in judged]
    groups = {row["model"]: Group(row["model"], EVERYONE, EVERYONE, row["k"]) for row, _ in own}
    measured = [Measured(groups[row["model"]], metric, found, row["users"], row["users"]) for row, found in own]
    compared = []
    if rule.needs_control:
        users = _parts_by_user(figures.items, own[0][0], unit, by_request=settings.average == "request")
        for model, moments in _beside_control(users, judged, str(settings.control)):
            compared.append(Compared(groups[model], metric, contrast_of(moments), moments.users))
    return judge(settings.replaced(gate=(rule,)), models, measured, compared, matches)


def _no_such_group(named: tuple[str, str], rows: Sequence[ItemGroupRow]) -> str:
    known = sorted({row["item_group"] for row in rows if fold_name(row["grouped_by"]) == fold_name(named[0])})
    return f"no item has the {named[0]} {named[1]!r}; the groups are {first_few(known, _MOST_NAMED)}"


def _parts_by_user(items: DataFrame, row: ItemGroupRow, unit: list[str], *, by_request: bool) -> DataFrame:
    """A row per `model` and `user`. The `row`'s figure is the sum of each `part` over the sum of each `whole`."""
    is_in_group = f"segment = {sql.text(row['grouped_by'])} AND segment_value = {sql.text(row['item_group'])}"
    items = items.where(f"k <=> {row['k'] or 'NULL'}")
    if row["metric"] == RECALL:
        relevant = items.where(f"is_relevant AND {is_in_group}")
        lists = aggregate(relevant, ["model", *unit], "avg(double(is_shown)) AS recall")
        users = aggregate(lists, ["model", "user"], "sum(recall) AS part", "count(*) AS whole")
    else:
        sums = f"count_if({is_in_group}) AS part", f"count_if(segment = '{EVERY_ITEM}') AS whole"
        users = aggregate(items.where("is_shown"), ["model", "user"], *sums)
    return (
        users
        if by_request or len(unit) == 1
        else users.selectExpr("model", "user", "part / whole AS part", "1 AS whole")
    )


def _beside_control(users: DataFrame, models: Sequence[str], control: str) -> Iterator[tuple[str, Moments]]:
    """Over the users whom either has, so that both sides are the figures that the table shows."""
    sums = (
        f"double(sum(if(model = {sql.text(model)}, {name}, 0))) AS {name}{i}"
        for i, model in enumerate((control, *models))
        for name in ("part", "whole")
    )
    needs = {}
    for i, model in enumerate(models, 1):
        sides = {"part": f"part{i}", "whole": f"whole{i}", "their_part": "part0", "their_whole": "whole0"}
        differing = f"count_if(abs(part{i} * whole0 - part0 * whole{i}) >= {ROUNDING})"
        of_either = {name: f"if(whole{i} + whole0 > 0, {value}, NULL)" for name, value in sides.items()}
        needs[model] = Needs(of_either, {"differing": differing})
    [fetched] = fetch(Everyone, [Query(aggregate(users, ["user"], *sums), needs)])
    yield from fetched[Everyone()].items()


def contrast_of(moments: Moments) -> Contrast:
    """A ratio of sums against the control's, where each user has the sums of both."""
    return Contrast.paired(
        moments,
        lambda sums: sums.part / sums.whole - sums.their_part / sums.their_whole,
        ratio("their_part", "their_whole"),
        differing=moments.count("differing"),
        bounds=SHARE,
        weight="whole",
    )
