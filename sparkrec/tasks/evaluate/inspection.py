"""Shows users' lists beside their relevant items, for `inspect` and for the table `lists`.

An evaluation keeps its lists only where a setting needs them. Otherwise they are read from the sources
again, and the query stops at a list that is not the one that was scored.
"""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sparkrec.config import limits
from sparkrec.config.values import as_ids, check_whole
from sparkrec.engine import sql
from sparkrec.engine.cache import Unchanged
from sparkrec.engine.frames import Schema, aggregate, collect, to_frame, union
from sparkrec.errors import ConfigError, InputError, StoreError, suggest
from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import LISTS, SUMMARY, ListRow
from sparkrec.metrics.kinds import Basis, MeanMetric
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE, first_few
from sparkrec.store.per_user import agreeing
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.inputs.align import Aligned
from sparkrec.tasks.evaluate.inputs.catalogue import ItemColumns
from sparkrec.tasks.evaluate.inputs.train import Train
from sparkrec.tasks.evaluate.rows import item_schema_of
from sparkrec.tasks.evaluate.scoring.hits import Hits, relevant_items
from sparkrec.tasks.evaluate.scoring.scores import REQUEST, WHOSE

log = logging.getLogger(__name__)

# Two ways of adding up the same score differ only after so many decimals.
_DECIMALS = 9

_DIFFERS = (
    "concat('the list of the user ', chr(39), left(string(user), 80), chr(39), "
    "' is no longer the one that was scored, which keep_lists=True would have kept')"
)
TOP_ITEMS = Schema(
    "model, list that counts, and item that is in its top k or is relevant",
    {
        **WHOSE,
        "item": "The item's id",
        "position": "Counted from 1; NULL for a relevant item that the top k misses",
        "is_relevant": "Whether the item is relevant",
    },
    optional=REQUEST,
)


@dataclass(frozen=True)
class TopLists:
    """The lists of an evaluation, up to its greatest k. Nothing is read until one of the frames is."""

    hits: Hits
    aligned: Aligned
    train: Train | None
    settings: Settings
    item_columns: ItemColumns | None

    def table(self, users: Sequence[str] | None = None) -> DataFrame:
        """The rows of the table `lists`, for these users or for all."""
        train, lists = self.train, self._lists(users)
        if train:
            seen = self._of_users(train.users, users).hint("merge")
            had = "coalesce(array_intersect(concat(top, relevant), seen), array()) AS had"
            lists = lists.join(seen, "user", "left").selectExpr(*lists.columns, had)
        rows = _item_rows(lists)
        if self.item_columns:
            rows = rows.join(self.item_columns.rows, "item", "left")
        return rows.selectExpr(
            "model",
            "string(user) AS user_id",
            f"string({'request' if self.hits.keys.request else 'NULL'}) AS request_id",
            "position",
            "string(item) AS item_id",
            f"{'boolean(NULL)' if self.aligned.truth.is_roster else 'is_relevant'} AS is_relevant",
            f"{'array_contains(had, item)' if train else 'boolean(NULL)'} AS was_seen",
            "item_columns" if self.item_columns else "string(NULL) AS item_columns",
        )

    def counted(self) -> DataFrame:
        """The `TOP_ITEMS`. Without truth, they are those of every list, as for coverage."""
        unit = self.hits.keys.unit
        if self.aligned.truth.is_roster:
            lists = self.hits.lists.dropna(subset=unit).withColumn("relevant", F.expr("slice(top, 1, 0)"))
        else:
            lists = self._lists(None).where("is_scored")
        return TOP_ITEMS.select(_item_rows(lists), *unit)

    def _lists(self, users: Sequence[str] | None) -> DataFrame:
        """A row per model and unit, with the arrays `top` and `relevant`, and whether the list `is_scored`."""
        unit, population = self.hits.keys.unit, self.aligned.population.users
        lists = self._of_users(self.hits.lists, users).dropna(subset=unit)
        if population is not None:
            lists = lists.join(population, "user", "semi")
        if not {"top", "relevant"} <= self.hits.kept:
            lists = self._read_again(lists, users)
        return lists.selectExpr("model", *unit, "is_scored", "top", "coalesce(relevant, array()) AS relevant")

    def _read_again(self, scored: DataFrame, users: Sequence[str] | None) -> DataFrame:
        aligned, unit, k = self.aligned, self.hits.keys.unit, self.settings.k.greatest
        tops = union(
            self._of_users(model.lists, users).select(
                F.lit(model.name).alias("model"), *unit, F.expr(f"slice(items, 1, {k})").alias("top_now")
            )
            for model in aligned.models
        )
        truth = replace(aligned.truth, rows=self._of_users(aligned.truth.rows, users))
        relevant = relevant_items(truth, self.settings, unit).selectExpr(*unit, "relevant AS relevant_now")
        joined = scored.join(tops.hint("merge"), ["model", *unit], "left")
        now = joined.join(relevant.hint("merge"), unit, "left").withColumns(
            {name: F.expr(f"coalesce({name}, array())") for name in ("top_now", "relevant_now")}
        )
        # All that a score depends on: where the hits are, how many there could be, and the items where they were kept.
        is_same = [
            "hit_positions = sort_array(transform(array_intersect(top_now, relevant_now), "
            "item -> int(array_position(top_now, item))))",
            "n_relevant = size(relevant_now)",
            "length = size(top_now)",
            *(["top = top_now"] if "top" in self.hits.kept else []),
        ]
        top = Unchanged("is_only_counted OR " + " AND ".join(is_same), _DIFFERS).guard_sql("top_now")
        return now.selectExpr("model", *unit, "is_scored", f"{top} AS top", "relevant_now AS relevant")

    def _of_users(self, frame: DataFrame, users: Sequence[str] | None) -> DataFrame:
        if users is None:
            return frame
        # In the key's own type, Spark can skip files. As text, 007 is not 7.
        typed = ", ".join(f"try_cast({sql.text(user)} AS {self.hits.keys.user})" for user in users) or "NULL"
        return frame.where(f"user IN ({typed}) AND {sql.is_one_of('string(user)', users)}")


