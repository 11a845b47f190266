"""Gives each column of an event log its role, and asks about unread columns that may define a test.

A column that the rows show to be harmless asks nothing.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import LongType, StringType

from sparkrec.config.columns import suggests
from sparkrec.config.source import Holds, Spelling
from sparkrec.data.ids import id_sql, word_sql
from sparkrec.data.input import Field, Input, Roles, listing
from sparkrec.data.layout import ColumnAmbiguity, questions_about
from sparkrec.data.numbers import number_sql
from sparkrec.data.questions import is_nearly_all, setting
from sparkrec.data.times import looks_like_date, time_sql
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError, raise_faults
from sparkrec.tasks.impact.config import EVENT_NAMES, ImpactConfig, ImpactPlan

_YES = ("true", "t", "yes", "y", "1", "recommended", "recommendation")
_NO = ("false", "f", "no", "n", "0", "other")
OUTCOME = "outcome"
IS_MONEY = "kind IN ('purchase', 'return')"
# So many users of one group seldom share an arm by chance. So many orders seldom have lines of one amount by chance.
_LARGE_GROUP, _ENOUGH_ORDERS = 5, 5
_OPTIONAL = (
    *("event", "recommended", "timestamp", "quantity", "price", "revenue", "refund", "currency"),
    *("order", "visit", "item", "arm", "team"),
)
COUNTS_PER_ARM = (
    "this is a table of counts with one row per arm. Counts do not show how users differ, which every interval needs. "
    "Give a row for each user or each event instead, with the user's id and arm."
)


class LogColumns(NamedTuple):
    """The columns of an event log. `roles` has every role that was looked for, and `found` those that the log has.

    A log without an event column either `is_orders`, so that its rows are purchases, or else `is_outcomes`.
    """

    given: Input
    roles: Roles
    found: Mapping[str, Field]
    is_orders: bool

    @property
    def is_outcomes(self) -> bool:
        return not self.is_orders and "event" not in self.found

    @property
    def outcome_names(self) -> list[str]:
        """The fixed names of the columns that `outcomes` and `ratios` name."""
        return [f"{OUTCOME}{place}" for place in range(len(self.roles[OUTCOME]))]

    def number(self, role: str) -> str:
        return number_sql(self.found[role], finite=True) if role in self.found else "double(NULL)"

    def text(self, role: str) -> str:
        return id_sql(self.found[role]) if role in self.found else "string(NULL)"

    def outcomes_like(self, *kinds: str) -> list[str]:
        """Returns the fixed names of the outcomes that are the log's amount, or whose names suggest these `kinds`."""
        amounts, named = (
            [*map(self.found.get, ("revenue", "price"))],
            zip(self.outcome_names, self.roles[OUTCOME], strict=True),
        )
        return [name for name, field in named if field in amounts or any(suggests(kind, field.name) for kind in kinds)]


def find_columns(given: Input, plan: ImpactConfig, cache: Cache) -> LogColumns:
    if given.is_declined("user") and plan.outcome_columns and not (plan.assignments or plan.segments):
        # Each row is a user of its own.
        number = Field("row_", "(row number)", LongType(), given.label, Spelling())
        rows = cache.keep(given.frame.selectExpr("*", f"monotonically_increasing_id() AS {number.sql}"))
        given = replace(given, frame=rows, fields=[*given.fields, number], own={**given.own, "user": number.name})
    roles = dict(given.find_roles("user", *_OPTIONAL))
    if not roles["user"]:
        raise _no_user(given, roles["arm"])
    for name in (name for name in plan.outcome_columns if not given.named(name)):
        raise InputError(
            f"{given.label}: there is no column {name!r}, which `outcomes` or `ratios` names. "
            f"It has {listing(given.fields)}."
        )
    roles[OUTCOME] = list(filter(None, map(given.named, plan.outcome_columns)))
    # The price is only for a log without a revenue, and the position for an interleaving.
    roles |= {"price": []} if roles["revenue"] else {}
    roles |= given.find_roles("position") if roles["team"] else {}
    roles |= {"position": given.find_all("rank")} if roles["team"] and not roles["position"] else {}
    found = {role: fields[0] for role, fields in roles.items() if fields and role != OUTCOME}
    return LogColumns(given, roles, found, _is_table_of_orders(given, found, plan))


