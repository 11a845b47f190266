"""Counts the users of each segment value whom the scores lack, although they should have a list."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from sparkrec.config.columns import fold_name
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.records import EVERYONE
from sparkrec.stats.estimates import Estimate
from sparkrec.stats.measured import Measured, Service
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.population import WhoCounts
from sparkrec.tasks.evaluate.scoring.hits import Hits

# A number of users, by segment and value.
UsersDue = Mapping[tuple[str, str], int]


def count_users_due(hits: Hits, population: WhoCounts, diagnostics: Diagnostics, settings: Settings) -> UsersDue:
    """Counts the users who should have a list and have no score, for each segment that a rule names.

    Without a truth or a population, those are the users whom only the input `segments` has. Otherwise they are those
    who made no request. Any other user without a list has a row among the scores, and Spark is not asked.
    """
    given, named = hits.segments.given, {fold_name(name) for rule in settings.gate for name in rule.segment_names}
    columns = {name: column for name, column in given.columns.items() if fold_name(name) in named} if given else {}
    if not given or not columns or given.by != ["user"] or population.is_served_only:
        return {}
    users = given.rows
    if population.users is not None:
        users = users.join(population.users, "user", "semi")
    if settings.has_truth or population.users is not None:
        if not any(counts.get("users_without_request") for counts in diagnostics.values()):
            return {}
        is_due = "n_relevant > 0" if settings.has_truth else "true"
        users = users.join(hits.lists.where(f"request IS NULL AND {is_due}").select("user"), "user", "semi")
    else:
        users = users.join(hits.lists.select("user"), "user", "anti")
    each = (f"struct({sql.text(name)} AS segment, {column} AS value)" for name, column in columns.items())
    values = users.selectExpr(f"inline({sql.array(each)})").where("value IS NOT NULL")
    counted = aggregate(values, ["segment", "value"], "count(*) AS users")
    return {(segment, value): count for segment, value, count in counted.collect()}


def with_users_due(measured: Sequence[Measured], due: UsersDue) -> Iterator[Measured]:
    """For the gate: the figures with those users in their `service`. A value without scores gets empty figures."""
    for each in measured:
        more = due.get((each.group.segment, each.group.segment_value))
        yield replace(each, service=each.service._replace(due=each.service.due + more)) if more else each
    scored = {(each.group.segment, each.group.segment_value) for each in measured}
    overall = [each for each in measured if each.group.segment == EVERYONE and each.metric.has_segments]
    for (segment, value), users in due.items():
        for each in overall if (segment, value) not in scored else ():
            group = each.group._replace(segment=segment, segment_value=value)
            yield Measured(group, each.metric, Estimate(), users=0, served=0, service=Service(due=users))
