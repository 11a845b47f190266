"""The rows of the tables that a decision rests on: means, comparisons and verdicts."""

from typing import Annotated, TypedDict

from sparkrec.findings.table import Table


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


GATES = Table("gates", "The verdict on each rule", GateRow, ("rule", "segment", "segment_value"))