def assignment_roles(given: Input) -> Roles:
    return given.find_roles("user", "arm", "timestamp")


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


def _is_table_of_orders(given: Input, found: dict[str, Field], plan: ImpactConfig) -> bool:
    """Returns whether a log without an event column is one of orders. A price alone may be that of a viewed item."""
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
    """Selects the log's columns under the names that all later steps use, and gives each event its `kind`."""
    found, frame = columns.found, columns.given.frame
    units = f"coalesce({columns.number('quantity')}, 1D)"
    revenue = columns.number("revenue") if "revenue" in found else f"{columns.number('price')} * {units}"
    values = dict(zip(plan.outcome_columns, map(_outcome_sql, columns.roles[OUTCOME]), strict=True))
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
        f"{columns.number('refund')} AS refund",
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
    net = "revenue - coalesce(abs(refund), 0D)" if "refund" in found else "revenue"
    signed = {"kind": f"if({is_return}, 'return', kind)", "revenue": f"if({is_return}, -abs(revenue), {net})"}
    with_kind = named.selectExpr("*", f"CASE {kinds} END AS kind")
    return with_kind.withColumns({column: F.expr(value) for column, value in signed.items()}).drop("refund")


def in_where(name: str) -> str:
    """Returns a column's name as a `where` must spell it."""
    return name if name.replace(".", "_").isidentifier() else sql.identifier(name)


def name_sql(field: Field | None) -> str:
    """Returns SQL for an arm's, a team's or a currency's name, which is NULL where it is missing."""
    return f"nullif({word(field, fold=False)}, '')" if field else "string(NULL)"


def _outcome_sql(field: Field) -> str:
    number = number_sql(field, finite=True)
    if not isinstance(field.type, StringType):
        return number
    yes, no = (sql.is_one_of(word(field), words) for words in (("yes", "y", "t"), ("no", "n", "f")))
    return f"CASE WHEN {yes} THEN 1D WHEN {no} THEN 0D ELSE {number} END"


def word(field: Field, *, fold: bool = True) -> str:
    """Returns SQL for a name without its padding, with 1 for 1.0. With `fold`, it is in lower case."""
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
    yes, no = sql.is_one_of(value, _YES), sql.is_one_of(value, _NO)
    return f"CASE WHEN {yes} THEN true WHEN {no} THEN false WHEN {value} IS NOT NULL THEN {unclear} END"


# The states of an order that stands, and the values of a flag such as `cancelled` that is not set.
_SOLD = (
    *("complete", "completed", "paid", "authorized", "captured", "confirmed", "approved", "accepted", "placed"),
    *("success", "succeeded", "successful", "ok", "open", "closed", "new", "active", "processing", "processed"),
    *("fulfilled", "unfulfilled", "partial", "shipped", "delivered", "", "false", "f", "no", "n", "0", "none"),
    *("partially_refunded", "partially_paid", "partially_fulfilled", "partially refunded", "partially paid"),
)
_UNDONE = r"^(order.)?(cancell?(ed|ation)?|refund(ed)?|return(ed)?|void(ed)?|chargeback)$"


def ask_about_columns(log: LogColumns, assignments: Input | None, plan: ImpactConfig) -> None:
    of_log, questions = list(_about_orders(log, plan)), []
    given, roles = (assignments, assignment_roles(assignments)) if assignments else (log.given, log.roles)
    if roles["user"] and roles["arm"]:
        user, arm = roles["user"][0], roles["arm"][0]
        ambiguities = list(_about_members(given, roles, user, arm))
        members = given.frame.selectExpr("*", f"{id_sql(user)} AS user", f"{name_sql(arm)} AS arm")
        ambiguities += _about_groups(_unread(given, roles, "grouping"), members, plan)
        if assignments:
            questions = questions_about(assignments, ambiguities)
            rows = log.given.frame.selectExpr("*", f"{log.text('user')} AS user")
            joined = rows.join(members.select("user", "arm").distinct(), "user")
            ambiguities = _about_groups(_unread(log.given, log.roles, "grouping"), joined, plan)
        of_log += ambiguities
    raise_faults([*questions, *questions_about(log.given, of_log)], error=InputError)


