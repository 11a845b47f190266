"""The rows of the table that says how often each slot of a list is looked at."""

from typing import Annotated, TypedDict

from sparkrec.findings.table import Table


class PositionBiasRow(TypedDict):
    position: Annotated[int, "The slot, counted from 1", "INT"]
    value: Annotated[float, "The slot's click rate divided by the first slot's"]
    ci_low: Annotated[float | None, "The lower end of the 95% interval of the value"]
    ci_high: Annotated[float | None, "The upper end of the 95% interval of the value"]
    standard_error: Annotated[float | None, "The value's standard error"]
    shown: Annotated[int, "Items shown in the slot"]
    clicks: Annotated[int, "How many of those items were clicked"]


POSITION_BIAS = Table("position_bias", "How often each slot is looked at", PositionBiasRow, ("position",))
