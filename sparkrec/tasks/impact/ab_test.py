"""Analyses an A/B test, from its row for each user to its effects, its projection and its verdict.

One query gives the moments of each measure in each arm and segment, and `effects.py` works out the rest from those.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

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
from sparkrec.tasks.impact import effects
from sparkrec.tasks.impact.arms import ENOUGH_USERS, Arms, check_users_overlap
from sparkrec.tasks.impact.config import ImpactConfig
from sparkrec.tasks.impact.effects import Analysis, ArmKey, Comparison, compared_row, effects_of, judge_effects
from sparkrec.tasks.impact.events import EventLog
from sparkrec.tasks.impact.periods import roll_out_day, whole_period
from sparkrec.tasks.impact.rows import Flaw
from sparkrec.tasks.impact.users import BEFORE, BEYOND, DURING, WHOLE, dominance_sql

_MISMATCH = Flaw(found="the arms' sizes do not fit `arm_shares`", advice="")
# `cap` is suggested if the largest total is so many times the mean of those that are not 0.
_FAR_AHEAD = 10
_NO_VALUE = ("(not set)", "(none)", "none", "null", "n/a", "unknown")

_Measures = Sequence[Measure]
_SidesByArm = Mapping[ArmKey, Side]


def analyse_ab_test(log: EventLog, arms: Arms, segments: Segments, plan: ImpactConfig) -> Analysis:
    """Compares each arm with the control, and also gives the overall measures."""
    measures, overall = log.measures_for("arms"), log.measures_for("overall")
    # The projection needs the revenue that a `window` leaves out of the test.
    revenue = [m for m in measures if plan.window and m.name == REVENUE_PER_USER]
    caps, (by_arm, of_everyone, of_all_revenue) = _fetch(arms, segments, measures, overall, revenue, plan)

    flaws = [*arms.flaws, *_dominant_id(by_arm, measures)]
    all_flaws = [_MISMATCH, *flaws] if arms.details["arm_sizes_implausible"] else flaws
    names, planned = [measure.name for measure in measures], plan.planned_users if log.is_running else None
    primary = next((name for name in (plan.primary, REVENUE_PER_USER, *names) if name and name in names), "")
    found = [
        (Comparison("arms", arm, arms.control, arms.period, arms.period, not all_flaws, arms.growth), effect)
        for arm in arms.variants
        for effect in effects_of(by_arm, arm, arms.control, measures, planned)
    ]
    rows = effects.experiment_rows([(about, effect) for about, effect in found if any(effect.users)], primary)
    for about, effect in found if log.days and not all_flaws else []:
        if effect.measure.name == REVENUE_PER_USER and effect.group.segment == EVERYONE and all(effect.users):
            whole = next(effects_of(of_all_revenue, about.variant, arms.control, revenue, planned), effect)
            users, start = sum(arms.details["arm_sizes"].values()), roll_out_day(log.days, plan)
            rows += effects.projected_rows(about, whole.uncapped or whole.sides, users, plan.costs, start)
    about = Comparison("overall", EVERYONE, None, arms.period if plan.assignments else whole_period(log.days, plan))
    for key, side in (each for each in sorted(of_everyone.items()) if each[1].users):
        sides = alone(side, is_share=overall[key.measure].is_share)
        rows.append(compared_row(about, overall[key.measure].name, sides, (side.users, 0)))

    rules, judged = [rule for rule in plan.gate if rule.metric != PREFERENCE], [effect for _, effect in found]
    gates = judge_effects(plan, rules, arms.control, arms.variants, judged, is_running=log.is_running, flaws=all_flaws)
    uncapped = [
        (measures[key.measure], s) for key, s in by_arm.items() if key.segment == EVERYONE and not key.is_capped
    ]
    of_amounts = {m.name: [s for each, s in uncapped if each is m] for m in measures if m.is_amount}
    details = {
        "primary": primary,
        "caps": {m.name: caps[name] for m in measures if m.is_amount and (name := f"{DURING}_{m.numerator}") in caps},
        "yes_or_no": [name for name in plan.outcomes if all(arm.is_yes_or_no for arm in of_amounts.get(name, []))],
        "could_help": list(_could_help(arms, of_amounts.get(primary, []), plan)),
    }
    checked = ["no single id decides a figure"] * (min(arms.details["arm_sizes"].values()) >= ENOUGH_USERS)
    return Analysis(rows, arms.details | details, gates, flaws, [*arms.checked, *checked])


def _fetch(
    arms: Arms, segments: Segments, tested: _Measures, overall: _Measures, revenue: _Measures, plan: ImpactConfig
) -> tuple[dict[str, float], list[_SidesByArm]]:
    """Returns the values at which `cap` cuts, and the sides of each list of measures, which take one Spark job."""
    counted, parts = arms.members.where("NOT is_late"), [DURING, BEFORE] if plan.before else [DURING]
    amounts = [f"{part}_{m.numerator}" for m in tested if m.is_amount for part in parts]
    caps = quantiles_above_zero(counted, amounts, plan.cap) if plan.cap and amounts else {}
    # Beside `assignments`, a log may have only the buyers, and their history too. "Everyone" is then the test's users.
    everyone, part = (counted, DURING) if plan.assignments else (arms.users.where("is_active"), WHOLE)
    unwindowed = {f"{DURING}_revenue": F.expr(f"{DURING}_revenue + {BEYOND}_revenue")}
    queries = (
        _query(segments.spread(segments.attach(counted)), tested, parts, caps),
        _query(Segments().spread(everyone.drop("user").withColumn("arm", F.lit(EVERYONE))), overall, [part], {}),
        _query(Segments().spread(arms.members.withColumns(unwindowed)), revenue, parts, {}) if revenue else None,
    )
    fetched = iter(fetch(ArmKey, list(filter(None, queries))))
    return caps, [{key: Side(found["arm"]) for key, found in next(fetched).items()} if q else {} for q in queries]


def _query(users: DataFrame, measures: _Measures, parts: list[str], caps: Mapping[str, float]) -> Query | None:
    """Asks for each measure's moments in each arm and segment, with and without the `caps`.

    Each user gets a row for each measure, with its count of events `n`, its numerator `y` and its denominator `w`.
    A second of the `parts` gives CUPED's covariates.
    """

    def column(part: str, name: str, is_capped: bool) -> str:
        whole = "1D" if name == USERS else f"{part}_{name}"
        return f"least({whole}, {sql.number(caps[whole])})" if is_capped and whole in caps else whole

    rows = []
    for place, m in enumerate(measures):
        for is_capped in (False, True) if m.is_amount and f"{DURING}_{m.numerator}" in caps else (False,):
            sums = (column(part, name, is_capped) for part in parts for name in (m.numerator, m.denominator))
            rows.append(f"{place}, {is_capped}, {parts[0]}_{m.event_count}, {', '.join(sums)}")
    names = ("y", "w", *(COVARIATES if parts[1:] else ()))
    stacked = f"stack({len(rows)}, {', '.join(rows)}) AS (measure, is_capped, n, {', '.join(names)})"
    needs = Needs({name: name for name in names}, side_totals(), denominators=dominance_sql(measures))
    return Query(users.selectExpr("*", stacked), {"arm": needs}) if rows else None


def _dominant_id(by_arm: _SidesByArm, measures: _Measures) -> Iterator[Flaw]:
    """Finds a bot or a shared guest id. It distorts every measure, even if only one of them shows it."""
    for key, side in sorted(by_arm.items()):
        if key.segment == EVERYONE and (share := side.dominant_share):
            noun = measures[key.measure].nouns[bool(side.moments.dominant_share("w"))]
            found, _, advice = dominated(share, replace(measures[key.measure], nouns=(noun,))).partition("; ")
            yield Flaw(found=f"in {key.arm}, {found}", advice=f"{advice.capitalize()}.")
            return


def _could_help(arms: Arms, primary: Sequence[Side], plan: ImpactConfig) -> Iterator[str]:
    """Yields the settings that would probably narrow the intervals."""
    if not plan.before and arms.has_covariates:
        yield "before"
    total, spenders = sum(s.moments.sum("y") for s in primary), sum(s.users - s.total("zeros") for s in primary)
    if not plan.cap and total > 0 and max(arm.total("highest") for arm in primary) >= _FAR_AHEAD * total / spenders:
        yield "cap"


def read_segments(
    reader: Reader, own: Input | None, others: Sequence[Input], arms: Arms, plan: ImpactConfig
) -> Segments:
    """Reads each column of `segment_by` from the first input that has it: `segments`, and then the `others`."""
    inputs, left, tables = [*filter(None, [own]), *others], list(plan.segment_by), []
    for given in inputs:
        names = [name for name in left if given.named(name)]
        if names or (given is own and not plan.segment_by):
            tables.append(segments_of_input(given, names, Keys(TEXT, TEXT)))
            reader.remember(given, segment_roles(given, names, by_request=False), names)
            if given is own and not plan.trust_ids:
                ids = id_checks.sides(given.label, "user", tables[0].rows, arms.members).withColumnRenamed("id", "user")
                check_users_overlap(ids, "in_input", "in_truth", given.label, "the test")
            _refuse_buyers_only(tables[-1], arms, given.label)
        left = [name for name in left if name not in names]
    if left:
        columns = listing(field for given in inputs for field in given.fields)
        raise InputError(f"No input has the column {left[0]!r}, which `segment_by` names. They have {columns}.")
    plan.check_summary_size(len(arms.variants), count_values(tables))
    return Segments(tuple(tables))


def _refuse_buyers_only(table: SegmentTable, arms: Arms, label: str) -> None:
    """Refuses a segment that only buyers have. In it, an arm that wins more buyers of small baskets seems to lose."""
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
