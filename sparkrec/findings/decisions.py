"""The rows of the tables that a decision rests on: means, comparisons and verdicts."""

from typing import Annotated, TypedDict

from sparkrec.findings.table import Table


class SummaryRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    segment: Annotated[str, "The column that users are sliced by; all for everyone"]
    segment_value: Annotated[str, "Its value; all for everyone"]
    metric: Annotated[str, "The metric's name"]
    k: Annotated[int | None, "The cut-off; NULL for a metric without one", "INT"]
    value: Annotated[float | None, "The metric's value"]
    ci_low: Annotated[float | None, "The lower end of the 95% interval of the value"]
    ci_high: Annotated[float | None, "The upper end of the 95% interval of the value"]
    users: Annotated[int, "The users that the value is over"]
    users_served: Annotated[int, "Those of them who have a list"]
    rules_id: Annotated[str, "A hash of the scoring settings; compare only values with the same one"]
    requests: Annotated[int | None, "The requests that the value is over; NULL with one list per user"]
    pairs: Annotated[int | None, "The pairs of user and item that the value is over, for a metric of scores"]
    sample_id: Annotated[int | None, "A hash of the users, requests or pairs, where models can differ in them"]
    checksum: Annotated[float | None, "For everyone: the scores, weighted by a hash of their user and added up"]
    standard_error: Annotated[float | None, "The value's standard error, raised where its interval is widened"]


SUMMARY = Table(
    "summary",
    "Each metric's value, for everyone and by segment",
    SummaryRow,
    ("model", "segment", "segment_value", "metric", "k"),
)


class ComparisonRow(TypedDict):
    model: Annotated[str, "The model or baseline"]
    control: Annotated[str, "The model that it is compared with"]
    segment: Annotated[str, "The column that users are sliced by; all for everyone"]
    segment_value: Annotated[str, "Its value; all for everyone"]
    metric: Annotated[str, "The metric's name"]
    k: Annotated[int | None, "The cut-off; NULL for a metric without one", "INT"]
    difference: Annotated[float | None, "The model's value less the control's"]
    ci_low: Annotated[float | None, "The lower end of the 95% interval of the difference"]
    ci_high: Annotated[float | None, "The upper end of the 95% interval of the difference"]
    lift: Annotated[float | None, "The difference as a share of the control's value, if that is above 0"]
    lift_ci_low: Annotated[float | None, "The lower end of the 95% interval of the lift"]
    lift_ci_high: Annotated[float | None, "The upper end of the 95% interval of the lift"]
    p_value: Annotated[float | None, "The chance of so large a difference between equals, two-sided"]
    p_adjusted: Annotated[float | None, "The p-value, Holm-adjusted over the models"]
    wins: Annotated[int, "Users for whom the model is better"]
    ties: Annotated[int, "Users for whom both are equal"]
    losses: Annotated[int, "Users for whom the model is worse"]
    users: Annotated[int, "Users with a value for both"]
    overlap: Annotated[float | None, "The mean Jaccard of the two top k"]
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
    segment: Annotated[str, "The column that users are sliced by; all for everyone"]
    segment_value: Annotated[str, "Its value; all for everyone"]
    verdict: Annotated[str, "pass, fail, inconclusive, or skipped for a segment too small to judge"]
    reason: Annotated[str, "Why, in words"]
    model: Annotated[str, "The model or baseline"]
    metric: Annotated[str, "The metric's name"]
    k: Annotated[int | None, "The cut-off; NULL for a metric without one", "INT"]
    value: Annotated[float | None, "The metric's value, or its margin over the share of the control's"]
    ci_low: Annotated[float | None, "The lower end of the 95% interval of the value"]
    ci_high: Annotated[float | None, "The upper end of the 95% interval of the value"]
    bound: Annotated[float, "What the interval must clear"]
    users: Annotated[int, "The users judged"]
    users_needed: Annotated[int | None, "About how many users would settle a verdict that is unsure, 4 times in 5"]
    if_unsure: Annotated[str | None, "What the rule makes of doubt: inconclusive or pass"]
    model_value: Annotated[float | None, "The model's own value of the metric, over the users judged"]
    control_value: Annotated[float | None, "What a max_drop is measured from: the control's value, or earlier runs'"]
    lift: Annotated[float | None, "The model's value less control_value, as a share of that, if it is above 0"]
    lift_ci_low: Annotated[float | None, "The lower end of the 95% interval of the lift"]
    lift_ci_high: Annotated[float | None, "The upper end of the 95% interval of the lift"]
    smallest_max_drop: Annotated[float | None, "The least max_drop that an equally good model would pass 4 times in 5"]
    reason_code: Annotated[str, "Why, as a fixed word for queries, such as met, missed, unsure or too_few_users"]
    grouped_by: Annotated[str | None, "For a rule on a group of items: popularity, or a column of the input items"]
    item_group: Annotated[str | None, "That group"]


GATES = Table("gates", "The verdict on each rule", GateRow, ("rule", "segment", "segment_value"))