def _unread(given: Input, roles: Roles, kind: str) -> list[Field]:
    """Returns the plain columns without a role whose names suggest this kind."""
    read = {field.name for fields in roles.values() for field in fields}
    plain = (field for field in given.fields + given.nested if field.holds not in (Holds.LISTS, Holds.OTHER))
    return [field for field in plain if field.name not in read and suggests(kind, field.name)]


def _about_members(given: Input, roles: Roles, user: Field, arm: Field) -> Iterator[ColumnAmbiguity]:
    has_arm = f"{name_sql(arm)} IS NOT NULL"
    for field in _unread(given, roles, "experiment"):
        yield ColumnAmbiguity(
            f"{field.place} seems to tell several experiments apart, and their users would be mixed. Keep one with "
            f"`where`: \"{in_where(field.name)} IS NULL OR {in_where(field.name)} = '...'\". If they are all one "
            "test, list them there.",
            matters_if=f"min(xxhash64({field.sql})) != max(xxhash64({field.sql}))",
            confirm=partial(_has_several_tests, given, field, arm),
        )
    for field in _unread(given, roles, "visitor"):
        anonymous = f"count_if({has_arm} AND {id_sql(user)} IS NULL AND nullif(string({field.sql}), '') IS NOT NULL)"
        yield ColumnAmbiguity(
            f"{field.place} has an id on many rows that lack a {user.name!r}. Leaving those visitors out is wrong if "
            f"they get one by buying. If the arms were drawn by visitor, give {setting('user', field.name)}. If only "
            f'signed-in users are in the test, keep them with `where`: "{in_where(user.name)} IS NOT NULL".',
            matters_if=f"{anonymous} > 1 + count_if({has_arm}) / 20",
        )


def _has_several_tests(given: Input, field: Field, arm: Field) -> bool:
    """Returns whether the column holds several tests, unless the source's `where` lists every one of them.

    A column whose every value has a single arm only names the arms again.
    """
    named = given.frame.selectExpr(f"{name_sql(field)} AS test", f"{name_sql(arm)} AS arm").dropna()
    tests = aggregate(named, ["test"], "count(*) AS n", "min(hash(arm)) != max(hash(arm)) AS has_arms")
    where = given.record["where"] if given.is_filtered_on(field) else ""
    listed = [text or number for text, number in re.findall(r"""['"]([^'"]*)['"]|\b(\d+)\b""", where)]
    are_listed = f"bool_and({sql.is_one_of('test', ['', *listed])})"
    are_several = f"bool_or(has_arms) AND sum(n) - max(n) > 1 + sum(n) / 1000 AND NOT {are_listed}"
    return bool(tests.selectExpr(are_several).collect()[0][0])


def _about_groups(fields: Sequence[Field], members: DataFrame, plan: ImpactConfig) -> list[ColumnAmbiguity]:
    """Asks whether the arms were drawn by any of the `fields`, which `members` has beside each `user` and `arm`."""

    @cache
    def drawn_by() -> set[int]:
        values = members.selectExpr("user", "arm", f"posexplode({sql.array(map(name_sql, fields))}) AS (place, value)")
        in_arms = aggregate(values.dropna(), ["place", "value", "arm"], "count(DISTINCT user) AS n")
        groups = aggregate(in_arms, ["place", "value"], "sum(n) AS n", "max(n) AS most", "max_by(arm, n) AS arm")
        large = groups.where(f"n >= {_LARGE_GROUP}").selectExpr("place", "if(most >= 0.95 * n, arm, NULL) AS arm")
        found = aggregate(
            large, ["place"], "count(*) AS large", "count(arm) AS in_one_arm", "size(collect_set(arm)) AS arms"
        )
        return {
            row.place
            for row in found.collect()
            if row.arms > 1 and is_nearly_all(row.in_one_arm, row.large)
            # A column such as `user_group` with one value per arm is the arm under another name.
            if row.large > row.arms or not fields[row.place].name.lower().endswith("group")
        }

    return [
        ColumnAmbiguity(
            f"{field.place} has groups whose users are nearly all in one arm. If the arms were drawn by group, each "
            f"group is only one unit, so give {setting('user', field.name)}, and that column to every input. If they "
            "were drawn by user, and this column follows from the arm, give trust_ids=True (--trust-ids).",
            confirm=partial(lambda place: place in drawn_by(), place),
        )
        for place, field in enumerate([] if plan.trust_ids else fields)
    ]


