"""Questions about unread columns that may define a test. A column that the rows show to be harmless asks nothing."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial

from pyspark.sql import DataFrame

from sparkrec.config.columns import suggests
from sparkrec.config.source import Holds
from sparkrec.data.ids import id_sql
from sparkrec.data.input import Field, Input, Roles
from sparkrec.data.layout import ColumnAmbiguity, questions_about
from sparkrec.data.questions import ask, is_nearly_all, setting
from sparkrec.data.times import looks_like_date
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.tasks.impact.assignments import assignment_roles
from sparkrec.tasks.impact.columns import LogColumns, in_where, name_sql, word
from sparkrec.tasks.impact.config import EVENT_NAMES, ImpactConfig

# The states of an order that stands, and the values of a flag such as `cancelled` that is not set.
_SOLD = (
    *("complete", "completed", "paid", "authorized", "captured", "confirmed", "approved", "accepted", "placed"),
    *("success", "succeeded", "successful", "ok", "open", "closed", "new", "active", "processing", "processed"),
    *("fulfilled", "unfulfilled", "partial", "shipped", "delivered", "", "false", "f", "no", "n", "0", "none"),
)
# So many users of one group seldom share an arm by chance. So many orders seldom have lines of one amount by chance.
_LARGE_GROUP, _ENOUGH_ORDERS = 5, 5


def ask_about_columns(log: LogColumns, assignments: Input | None, plan: ImpactConfig) -> None:
    of_log, questions = list(_about_orders(log, plan)), []
    given, roles = (assignments, assignment_roles(assignments)) if assignments else (log.given, log.roles)
    if roles["user"] and roles["arm"]:
        user, arm = roles["user"][0], roles["arm"][0]
        doubts = list(_about_members(given, roles, user, arm))
        members = given.frame.selectExpr("*", f"{id_sql(user)} AS user", f"{name_sql(arm)} AS arm")
        doubts += _about_groups(_unread(given, roles, "grouping"), members, plan)
        if assignments:
            questions = questions_about(assignments, doubts)
            rows = log.given.frame.selectExpr("*", f"{log.text('user')} AS user")
            joined = rows.join(members.select("user", "arm").distinct(), "user")
            doubts = _about_groups(_unread(log.given, log.roles, "grouping"), joined, plan)
        of_log += doubts
    ask([*questions, *questions_about(log.given, of_log)])


def _unread(given: Input, roles: Roles, kind: str) -> list[Field]:
    """The plain columns without a role whose names suggest this kind."""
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
            matters_if=_varies_sql(field),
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


def _varies_sql(field: Field) -> str:
    return f"min(xxhash64({field.sql})) != max(xxhash64({field.sql}))"


def _has_several_tests(given: Input, field: Field, arm: Field) -> bool:
    """Return whether the column holds several tests, unless the source's `where` lists every one of them.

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
    """`members` has the `fields` beside each row's `user` and `arm`. One query tests them all."""

    @cache
    def drawn_by() -> set[int]:
        values = members.selectExpr("user", "arm", f"posexplode({sql.array(map(name_sql, fields))}) AS (place, value)")
        in_arms = aggregate(values.dropna(), ["place", "value", "arm"], "count(DISTINCT user) AS n")
        groups = aggregate(in_arms, ["place", "value"], "sum(n) AS n", "max(n) AS most", "max_by(arm, n) AS arm")
        is_one_arm = "most >= 0.95 * n"
        found = aggregate(
            groups.where(f"n >= {_LARGE_GROUP}"),
            ["place"],
            "count(*) AS large",
            f"count_if({is_one_arm}) AS in_one_arm",
            f"size(collect_set(if({is_one_arm}, arm, NULL))) AS arms",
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
            f"group is only one unit, so give {setting('user', field.name)}. If they were drawn by user, and this "
            "column follows from the arm, give trust_ids=True (--trust-ids).",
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

    for field in unread("order status"):
        state = f"coalesce({word(field)}, '')"
        is_unsold, name = f"NOT {sql.is_one_of(state, _SOLD)}", in_where(field.name)
        values = sorted(row[0] for row in sales.where(is_unsold).selectExpr(f"string({field.sql})").distinct().take(6))
        # Many values, or dates, are those of a column that is only filled in on cancelling.
        is_few = len(values) < 6 and not any(map(looks_like_date, values))
        others = f" OR string({name}) NOT IN ({', '.join(map(sql.quoted, values))})" if is_few else ""
        states = f"if({is_sale}, {state}, NULL)"
        yield ColumnAmbiguity(
            f"{field.place} may mark orders that were cancelled or never paid, and they would count as sales. Say "
            f'which rows count with `where`. This leaves out all doubtful ones: "{name} IS NULL{others}".',
            field,
            matters_if=f"count_if({is_sale} AND {is_unsold}) > 1 AND min({states}) != max({states})",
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
    amounts = [*filter(None, [found.get("revenue")]), *log.outcomes, *filter(None, [found.get("price")])]
    for field in amounts if "order" in found and plan.revenue_per is None else []:
        if field == found.get("revenue") or suggests("order total", field.name):
            yield ColumnAmbiguity(
                f"{field.place} has the same amount on all lines of an order. If that is the order's total, give "
                'revenue_per="order" (--revenue-per order), so that it counts once. If it is each line\'s own amount, '
                'give revenue_per="line".',
                confirm=partial(_repeats_total, log, sales, found["order"], field),
            )


def _may_be(field: Field, role: str, harm: str) -> str:
    return (
        f"{field.place} may be the {role}, {harm}. If it is, give {setting(role, field.name)}. If not, give "
        f"{setting(role, None)}."
    )


def _by_order(log: LogColumns, sales: DataFrame, order: Field, keys: Sequence[Field | None], *sums: str) -> DataFrame:
    """A row for each user, order and value of the `keys`."""
    names = [field.sql for field in (log.found["user"], order, *keys) if field]
    return aggregate(sales.where(f"{id_sql(order)} IS NOT NULL"), names, *sums)


def _has_copies(log: LogColumns, sales: DataFrame, order: Field, item: Field | None) -> bool:
    """Whether several orders have rows that would be copies of each other, and that an `item` tells apart."""
    keys = [log.amount, log.found.get("quantity"), log.found.get("item")]
    rows = f"count(DISTINCT {item.sql})" if item else "count(*)"
    return _by_order(log, sales, order, keys, f"{rows} AS n").where("n > 1").count() > 1


def _is_logged_twice(log: LogColumns, sales: DataFrame, order: Field) -> bool:
    revenue = log.found.get("revenue")
    return _has_copies(log, sales, order, None) or bool(revenue and _repeats_total(log, sales, order, revenue))


def _repeats_total(log: LogColumns, sales: DataFrame, order: Field, amount: Field) -> bool:
    """Lines that were logged at different times are no export of one order, unless the amount's name says so."""
    line = [log.found[role].sql for role in ("item", "quantity") if role in log.found]
    if not line:
        return False
    time = None if suggests("order total", amount.name) else log.found.get("timestamp")
    lines = f"count(DISTINCT struct({', '.join(line)})) AS lines"
    orders = _by_order(log, sales, order, [time], lines, f"min({amount.sql}) AS low", f"max({amount.sql}) AS high")
    # In a shop with a single price, lines are equal anyway.
    [(several, equal, varies)] = orders.selectExpr(
        "count_if(lines > 1)", "count_if(lines > 1 AND low = high)", "min(low) != max(high)"
    ).collect()
    return bool(varies) and equal >= _ENOUGH_ORDERS and is_nearly_all(equal, several)
