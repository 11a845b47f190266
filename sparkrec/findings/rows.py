"""The rows of the stored tables that several tasks share. A table only ever gains columns."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Annotated, TypedDict

from sparkrec.config.columns import fold_name
from sparkrec.errors import BAD_INPUT
from sparkrec.findings.diagnostics import DIAGNOSTICS
from sparkrec.findings.table import Column, Stamps, Table
from sparkrec.metrics.kinds import WEIGHT_COLUMNS, MeanMetric
from sparkrec.metrics.registry import METRICS

SCHEMA_VERSION = 1

AnyTable = Table[Mapping[str, object]]


class SummaryRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    segment: Annotated[str, "The column that defines the segment; all in the rows for all users"]
    segment_value: Annotated[str, "The segment's value; all in the rows for all users"]
    metric: Annotated[str, "The metric's name"]
    k: Annotated[int | None, "The cut-off; NULL for a metric without one", "INT"]
    value: Annotated[float | None, "The metric's value"]
    ci_low: Annotated[float | None, "The lower end of the 95% interval of the value"]
    ci_high: Annotated[float | None, "The upper end of the 95% interval of the value"]
    users: Annotated[int, "The number of users that the value is computed from"]
    users_served: Annotated[int, "How many of those users have a list"]
    rules_id: Annotated[str, "A hash of the scoring settings; compare only values with the same one"]
    requests: Annotated[
        int | None, "The number of requests that the value is computed from; NULL with one list per user"
    ]
    pairs: Annotated[
        int | None, "The number of user-item pairs that the value is computed from, for a metric of predicted scores"
    ]
    sample_id: Annotated[int | None, "A hash of the users, requests or pairs, where models can differ in them"]
    checksum: Annotated[float | None, "For everyone: the scores, weighted by a hash of their user and added up"]
    standard_error: Annotated[float | None, "The value's standard error, raised where its interval is widened"]
    dominant_share: Annotated[
        float | None, "One user's share of the requests or pairs, where it is too large for the value to be trusted"
    ]


SUMMARY = Table(
    "summary",
    "Each metric's value, for everyone and by segment",
    SummaryRow,
    ("model", "segment", "segment_value", "metric", "k"),
)


class ComparisonRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    control: Annotated[str, "The model that it is compared with"]
    segment: Annotated[str, "The column that defines the segment; all in the rows for all users"]
    segment_value: Annotated[str, "The segment's value; all in the rows for all users"]
    metric: Annotated[str, "The metric's name"]
    k: Annotated[int | None, "The cut-off; NULL for a metric without one", "INT"]
    difference: Annotated[float | None, "The model's value minus the control's"]
    ci_low: Annotated[float | None, "The lower end of the 95% interval of the difference"]
    ci_high: Annotated[float | None, "The upper end of the 95% interval of the difference"]
    lift: Annotated[float | None, "The difference as a share of the control's value, if that is above 0"]
    lift_ci_low: Annotated[float | None, "The lower end of the 95% interval of the lift"]
    lift_ci_high: Annotated[float | None, "The upper end of the 95% interval of the lift"]
    p_value: Annotated[
        float | None, "The two-sided p-value: the chance of a difference this large if there were no true difference"
    ]
    p_adjusted: Annotated[float | None, "The p-value, Holm-adjusted over the models"]
    wins: Annotated[int, "Users for whom the model is better"]
    ties: Annotated[int, "Users for whom both are equal"]
    losses: Annotated[int, "Users for whom the model is worse"]
    users: Annotated[int, "Users with a value for both"]
    overlap: Annotated[float | None, "The mean Jaccard similarity of the two models' top-k lists"]
    requests: Annotated[int | None, "Requests with a value for both; NULL with one list per user"]
    pairs: Annotated[int | None, "Pairs of user and item with a value for both, for rating error"]
    standard_error: Annotated[float | None, "The difference's standard error, raised where its interval is widened"]


COMPARISONS = Table(
    "comparisons",
    "Each model against the control, on the same users",
    ComparisonRow,
    ("model", "control", "segment", "segment_value", "metric", "k"),
)


class GateRow(TypedDict):
    rule: Annotated[str, "The rule, with its model"]
    segment: Annotated[str, "The column that defines the segment; all in the rows for all users"]
    segment_value: Annotated[str, "The segment's value; all in the rows for all users"]
    verdict: Annotated[str, "pass, fail, inconclusive, or skipped for a segment too small to judge"]
    reason: Annotated[str, "Why, in words"]
    model: Annotated[str, "The model or baseline"]
    metric: Annotated[str, "The metric's name"]
    k: Annotated[int | None, "The cut-off; NULL for a metric without one", "INT"]
    value: Annotated[float | None, "The metric's value, or its margin over the share of the control's"]
    ci_low: Annotated[float | None, "The lower end of the 95% interval of the value"]
    ci_high: Annotated[float | None, "The upper end of the 95% interval of the value"]
    bound: Annotated[float, "The limit that the whole interval must meet for the rule to pass"]
    users: Annotated[int, "The users judged"]
    users_needed: Annotated[int | None, "About how many users would settle an unsure verdict, with 80% power"]
    if_unsure: Annotated[str | None, "The verdict when the interval includes the limit: inconclusive or pass"]
    model_value: Annotated[float | None, "The model's own value of the metric, over the users judged"]
    control_value: Annotated[
        float | None, "What a max_drop or a max_rise is measured from: the control's value, or earlier runs'"
    ]
    lift: Annotated[float | None, "The model's value minus control_value, as a share of that, if it is above 0"]
    lift_ci_low: Annotated[float | None, "The lower end of the 95% interval of the lift"]
    lift_ci_high: Annotated[float | None, "The upper end of the 95% interval of the lift"]
    smallest_max_drop: Annotated[
        float | None, "The smallest max_drop that an equally good model would pass 80% of the time"
    ]
    reason_code: Annotated[str, "The reason as a fixed code for queries, such as met, missed, unsure or too_few_users"]
    grouped_by: Annotated[str | None, "For a rule on a group of items: popularity, or a column of the input items"]
    item_group: Annotated[str | None, "That group"]
    meets_limit: Annotated[bool | None, "Whether the value itself meets the bound, whatever its interval"]


GATES = Table("gates", "The verdict on each rule", GateRow, ("rule", "segment", "segment_value"))


class UserRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    user_id: Annotated[str, "The user"]
    k: Annotated[int | None, "The cut-off; NULL for a metric without one", "INT"]
    n_relevant: Annotated[int | None, "The user's relevant items; NULL without truth", "INT"]
    n_recommended: Annotated[int, "The length of the list, up to k", "INT"]
    hits: Annotated[int | None, "Relevant items in the top k; NULL without truth", "INT"]


class RequestRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    user_id: Annotated[str, "The user"]
    request_id: Annotated[str, "The request; a JSON array where it is several columns"]
    k: Annotated[int | None, "The cut-off; NULL for a metric without one", "INT"]
    n_relevant: Annotated[int | None, "The request's relevant items; NULL without truth", "INT"]
    n_recommended: Annotated[int, "The length of the list, up to k", "INT"]
    hits: Annotated[int | None, "Relevant items in the top k; NULL without truth", "INT"]


_SCORE_COLUMNS = {
    metric.column: Column("DOUBLE", metric.meaning)
    for metric in METRICS.values()
    if isinstance(metric, MeanMetric) and metric.is_stored_per_user
} | {name: Column("DOUBLE", meaning) for name, meaning in WEIGHT_COLUMNS.items()}
USER_METRICS = Table("user_metrics", "Each user's scores", UserRow, ("model", "user_id", "k"), _SCORE_COLUMNS)
REQUEST_METRICS = Table(
    "request_metrics", "Each request's scores", RequestRow, ("model", "user_id", "request_id", "k"), _SCORE_COLUMNS
)


class ListRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    user_id: Annotated[str, "The user"]
    request_id: Annotated[str | None, "The request; NULL where each user has one list"]
    position: Annotated[int | None, "The item's first place in the list, from 1; NULL for a missed item", "INT"]
    item_id: Annotated[str, "An item that is in the top k, or relevant"]
    is_relevant: Annotated[bool | None, "Whether the item is relevant; NULL without truth"]
    was_seen: Annotated[bool | None, "Whether the user had the item in train; NULL without train"]
    item_columns: Annotated[str | None, "JSON: the item's row in the input items"]


LISTS = Table(
    "lists",
    "Each list's top k, and the relevant items that it missed",
    ListRow,
    ("model", "user_id", "request_id", "item_id"),
)


class ItemGroupRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    grouped_by: Annotated[str, "popularity, or a column of the input items"]
    item_group: Annotated[str, "head, long_tail or cold; or the column's value"]
    metric: Annotated[str, "recall, or exposure_share"]
    k: Annotated[int | None, "The cut-off; NULL for none", "INT"]
    value: Annotated[float | None, "Recall of the group's relevant items, or the group's share of the slots shown"]
    ci_low: Annotated[float | None, "The lower end of the 95% interval"]
    ci_high: Annotated[float | None, "The upper end of the 95% interval"]
    users: Annotated[int, "For recall, users with a relevant item in the group; for exposure, users with a list"]
    items: Annotated[int, "The catalogue's items in the group"]
    standard_error: Annotated[float | None, "The value's standard error, raised where its interval is widened"]


ITEM_GROUPS = Table(
    "item_groups",
    "Recall and share of exposure by groups of items",
    ItemGroupRow,
    ("model", "grouped_by", "item_group", "metric", "k"),
)


def is_of_group(row: ItemGroupRow, named: tuple[str, str]) -> bool:
    """True if the row is of the group that a rule has `named`."""
    return (fold_name(row["grouped_by"]), row["item_group"]) == (fold_name(named[0]), named[1])


class RunRow(TypedDict):
    finished_at: Annotated[datetime, "When this row was written"]
    tables: Annotated[str, "JSON: each table's Delta version and row count"]
    sparkrec_version: Annotated[str, "The version that wrote the run"]
    schema_version: Annotated[int, "The version of the tables' format", "INT"]
    started_at: Annotated[datetime, "When the attempt began"]
    verdict: Annotated[str | None, "The gate's verdict; NULL without a gate"]
    config: Annotated[str, "JSON: the resolved settings"]
    inputs: Annotated[str, "JSON: each input, with its Delta version and how its columns were read"]
    diagnostics: Annotated[str, "JSON: who and what was counted, per model"]
    details: Annotated[str, "JSON: the split's sizes and the event log's checks"]


RUNS = Table("runs", "One row per run, written last", RunRow, ("finished_at", "tables", "sparkrec_version"))


class FailureRow(TypedDict):
    failed_at: Annotated[datetime, "When the attempt ended"]
    exit_status: Annotated[int, "The command's exit status: 2 if the attempt was refused, and 1 if it failed", "INT"]
    fault: Annotated[str, "The kind of failure: settings, input, store or setup, and crash for anything else"]
    error_type: Annotated[str, "The exception's class. Its message may quote the data, and is not stored."]
    sparkrec_version: Annotated[str, "The version that made the attempt"]


FAILURES = Table("failures", "One row per attempt that was refused or failed", FailureRow, ("failed_at", "fault"))


class Failure(Stamps, FailureRow):
    """A stored row of `failures`."""


def in_words(failure: FailureRow) -> str:
    return f"{'refused' if failure['exit_status'] == BAD_INPUT else 'failed'} ({failure['fault']})"


class PositionBiasRow(TypedDict):
    position: Annotated[int, "The slot, counted from 1", "INT"]
    value: Annotated[float, "The slot's click rate divided by the first slot's"]
    ci_low: Annotated[float | None, "The lower end of the 95% interval of the value"]
    ci_high: Annotated[float | None, "The upper end of the 95% interval of the value"]
    standard_error: Annotated[float | None, "The value's standard error"]
    shown: Annotated[int, "Items shown in the slot"]
    clicks: Annotated[int, "How many of those items were clicked"]


POSITION_BIAS = Table("position_bias", "How often each slot is looked at", PositionBiasRow, ("position",))


class LabelRow(TypedDict):
    label: Annotated[str, "The label's name, such as model_version"]
    value: Annotated[str, "The label's text"]


LABELS = Table("labels", "The labels that a run was stored with", LabelRow, ("label",))

# In the order of writing. `summary` comes first, so the views drop a run as soon as its replacement begins. The tasks'
# own tables follow these.
RESULTS: dict[str, AnyTable] = {
    table.name: table
    for table in (SUMMARY, USER_METRICS, REQUEST_METRICS, LISTS, COMPARISONS, GATES, DIAGNOSTICS, LABELS)
}
# The tables with rows per user. They hold personal data, and never come to the driver.
LARGE = (USER_METRICS.name, REQUEST_METRICS.name, LISTS.name)
TABLES: Mapping[str, AnyTable] = ChainMap({RUNS.name: RUNS, FAILURES.name: FAILURES}, RESULTS)


def add_tables(tables: Iterable[AnyTable]) -> None:
    RESULTS.update({table.name: table for table in tables})