def _about_orders(log: LogColumns, plan: ImpactConfig) -> Iterator[ColumnAmbiguity]:
    given, found = log.given, log.found
    if not (log.is_orders or "event" in found):
        return
    is_sale = "true" if log.is_orders else sql.is_one_of(word(found["event"]), plan.names_of("purchase"))
    sales = given.frame.where(is_sale)
    may_have = {*found, *EVENT_NAMES, "revenue"}
    measures = [each for each in plan.metrics if "purchase" in each.needs and set(each.needs) <= may_have]

    def unread(kind: str, role: str = "") -> list[Field]:
        is_open = (measures or log.is_orders) and role not in found and not given.is_declined(role)
        return _unread(given, log.roles, kind) if is_open else []

    # A row with a minus is read as a return already, whatever its status.
    minuses = [f"{log.number(role)} < 0" for role in ("revenue", "price", "quantity") if role in found]
    is_counted = f"{is_sale} AND NOT coalesce({' OR '.join(minuses) or 'false'}, false)"
    for field in dict.fromkeys([*unread("order status"), *unread("label of an order")]):
        yield from _about_status(log, field, is_counted)
    for field in unread("refund", "refund") if {"revenue", "price"} & found.keys() else []:
        amount = f"try_cast(replace(string({field.sql}), ',', '.') AS DOUBLE)"
        yield ColumnAmbiguity(
            f"{field.place} may hold what was paid back, and the whole amount would count as revenue. To subtract it, "
            f"give {setting('refund', field.name)}. If the revenue is net already, give {setting('refund', None)}.",
            # A column of 0 and 1 is a status.
            matters_if=f"count_if({is_counted} AND {amount} NOT IN (0, 1)) > 1",
        )
    is_by_price = "price" in found and any("revenue" in each.needs for each in measures)
    if is_by_price or any("units" in each.numerator for each in measures):
        for field in unread("quantity", "quantity"):
            many = f"count_if({is_sale} AND try_cast(replace(string({field.sql}), ',', '.') AS DOUBLE) != 1) > 1"
            yield ColumnAmbiguity(_may_be(field, "quantity", "and each row would count as one unit"), matters_if=many)
    if "order" in found and plan.repeats != "keep":
        for field in unread("item of an order", "item"):
            question = _may_be(field, "item", "and an order's lines of one price would be taken for repeats")
            yield ColumnAmbiguity(question, confirm=partial(_has_copies, log, sales, found["order"], field))
    for field in unread("order", "order"):
        question = _may_be(field, "order", "and an amount that one order has on several rows would count each time")
        yield ColumnAmbiguity(question, confirm=partial(_is_logged_twice, log, sales, field))
    amounts = [*filter(None, [found.get("revenue")]), *log.roles[OUTCOME], *filter(None, [found.get("price")])]
    for field in amounts if "order" in found and plan.revenue_per is None else []:
        if field == found.get("revenue") or suggests("order total", field.name):
            yield ColumnAmbiguity(
                f"{field.place} has the same amount on all lines of an order. If that is the order's total, give "
                'revenue_per="order" (--revenue-per order), so that it counts once. If it is each line\'s own amount, '
                'give revenue_per="line".',
                confirm=partial(_repeats_total, log, sales, found["order"], field),
            )