def _item_rows(lists: DataFrame) -> DataFrame:
    """An item that a list repeats has one row, at its first position. A slot without an item has none."""
    rows = lists.selectExpr(
        "*",
        "size(array_distinct(top)) < size(top) AS has_repeats",
        "array_intersect(top, relevant) AS found",
        "concat(top, array_except(relevant, top)) AS entries",
    ).selectExpr("*", "posexplode(entries) AS (before, item)")
    return rows.where(
        "item IS NOT NULL AND (NOT has_repeats OR array_position(entries, item) = before + 1)"
    ).selectExpr(
        "*",
        "if(before < size(top), before + 1, NULL) AS position",
        "before >= size(top) OR array_contains(found, item) AS is_relevant",
    )


def check_has_lists(findings: Findings, large: Mapping[str, DataFrame], evaluated: TopLists | None) -> None:
    if evaluated or LISTS.name in large:
        return
    if findings.settings.backtest:
        raise ConfigError("A backtest keeps only scores. To look at lists, evaluate one cut.")
    if findings.settings.keep_lists:
        raise StoreError("This run's lists have been pruned. Run it again, or choose a later run.")
    if findings.run and any(findings.metric(name).reads_lists for name in findings.settings.metrics):
        raise StoreError(
            "This run was stored without its lists, since they are personal data. Run it again with keep_lists "
            "(--keep-lists, keep_lists=True)."
        )
    raise ConfigError("This result has no lists. Lists need an item column and a ranking metric, such as ndcg.")


def list_rows(
    findings: Findings, large: Mapping[str, DataFrame], evaluated: TopLists | None, users: Sequence[str] | None
) -> DataFrame:
    """At least these users' rows. An evaluation's lists are held to its hits, and its hits to its summary."""
    check_has_lists(findings, large, evaluated)
    if evaluated is None:
        return large[LISTS.name]
    return agreeing(findings, {**large, LISTS.name: evaluated.table(users)}, findings.settings.named_k)[LISTS.name]


@dataclass(frozen=True)
class Inspection:
    """The given `users`, or else the `worst` by a `metric` such as ndcg@10. `model` picks one model."""

    worst: int
    users: tuple[str, ...] | None
    model: str | None
    metric: str | None

    @classmethod
    def parse(cls, worst: int | None, users: object, model: str | None, metric: str | None) -> "Inspection":
        check_whole("worst", worst, 1, limits.MAX_INSPECTED_USERS)
        if users is None:
            return cls(int(worst or limits.DEFAULT_WORST), None, model, metric)
        if worst is not None or metric is not None:
            raise ConfigError("Give either `users`, or `worst` and its `metric`, but not both.")
        ids = tuple(dict.fromkeys(as_ids("users", users)))
        if not 1 <= len(ids) <= limits.MAX_INSPECTED_USERS:
            raise ConfigError(f"Give from 1 to {limits.MAX_INSPECTED_USERS:,} users, not {len(ids):,}.")
        return cls(0, ids, model, None)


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
