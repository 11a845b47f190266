"""Which column of an event log has which role, and the log's rows under fixed names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import LongType, StringType

from sparkrec.config.columns import suggests
from sparkrec.config.source import Spelling
from sparkrec.data.ids import id_sql, word_sql
from sparkrec.data.input import Field, Input, Roles, listing
from sparkrec.data.numbers import number_sql
from sparkrec.data.questions import setting
from sparkrec.data.times import time_sql
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.errors import InputError
from sparkrec.tasks.impact.config import EVENT_NAMES, ImpactConfig, ImpactPlan

_YES = ("true", "t", "yes", "y", "1", "recommended", "recommendation")
_NO = ("false", "f", "no", "n", "0", "other")
_OPTIONAL = (
    *("event", "recommended", "timestamp", "quantity", "price", "revenue", "currency"),
    *("order", "visit", "item", "arm", "team"),
)
OUTCOME = "outcome"
IS_MONEY = "kind IN ('purchase', 'return')"
COUNTS_PER_ARM = (
    "this is a table of counts with one row per arm. Counts do not show how users differ, which every interval needs. "
    "Give a row for each user or each event instead, with the user's id and arm."
)


@dataclass(frozen=True)
class LogColumns:
    """`roles` has every role that was looked for, and `found` the column of each that the log has.

    `is_orders` says that the log has no event column, and that its rows are purchases.
    """

    given: Input
    roles: Roles
    found: Mapping[str, Field]
    is_orders: bool

    @property
    def outcomes(self) -> Sequence[Field]:
        return self.roles[OUTCOME]

    @property
    def amount(self) -> Field | None:
        return self.found.get("revenue") or self.found.get("price")

    def number(self, role: str) -> str:
        return number_sql(self.found[role], finite=True) if role in self.found else "double(NULL)"

    def text(self, role: str) -> str:
        return id_sql(self.found[role]) if role in self.found else "string(NULL)"

    def outcomes_like(self, *kinds: str) -> list[str]:
        """The fixed names of the outcomes that are the log's amount, or whose own names suggest one of the `kinds`."""
        return [
            f"{OUTCOME}{place}"
            for place, field in enumerate(self.outcomes)
            if field in map(self.found.get, ("revenue", "price")) or any(suggests(kind, field.name) for kind in kinds)
        ]


def find_columns(given: Input, plan: ImpactConfig, cache: Cache) -> LogColumns:
    if given.is_declined("user") and plan.outcome_columns and not (plan.assignments or plan.segments):
        given = _with_row_numbers(given, cache)
    roles = dict(given.find_roles("user", *_OPTIONAL))
    if not roles["user"]:
        raise _no_user(given, roles["arm"])
    roles[OUTCOME] = [_outcome(given, name) for name in plan.outcome_columns]
    # The price is only for a log without a revenue, and the position for an interleaving.
    roles |= {"price": []} if roles["revenue"] else {}
    roles |= given.find_roles("position") if roles["team"] else {}
    roles |= {"position": given.find_all("rank")} if roles["team"] and not roles["position"] else {}
    found = {role: fields[0] for role, fields in roles.items() if fields and role != OUTCOME}
    return LogColumns(given, roles, found, _is_table_of_orders(given, found, plan))


def _with_row_numbers(given: Input, cache: Cache) -> Input:
    """Makes each row a user of its own."""
    number = Field("row_", "(row number)", LongType(), given.label, Spelling())
    rows = cache.keep(given.frame.selectExpr("*", f"monotonically_increasing_id() AS {number.sql}"))
    return replace(given, frame=rows, fields=[*given.fields, number], own={**given.own, "user": number.name})


def _no_user(given: Input, arm: Sequence[Field]) -> InputError:
    if arm and given.frame.selectExpr(f"count(*) = count(DISTINCT {arm[0].sql}) AND count(*) > 0").collect()[0][0]:
        return InputError(f"{given.label}: {COUNTS_PER_ARM}")
    if given.is_declined("user"):
        return InputError(
            f"{given.label}: with Columns(user=None) each row is a user of its own. That needs `outcomes` or `ratios`, "
            "and no `assignments` or `segments` can be joined to it. Give those measures, or name the user column."
        )
    missing = given.missing("user", str(given.names.get("user", "user_id")))
    return InputError(f"{missing} If each row is one person, give {setting('user', None)}, and `outcomes`.")


def _outcome(given: Input, name: str) -> Field:
    if field := given.named(name):
        return field
    raise InputError(
        f"{given.label}: there is no column {name!r}, which `outcomes` or `ratios` names. "
        f"It has {listing(given.fields)}."
    )


