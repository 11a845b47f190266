"""Picks the users whose lists are worth a look, and fetches those lists."""

import logging
from collections.abc import Collection, Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkrec.config import limits
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate, collect, to_frame
from sparkrec.errors import ConfigError, InputError, suggest
from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.findings import Findings
from sparkrec.findings.items import LISTS, ListRow
from sparkrec.metrics.kinds import Basis, MeanMetric
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE, first_few
from sparkrec.tasks.evaluate.inspecting.asked import Inspection
from sparkrec.tasks.evaluate.rows import item_schema_of

log = logging.getLogger(__name__)

# Two ways of adding up the same score differ only after so many decimals.
_DECIMALS = 9


def shown_models(findings: Findings, asked: Inspection) -> list[str]:
    """All of them; or the one asked for, and the control."""
    if asked.model is None:
        return findings.models
    if asked.model not in findings.models:
        raise ConfigError(f"There is no model {asked.model!r}. {suggest(str(asked.model), findings.models)}")
    return [model for model in findings.models if model in (asked.model, findings.settings.control)]


def worst_users(
    findings: Findings, per_user: DataFrame, cutoffs: Collection[int | None], asked: Inspection
) -> list[str]:
    """Those who lost most against the control, then those who score lowest, then those with most to find.

    `per_user` has the rows of these `cutoffs`. With several models to judge, a user's score is the mean of theirs.
    """
    metric, k = _figure(findings, cutoffs, asked.metric)
    judged, control = [asked.model] if asked.model else findings.under_test, findings.settings.control
    score = f"{'-' if metric.lower_is_better else ''}{sql.identifier(metric.column)}"
    own = f"avg(if({sql.is_one_of('model', judged)}, {score}, NULL))"
    theirs = f"avg(if({sql.is_one_of('model', [control] if control else [])}, {score}, NULL))"
    users = aggregate(
        per_user.where(f"k <=> {k or 'NULL'}"),
        ["user_id"],
        f"round({own}, {_DECIMALS}) AS score",
        f"round(least({own} - {theirs}, 0), {_DECIMALS}) AS loss",
        "max(n_relevant) AS to_find",
    )
    ranked = users.where("score IS NOT NULL").orderBy("loss", "score", F.desc("to_find"), "user_id")
    return [row.user_id for row in ranked.limit(asked.worst).collect()]


def _figure(findings: Findings, cutoffs: Collection[int | None], asked: str | None) -> tuple[MeanMetric, int | None]:
    """By default the run's headline, or the nearest to it that each user has a score for."""
    figures: dict[str, tuple[MeanMetric, int | None]] = {}
    for row in findings.rows(SUMMARY, segment=EVERYONE):
        metric, k = findings.metric(row["metric"]), row["k"]
        if isinstance(metric, MeanMetric) and metric.is_stored_per_user and (k in cutoffs or not metric.has_cutoff):
            figures[at_k(metric.name, k)] = metric, k
    if not figures or not cutoffs:
        raise ConfigError(
            "This run has no per-user scores to find the worst users by. Name the `users`, or run it again with a "
            "metric such as ndcg, and with its per-user rows stored."
        )
    name, headline_k = findings.headline
    meant = [
        (metric, k)
        for label, (metric, k) in figures.items()
        if asked is None or str(asked).lower().replace(" ", "") in (label, metric.name)
    ]
    if not meant:
        raise ConfigError(f"This run has no per-user scores of {asked!r}. {suggest(str(asked), figures)}")
    return min(meant, key=lambda each: (each[0].name != name, each[0].basis is not Basis.HITS, each[1] != headline_k))


def fetch_lists(findings: Findings, lists: DataFrame, users: Sequence[str], models: Sequence[str]) -> DataFrame:
    """These users' rows of the table `lists`, in reading order, with the items' columns.

    They pass through the driver, so that the frame stays as it was checked, whatever happens to the sources.
    """
    wanted = lists.where(f"{sql.is_one_of('user_id', users)} AND {sql.is_one_of('model', models)}")
    rows = collect(wanted.limit(limits.MAX_INSPECTED_ROWS + 1), ListRow)
    if len(rows) > limits.MAX_INSPECTED_ROWS:
        raise ConfigError(
            f"These users' lists have more than {limits.MAX_INSPECTED_ROWS:,} rows. Ask for fewer users or for one "
            "model, or evaluate with keep_lists and query the table `lists`."
        )
    _report_absent(users, {row["user_id"] for row in rows})
    user_order, model_order = ({name: i for i, name in enumerate(names)} for names in (users, models))
    rows.sort(
        key=lambda row: (
            (user_order[row["user_id"]], row["request_id"] or "", model_order[row["model"]]),
            (row["position"] is None, row["position"] or 0, row["item_id"]),
        )
    )
    frame = to_frame(lists.sparkSession, rows, LISTS.types(stamped=False))
    shown = frame.drop("item_columns", *([] if findings.settings.has_requests else ["request_id"])).columns
    if schema := item_schema_of(findings):
        described = F.from_json("item_columns", T.StructType.fromJson(schema))
        return frame.withColumn("item_columns", described).select(*shown, "item_columns.*")
    return frame.select(*shown)


def _report_absent(users: Sequence[str], found: Collection[str]) -> None:
    if not (absent := [user for user in users if user not in found]):
        return
    named = first_few(list(map(repr, absent)), 5)
    message = f"This run has no list and nothing relevant for the user{'s' * (len(absent) > 1)} {named}."
    if not found:
        raise InputError(f"{message} Check the spelling against `per_user`; a pruned user has no rows.")
    log.warning("%s", message)
