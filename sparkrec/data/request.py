"""The column, or the several, that tell a user's lists apart."""

from collections.abc import Sequence
from dataclasses import replace

from pyspark.sql import types as T

from sparkrec.config.spelling import Spelling
from sparkrec.data.ids import id_sql
from sparkrec.data.input import Field, Input
from sparkrec.engine import sql


def find_request(given: Input) -> Field | None:
    """The request as one id."""
    parts = given.find_all("request")
    return as_request(parts) if parts else None


def as_request(parts: Sequence[Field]) -> Field:
    ids = [_as_id(part) for part in parts]
    if len(ids) == 1:
        return ids[0]
    each = [id_sql(part) for part in ids]
    is_whole = " AND ".join(f"{part} IS NOT NULL" for part in each)
    joined = ids[0].at(f"if({is_whole}, to_json({sql.array(each)}), NULL)", T.StringType())
    return replace(joined, name=" + ".join(part.name for part in parts))


def user_or_guest(user: Field, request: Field, known_user: str = "NULL") -> Field:
    """A request without a user, as of a visitor who is not signed in, is its own user.

    `known_user` is SQL for the user that other rows give the request.
    """
    guest = f"concat('guest of request ', {id_sql(request)})"
    either = user.at(f"coalesce({id_sql(user)}, {known_user}, {guest})", T.StringType())
    return replace(either, spelling=Spelling())


def _as_id(field: Field) -> Field:
    """A time can tell lists apart too. An instant is written in UTC, whatever the session's zone."""
    if isinstance(field.type, T.TimestampType):
        in_utc = f"TIMESTAMP_NTZ '1970-01-01' + make_dt_interval(0, 0, 0, 0.000001) * unix_micros({field.sql})"
        return field.at(f"string({in_utc})", T.StringType())
    if isinstance(field.type, T.TimestampNTZType | T.BooleanType):
        return field.at(f"string({field.sql})", T.StringType())
    return field