def _is_table_of_orders(given: Input, found: dict[str, Field], plan: ImpactConfig) -> bool:
    """Without an event column, the rows are either orders or `outcomes`. A price alone may be that of a viewed item."""
    if "event" in found:
        return False
    is_declined = given.is_declined("event")
    unread = [] if is_declined else [field for field in given.fields if suggests("kind of event", field.name)]
    if plan.outcome_columns:
        return "order" in found and not unread
    has_amount = "revenue" in found or ("price" in found and ("quantity" in found or is_declined))
    # With neither of these, a revenue is more likely each user's total.
    has_sales = has_amount and (is_declined or plan.assignments is not None or "timestamp" in found)
    if ("order" in found or has_sales) and not unread:
        return True
    if unread:
        raise InputError(
            f"{unread[0].place} may say what kind of event each row is. If it does, give "
            f"{setting('event', unread[0].name)}. If every row is a purchase, give {setting('event', None)}."
        )
    raise InputError(
        f"{given.label}: there is no event column. If a row holds what a user did in columns of numbers, or of "
        "yes and no, name those as `outcomes` (--outcomes NAME,...). If the rows are orders, name their id or their "
        f"amount with Columns(order=...) or Columns(revenue=..., event=None). Otherwise name the event column: "
        f"Columns(event=...) or --columns event=NAME. The columns are {listing(given.fields)}."
    )


def with_fixed_names(columns: LogColumns, plan: ImpactConfig) -> DataFrame:
    found, frame = columns.found, columns.given.frame
    units = f"coalesce({columns.number('quantity')}, 1D)"
    revenue = columns.number("revenue") if "revenue" in found else f"{columns.number('price')} * {units}"
    values = dict(zip(plan.outcome_columns, map(_outcome_sql, columns.outcomes), strict=True))
    values |= {name: f"coalesce({values[name]}, 0D)" for name in plan.missing_as_zero}
    for over, under in plan.ratios.values():
        # Where there are no orders, a missing spend can only mean 0.
        values[over] = f"coalesce({values[over]}, if({values[under]} = 0, 0D, NULL))"
    time = time_sql(frame, found["timestamp"], plan.timezone) if "timestamp" in found else "bigint(NULL)"
    named = frame.selectExpr(
        f"{columns.text('user')} AS user",
        f"{word(found['event']) if 'event' in found else 'string(NULL)'} AS name",
        f"{_is_recommended(found.get('recommended'), plan)} AS is_recommended",
        f"{time} AS time",
        f"{columns.number('quantity')} AS quantity",
        f"{units} AS units",
        f"{revenue} AS revenue",
        f"{columns.number('position')} AS position",
        *(f"{columns.text(role)} AS {role}_id" for role in ("order", "visit", "item")),
        *(f"{name_sql(found.get(role))} AS {role}" for role in ("arm", "team", "currency")),
        *(f"{value} AS {OUTCOME}{place}" for place, value in enumerate(values.values())),
    )
    kinds = " ".join(f"WHEN {sql.is_one_of('name', plan.names_of(kind))} THEN '{kind}'" for kind in EVENT_NAMES)
    if columns.is_orders:
        # Orders that were joined to all users leave a row with no order and no amount for one who bought nothing.
        may_list_everyone = "order" in found or ("arm" in found and not plan.assignments)
        kinds = f"WHEN order_id IS NOT NULL OR coalesce(revenue != 0, {not may_list_everyone}) THEN 'purchase'"
    # Shops log a return under a name of its own, or as a purchase with a minus on the quantity, the amount or both.
    is_return = "kind = 'return' OR kind = 'purchase' AND (units < 0 OR revenue < 0)"
    signed = {"kind": f"if({is_return}, 'return', kind)", "revenue": f"if({is_return}, -abs(revenue), revenue)"}
    with_kind = named.selectExpr("*", f"CASE {kinds} END AS kind")
    return with_kind.withColumns({column: F.expr(value) for column, value in signed.items()})


def in_where(name: str) -> str:
    """A column's name as a `where` must spell it."""
    return name if name.replace(".", "_").isidentifier() else sql.identifier(name)


def name_sql(field: Field | None) -> str:
    """An arm's, a team's or a currency's name; NULL where it is missing."""
    return f"nullif({word(field, fold=False)}, '')" if field else "string(NULL)"


def _outcome_sql(field: Field) -> str:
    number = number_sql(field, finite=True)
    if not isinstance(field.type, StringType):
        return number
    yes, no = (sql.is_one_of(word(field), words) for words in (("yes", "y", "t"), ("no", "n", "f")))
    return f"CASE WHEN {yes} THEN 1D WHEN {no} THEN 0D ELSE {number} END"


def word(field: Field, *, fold: bool = True) -> str:
    """A name without its padding, and 1 for 1.0. With `fold`, it is in lower case."""
    bare = f"trim({word_sql(field)})"
    whole = sql.substitute(bare, r"^(\d+)[.]0$", "$1")
    spelled = f"if(endswith({bare}, '.0'), {whole}, {bare})"
    return f"lower({spelled})" if fold else spelled


def _is_recommended(field: Field | None, plan: ImpactPlan) -> str:
    if field is None:
        return "boolean(NULL)"
    value = f"nullif({word(field)}, '')"
    if plan.recommended_values:
        return sql.is_one_of(value, plan.recommended_values)
    unclear = field.refuse("which is neither yes nor no. List the values that mean yes as recommended_values.")
    return (
        f"CASE WHEN {sql.is_one_of(value, _YES)} THEN true WHEN {sql.is_one_of(value, _NO)} THEN false "
        f"WHEN {value} IS NOT NULL THEN {unclear} END"
    )