def _about_status(log: LogColumns, field: Field, is_counted: str) -> Iterator[ColumnAmbiguity]:
    """Asks about a column that may mark cancelled or refunded orders among the rows that count as sales.

    Leaving such a row out is right only if it is the sale itself. If it follows the sale, it must lower the revenue.
    """
    state, name, order = f"coalesce({word(field)}, '')", in_where(field.name), log.found.get("order")
    is_status = suggests("order status", field.name)
    is_unsold = f"NOT {sql.is_one_of(state, _SOLD)}" if is_status else sql.matches(state, _UNDONE)
    sales = log.given.frame.where(is_counted)
    values = sorted(row[0] for row in sales.where(is_unsold).selectExpr(f"string({field.sql})").distinct().take(6))
    if not values:
        return
    # Many values, or dates, are those of a column that is only filled in on cancelling.
    is_few = len(values) < 6 and not any(map(looks_like_date, values))
    others = f" OR string({name}) NOT IN ({', '.join(map(sql.quoted, values))})" if is_few else ""
    leave_out = f' If it is the sale\'s own row, leave it out with `where`: "{name} IS NULL{others}".'
    if order and "item" not in log.found:
        orders = _by_order(log, sales, order, [], f"count_if({is_unsold}) BETWEEN 1 AND count(*) - 1 AS follows_sale")
        leave_out = "" if orders.where("follows_sale").count() > 1 else leave_out
    as_event = f", or give {setting('event', field.name)} and say in `event_names` which values are a purchase and "
    states = f"if({is_counted}, {state}, NULL)"
    yield ColumnAmbiguity(
        f"{field.place} may mark orders that were cancelled, refunded or never paid, and they would count as sales. "
        "If such a row follows the row of its sale, it is a return: give it a negative amount"
        f"{f'{as_event}which a return' * log.is_orders}.{leave_out}",
        field,
        matters_if=f"count_if({is_counted} AND {is_unsold}) > 1 AND min({states}) != max({states})",
    )


def _may_be(field: Field, role: str, harm: str) -> str:
    return (
        f"{field.place} may be the {role}, {harm}. If it is, give {setting(role, field.name)}. If not, give "
        f"{setting(role, None)}."
    )


def _by_order(log: LogColumns, sales: DataFrame, order: Field, keys: Sequence[Field | None], *sums: str) -> DataFrame:
    """Makes a row for each user, order and value of the `keys`."""
    names = [field.sql for field in (log.found["user"], order, *keys) if field]
    return aggregate(sales.where(f"{id_sql(order)} IS NOT NULL"), names, *sums)


def _has_copies(log: LogColumns, sales: DataFrame, order: Field, item: Field | None) -> bool:
    """Returns whether several orders have rows that would be copies of each other, and that an `item` tells apart."""
    keys = [log.found.get("revenue") or log.found.get("price"), log.found.get("quantity"), log.found.get("item")]
    rows = f"count(DISTINCT {item.sql})" if item else "count(*)"
    return _by_order(log, sales, order, keys, f"{rows} AS n").where("n > 1").count() > 1


def _is_logged_twice(log: LogColumns, sales: DataFrame, order: Field) -> bool:
    revenue = log.found.get("revenue")
    return _has_copies(log, sales, order, None) or bool(revenue and _repeats_total(log, sales, order, revenue))


def _repeats_total(log: LogColumns, sales: DataFrame, order: Field, amount: Field) -> bool:
    """Returns whether each line has its order's total. Unless its name says so, the lines must share their time."""
    line = [log.found[role].sql for role in ("item", "quantity") if role in log.found]
    if not line:
        return False
    time = None if suggests("order total", amount.name) else log.found.get("timestamp")
    lines = f"count(DISTINCT struct({', '.join(line)})) AS lines"
    orders = _by_order(log, sales, order, [time], lines, f"min({amount.sql}) AS low", f"max({amount.sql}) AS high")
    # In a shop with a single price, lines are equal anyway.
    totals = "count_if(lines > 1)", "count_if(lines > 1 AND low = high)", "min(low) != max(high)"
    [(several, equal, varies)] = orders.selectExpr(*totals).collect()
    return bool(varies) and equal >= _ENOUGH_ORDERS and is_nearly_all(equal, several)
