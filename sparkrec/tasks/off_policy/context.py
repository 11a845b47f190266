"""The context in which an item is shown: whichever of user, request and position an input names."""

from collections.abc import Collection

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.data.ids import id_sql
from sparkrec.data.input import Field, Input, Roles
from sparkrec.data.request import find_request
from sparkrec.engine import sql


def find_context(given: Input) -> dict[str, Field]:
    found = {"user": given.find("user"), "request": find_request(given), "position": given.find("position")}
    return {role: field for role, field in found.items() if field}


def context_roles(given: Input, *others: str) -> Roles:
    return given.find_roles("user", "request", "position", "item", *others)


def present(field: Field, value: str, remedy: str = "Fix those rows, or leave them out with `where`.") -> str:
    """`value`, which is SQL on the field. A missing one stops the job."""
    return f"coalesce({value}, {sql.refuse(f'{field.place} lacks a value', sql.text(''), f' in some row. {remedy}')})"


def ids_sql(fields: dict[str, Field]) -> list[str]:
    """Each id under its role's name. None may be missing."""
    return [f"{present(field, id_sql(field))} AS {role}" for role, field in fields.items()]


def in_words(columns: Collection[str]) -> str:
    """SQL for a row's values in a message, such as "user 7, position 2"."""
    parts = [f"concat('{name} ', coalesce({name}, 'NULL'))" for name in columns]
    return f"concat_ws(', ', {', '.join(parts)})" if parts else "'all rows'"


def joined(left: DataFrame, right: DataFrame, on: Collection[str], how: str) -> DataFrame:
    """A join that may have no columns to match by, and then pairs every row with every other."""
    return left.join(right, list(on) or F.lit(True), how)
