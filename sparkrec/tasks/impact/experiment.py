"""Analyses an A/B test, from a row per user to its effects, its projection and its verdict."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.data import id_checks
from sparkrec.data.ids import TEXT, Keys
from sparkrec.data.input import Input, listing
from sparkrec.data.questions import HANDFUL, is_widespread
from sparkrec.data.read import Reader
from sparkrec.data.segments import Segments, SegmentTable, count_values, segment_roles, segments_of_input
from sparkrec.engine import sql
from sparkrec.errors import InputError
from sparkrec.metrics.business import PREFERENCE, REVENUE_PER_USER, USERS, Measure
from sparkrec.records import EVERYONE
from sparkrec.stats.query import Needs, Query, fetch, quantiles_above_zero
from sparkrec.stats.reasons import dominated
from sparkrec.stats.two_sample import COVARIATES, Side, alone, side_totals
from sparkrec.tasks.impact.arms import Arms, check_users_overlap
from sparkrec.tasks.impact.config import ImpactConfig
from sparkrec.tasks.impact.effects import ArmKey, ArmSides, effects_of, judge_effects
from sparkrec.tasks.impact.events import EventLog
from sparkrec.tasks.impact.flaws import Flaw
from sparkrec.tasks.impact.periods import whole_period
from sparkrec.tasks.impact.rows import ImpactRow
from sparkrec.tasks.impact.table import Analysis, Comparison, compared_row, experiment_rows, projected_rows
from sparkrec.tasks.impact.users import BEFORE, BEYOND, DURING, WHOLE, denominator_sql

_IMPLAUSIBLE_SIZES = "the arms' sizes do not fit arm_shares, so they may differ in more than what was tested"
# `cap` is suggested if the largest total is so many times the mean of those that are not 0.
_FAR_AHEAD = 10
_NO_VALUE = ("(not set)", "(none)", "none", "null", "n/a", "unknown")


def read_segments(
    reader: Reader, own: Input | None, others: Sequence[Input], arms: Arms, plan: ImpactConfig
) -> Segments:
    """Each column of `segment_by` comes from the first input that has it: `segments`, and then the `others`."""
    inputs, left, tables = [*filter(None, [own]), *others], list(plan.segment_by), []
    for given in inputs:
        names = [name for name in left if given.named(name)]
        if names or (given is own and not plan.segment_by):
            tables.append(segments_of_input(given, names, Keys(TEXT, TEXT)))
            reader.remember(given, segment_roles(given, names, by_request=False), names)
            if given is own and not plan.trust_ids:
                ids = id_checks.sides(given.label, "user", tables[0].rows, arms.members).withColumnRenamed("id", "user")
                check_users_overlap(ids, "ours", "theirs", given.label, "the test")
            _refuse_buyers_only(tables[-1], arms, given.label)
        left = [name for name in left if name not in names]
    if left:
        columns = listing(field for given in inputs for field in given.fields)
        raise InputError(f"No input has the column {left[0]!r}, which `segment_by` names. They have {columns}.")
    plan.check_summary_size(len(arms.variants), count_values(tables))
    return Segments(tuple(tables))


def _refuse_buyers_only(table: SegmentTable, arms: Arms, label: str) -> None:
    """Within such a segment an arm has only its buyers, so one that wins more buyers of small baskets seems to lose."""
    joined = arms.members.join(table.rows.hint("merge"), "user", "left")
    cases = ("true", "has_bought AND NOT had_bought", "NOT has_bought")
    is_known = (f"NOT {sql.is_one_of(f'lower({name})', _NO_VALUE)}" for name in table.columns.values())
    each = [sql.array(f"count_if({known} AND {case})" for case in cases) for known in is_known]
    [(others, *found)] = joined.selectExpr("count_if(NOT has_bought)", *each).collect()
    for name, (known, new_buyers, known_others) in zip(table.columns, found, strict=True):
        is_of_buyers = known_others <= 1 + min(known, others) / 100 and is_widespread(new_buyers, known)
        if is_of_buyers and min(known, others) > HANDFUL:
            raise InputError(
                f"{label}: only users who bought have a value in {name!r}, so the test itself decides who is in each "
                "segment. Take the column from `assignments`, or from a `segments` table that has every user as they "
                "were before the test."
            )


def analyse_arms(log: EventLog, arms: Arms, segments: Segments, roll_out: date | None, plan: ImpactConfig) -> Analysis:
    """Also gives the overall measures. A break-even is counted from the `roll_out`."""
    measures, overall, is_running = log.measures_for("arms"), log.measures_for("overall"), log.is_running
    counted, parts = arms.members.where("NOT is_late"), [DURING, BEFORE] if plan.before else [DURING]
    amounts = [f"{part}_{m.numerator}" for m in measures if m.is_amount for part in parts]
    cuts = quantiles_above_zero(counted, amounts, plan.cap) if plan.cap and amounts else {}
    # What a `window` leaves out of a test is revenue all the same.
    revenue, unwindowed = [m for m in measures if plan.window and m.name == REVENUE_PER_USER], arms.members
    if revenue:
        unwindowed = unwindowed.withColumn(f"{DURING}_revenue", F.expr(f"{DURING}_revenue + {BEYOND}_revenue"))
    # Beside `assignments`, a log may have only the buyers, and their history too. "Everyone" is then the test's users.
    everyone, part = (counted, DURING) if plan.assignments else (arms.users.where("is_active"), WHOLE)
    as_one_arm = everyone.drop("user", "arm").selectExpr("*", f"'{EVERYONE}' AS arm")
    sides, together, whole_revenue = _fetch(
        _query(segments.spread(segments.attach(counted)), measures, parts, cuts),
        _query(Segments().spread(as_one_arm), overall, [part], {}),
        _query(Segments().spread(unwindowed), revenue, parts, {}),
    )
    names, flaws = [measure.name for measure in measures], [*arms.flaws, *_dominant_id(sides, measures)]
    doubts = [_IMPLAUSIBLE_SIZES] if arms.checks["arm_sizes_implausible"] else []
    doubts += [f"the test cannot be trusted, since {flaw['found']}" for flaw in flaws]
    preferred = (name for name in (plan.primary, REVENUE_PER_USER, *names) if name in names)
    primary, is_sound = next(preferred, None) or "", not doubts
    planned = plan.planned_users if is_running else None
    found = [
        (Comparison("arms", arm, arms.control, arms.period, arms.period, is_sound, arms.growth), effect)
        for arm in arms.variants
        for effect in effects_of(sides, arm, arms.control, measures, planned)
    ]
    rows = experiment_rows([(about, effect) for about, effect in found if any(effect.users)], primary)
    of_all = Comparison("overall", EVERYONE, None, arms.period if plan.assignments else whole_period(log.days, plan))
    for key, side in ((key, side) for key, side in sorted(together.items()) if side.users):
        measure = overall[key.measure]
        rows.append(compared_row(of_all, measure.name, alone(side, is_share=measure.is_share), (side.users, 0)))
    projected: list[ImpactRow] = []
    for about, effect in (each for each in found if each[1].measure.name == REVENUE_PER_USER):
        if is_sound and roll_out and all(effect.users) and effect.group.segment == EVERYONE:
            whole = next(effects_of(whole_revenue, about.variant, arms.control, revenue, planned), effect)
            users = sum(arms.sizes.values())
            projected += projected_rows(about, whole.uncut or whole.sides, users, plan.costs, roll_out)
    rules, effects = [rule for rule in plan.gate if rule.metric != PREFERENCE], [effect for _, effect in found]
    doubt = next(iter(doubts), None)
    gates = judge_effects(plan, rules, arms.control, arms.variants, effects, is_running=is_running, doubt=doubt)
    of_each = {measure.name: _of_everyone(sides, place) for place, measure in enumerate(measures) if measure.is_amount}
    details = {
        "primary": primary,
        "caps": {m.name: cuts[name] for m in measures if m.is_amount and (name := f"{DURING}_{m.numerator}") in cuts},
        "yes_or_no": [name for name in plan.outcomes if all(side.is_yes_or_no for side in of_each.get(name, []))],
        "could_help": list(_could_help(arms, of_each.get(primary, []), plan)),
    }
    return Analysis(rows, projected, gates, flaws, {**arms.checks, **details})


def _query(users: DataFrame, measures: Sequence[Measure], parts: list[str], cuts: Mapping[str, float]) -> Query | None:
    """For each measure's moments in each arm and segment, with and without the `cuts`. A second part is CUPED's."""
    rows = []

    def column(part: str, name: str, is_cut: bool) -> str:
        whole = "1D" if name == USERS else f"{part}_{name}"
        return f"least({whole}, {sql.number(cuts[whole])})" if is_cut and whole in cuts else whole

    for place, measure in enumerate(measures):
        for is_cut in (False, True) if measure.is_amount and f"{DURING}_{measure.numerator}" in cuts else (False,):
            sums = (column(part, name, is_cut) for part in parts for name in (measure.numerator, measure.denominator))
            rows.append(f"{place}, {is_cut}, {parts[0]}_{measure.event_count}, {', '.join(sums)}")
    if not rows:
        return None
    names = ("y", "w", *(COVARIATES if parts[1:] else ()))
    stacked = f"stack({len(rows)}, {', '.join(rows)}) AS (measure, is_cut, n, {', '.join(names)})"
    needs = Needs({name: name for name in names}, side_totals(), denominators=denominator_sql(measures))
    return Query(users.selectExpr("*", stacked), {"arm": needs})


def _fetch(*queries: Query | None) -> list[ArmSides]:
    """Runs all of them as one job."""
    fetched = iter(fetch(ArmKey, list(filter(None, queries))))
    return [{key: Side(found["arm"]) for key, found in next(fetched).items()} if query else {} for query in queries]


def _dominant_id(sides: ArmSides, measures: Sequence[Measure]) -> Iterator[Flaw]:
    """A bot or a shared guest id distorts the other measures too, although only one of them may show it."""
    for key, side in sorted(sides.items()):
        if key.segment == EVERYONE and (share := side.dominant_share):
            noun = measures[key.measure].nouns[bool(side.moments.dominant_share("w"))]
            found, _, advice = dominated(share, replace(measures[key.measure], nouns=(noun,))).partition("; ")
            yield Flaw(found=f"in {key.arm}, {found}", advice=f"{advice.capitalize()}.")
            return


def _of_everyone(sides: ArmSides, measure: int) -> list[Side]:
    """Each arm's uncut side."""
    return [side for key, side in sides.items() if (key.segment, key.measure, key.is_cut) == (EVERYONE, measure, False)]


def _could_help(arms: Arms, primary: Sequence[Side], plan: ImpactConfig) -> Iterator[str]:
    if not plan.before and arms.has_covariates:
        yield "before"
    total, spenders = sum(s.moments.sum("y") for s in primary), sum(s.users - s.total("zeros") for s in primary)
    if not plan.cap and total > 0 and max(side.total("highest") for side in primary) >= _FAR_AHEAD * total / spenders:
        yield "cap"
