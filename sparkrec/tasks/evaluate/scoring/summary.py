"""Makes a result's tables from the scores: means, comparisons, verdicts, and each user's scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Protocol, cast

from pyspark.sql import DataFrame

from sparkrec.config.columns import fold_name
from sparkrec.config.judging import Judging
from sparkrec.config.values import WHOLE_LIST, Cutoffs
from sparkrec.data.ids import Keys
from sparkrec.data.segments import Segments
from sparkrec.engine import sql
from sparkrec.engine.frames import aggregate
from sparkrec.findings import verdict as codes
from sparkrec.findings.diagnostics import Diagnostics
from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import GATES, REQUEST_METRICS, USER_METRICS, GateRow, SummaryRow
from sparkrec.metrics.kinds import LIST_WEIGHT, Basis, MeanMetric, RatioMetric
from sparkrec.records import EVERYONE, Record, distinct, having
from sparkrec.stats.estimates import Estimate, are_equal
from sparkrec.stats.evidence import judge
from sparkrec.stats.folds import Found
from sparkrec.stats.gate import Judge
from sparkrec.stats.log_bias import cautions
from sparkrec.stats.moments import ratio
from sparkrec.stats.query import Needs, Query, fetch
from sparkrec.stats.results import Compared, Group, Measured, Service, comparison_rows, summary_row, weighted_mean_sql
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.inputs.align import ScoredUsers
from sparkrec.tasks.evaluate.inputs.rules_id import ScoringRules
from sparkrec.tasks.evaluate.rows import LOG_CAUTIONS, DistributionRow, SweepRow
from sparkrec.tasks.evaluate.scoring.hits import Hits
from sparkrec.tasks.evaluate.scoring.means import Means
from sparkrec.tasks.evaluate.scoring.predictions import RatingErrors
from sparkrec.tasks.evaluate.scoring.ranking import SIZES
from sparkrec.tasks.evaluate.scoring.scores import GlobalValue, Scores

# The reasons that only ask for more evidence about the scores.
_UNPROVEN = (codes.UNSURE, codes.PASSED_UNSURE, codes.NO_INTERVAL, codes.NO_VALUE, codes.BIASED_LOG)

# A number of users, by segment and value.
UsersDue = Mapping[tuple[str, str], int]


class Folds(Protocol):
    """The folds that scores were pooled from, as in a backtest."""

    def widened(self, found: Sequence[Found]) -> list[Found]:
        """Returns the figures with intervals that allow for how the folds differ."""


def analyse(
    scores: Scores,
    settings: Settings,
    keys: Keys,
    segments: Segments,
    rules: ScoringRules,
    folds: Folds | None = None,
    due: UsersDue | None = None,
) -> dict[str, list[Record]]:
    """Returns the rows of each small table, by its name. Spark runs one query for all of them."""
    assert all(each.is_weighted == ("weight" in rules.in_force) for each in scores.means), "A weight has been lost."
    averages = _averages(scores, settings, keys, segments)
    queries = [query for _, query in averages]
    if scores.overlaps is not None:
        queries.append(Query(segments.spread(scores.overlaps), {"overlap": Needs({"jaccard": "jaccard"})}))
    fetched = fetch(Group, queries)
    overlaps = {
        group: found["overlap"].value(ratio("jaccard"))
        for each in fetched[len(averages) :]
        for group, found in each.items()
    }

    measured = [of_everyone(each) for each in scores.overall]
    compared: list[Compared] = []
    distributions: list[DistributionRow] = []
    for (average, _), found in zip(averages, fetched, strict=False):
        measured += average.measured(found)
        compared += average.compared(found)
        if isinstance(average, Means):
            distributions += average.distributions(found, settings.k)
    measured, compared = _reported(measured, settings.k), _reported(compared, settings.k)
    if folds:
        measured, compared = folds.widened(measured), folds.widened(compared)

    rules_ids = {metric.name: rules.id_of(metric) for metric in settings.metrics}
    summary = [summary_row(each, rules_ids[each.metric.name]) for each in measured]
    models = list(dict.fromkeys(each.group.model for each in measured))
    of_summary = tuple(rule for rule in settings.gate if not rule.item_group)
    judged = list(with_users_due(measured, due or {}))
    tables: dict[str, Sequence[Mapping[str, object]]] = {
        "summary": summary,
        "comparisons": comparison_rows(compared, str(settings.control), overlaps),
        "gates": judge(settings.replaced(gate=of_summary), models, judged, compared, scores.matches),
        "sweep": sweep_rows(summary) if settings.follows_f1 else [],
        "distributions": distributions,
        "curves": list(scores.curves),
    }
    return cast(dict[str, list[Record]], tables)


def _averages(
    scores: Scores, settings: Settings, keys: Keys, segments: Segments
) -> list[tuple[Means | RatingErrors, Query]]:
    """Returns a `Means` for each frame of list scores, and `RatingErrors` for any ratings, each with its query."""
    unit, control, by_request = keys.unit, settings.control, settings.average == "request"
    averages: list[tuple[Means | RatingErrors, Query]] = []
    for each in (each for each in scores.means if each.metrics):
        means = Means(each.metrics, unit, control, by_request, _histogram_metric(each.metrics), each.is_weighted)
        averages.append((means, means.query(each.rows, segments)))
    if scores.ratings is not None:
        errors = RatingErrors(settings.of_kind(RatioMetric), unit, control, by_request)
        averages.append((errors, errors.query(scores.ratings, segments)))
    return averages


def _histogram_metric(metrics: Sequence[MeanMetric]) -> MeanMetric | None:
    """Picks the metric whose distribution is kept: NDCG, or else the first ranking metric between 0 and 1."""
    shares = [metric for metric in metrics if metric.basis is Basis.HITS and metric.bounds == (0, 1)]
    return min(shares, key=lambda metric: metric.name != "ndcg", default=None)


def of_everyone(found: GlobalValue) -> Measured:
    """Returns the figure for a value that is no mean over users, and so has neither interval nor segments."""
    group = Group(found.model, EVERYONE, EVERYONE, found.k)
    return Measured(
        group, found.metric, Estimate(found.value), found.users, found.users, None, found.pairs, found.sample_id
    )


def _reported(figures: list[Found], cutoffs: Cutoffs) -> list[Found]:
    """Leaves out the figures at cut-offs that only other metrics have."""
    if not cutoffs.by_metric:
        return figures
    own = {name: set(ks) for name, ks in cutoffs.by_metric.items()}
    return [
        each for each in figures if not each.metric.has_cutoff or (each.group.k or WHOLE_LIST) in own[each.metric.name]
    ]


def sweep_rows(summary: Sequence[SummaryRow]) -> list[SweepRow]:
    """Returns the rows of `sweep`: F1 at each k, where it peaks, and how many hits each further slot adds."""
    overall = [row for row in summary if row["segment"] == EVERYONE]
    metric = max(("f1", "maf1"), key=lambda name: len(having(overall, metric=name)))
    rows = []
    for model in distinct(overall, "model"):
        values, precisions = (_by_k(having(overall, model=model, metric=name)) for name in (metric, "precision"))
        values = {k: value for k, value in values.items() if k in precisions}
        peak = max(values, key=lambda k: round(values[k], 12), default=None)
        last_k, last_hits = 0, 0.0
        for k in values:
            hits = precisions[k] * k
            added = max(hits - last_hits, 0.0) / (k - last_k)
            rows.append(
                SweepRow(
                    model=model, metric=metric, k=k, value=values[k], is_peak=k == peak, hits=hits, added_hits=added
                )
            )
            last_k, last_hits = k, hits
    return rows


def _by_k(rows: Sequence[SummaryRow]) -> dict[int, float]:
    return dict(sorted((row["k"], row["value"]) for row in rows if row["k"] is not None and row["value"] is not None))


def about_the_log(scores: Scores, settings: Settings) -> Findings:
    """Returns the cautions that a reader needs where the truth is a log that favours one model."""
    found = list(cautions(scores.matches, settings.metrics, settings.control))
    return Findings(details={LOG_CAUTIONS: found} if found else {})


def pass_same_lists(findings: Findings, overlaps: DataFrame | None, settings: Judging) -> Findings:
    """Passes the unproven rules of a model that gives every user the same list as the control does.

    Equal scores leave room for chance, since other users might score differently. Equal lists show that the model has
    not changed, as after a refactoring. Spark reads the `OVERLAPS` only if an unproven rule has two equal figures.
    """
    unproven = list(_unproven_ties(findings, settings))
    if overlaps is None or not unproven:
        return findings
    found = aggregate(overlaps, ["model", "k"], "bool_and(is_same) AS is_same").where("is_same").collect()
    same = {(model, k) for model, k, _ in found}

    def has_same_lists(row: GateRow) -> bool:
        # Whether a user has a list at all shows at every cut-off.
        is_at_any_k = not settings.metric(row["metric"]).has_cutoff
        return any(model == row["model"] and (is_at_any_k or k == row["k"]) for model, k in same)

    passed = {id(row) for row in unproven if has_same_lists(row)}
    rows = [_passed(row, str(settings.control)) if id(row) in passed else row for row in findings.rows(GATES)]
    return replace(findings, tables=findings.tables | {GATES.name: cast(list[Record], rows)})


def _unproven_ties(findings: Findings, settings: Judging) -> Iterator[GateRow]:
    for rule in settings.gate:
        metric = settings.metric(rule.metric)
        if not rule.needs_control or (rule.margin or 0) < 0 or not metric.reads_lists:
            continue
        for model in settings.models_of(rule, findings.models):
            for row in findings.rows(GATES, rule=Judge(rule, metric, model, settings.control).text):
                is_tie = are_equal(row["model_value"], row["control_value"])
                if is_tie and row["reason_code"] in _UNPROVEN and row["users"] >= rule.min_users:
                    yield row


def _passed(row: GateRow, control: str) -> GateRow:
    what = f"top {row['k']}" if row["k"] else "list"
    reason = f"every scored user gets the same {what} as from {control}, so nothing has changed"
    return row | {"verdict": codes.PASS, "reason_code": codes.SAME_LISTS, "reason": reason, "users_needed": None}


def count_users_due(hits: Hits, population: ScoredUsers, diagnostics: Diagnostics, settings: Settings) -> UsersDue:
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
    """Adds the users who are `due` a list to each figure's `service`, for the gate.

    A segment value without any score gets empty figures, so that its rules are judged too.
    """
    for each in measured:
        more = due.get((each.group.segment, each.group.segment_value))
        yield replace(each, service=each.service._replace(due=each.service.due + more)) if more else each
    scored = {(each.group.segment, each.group.segment_value) for each in measured}
    overall = [each for each in measured if each.group.segment == EVERYONE and each.metric.has_segments]
    for (segment, value), users in due.items():
        for each in overall if (segment, value) not in scored else ():
            group = each.group._replace(segment=segment, segment_value=value)
            yield Measured(group, each.metric, Estimate(), users=0, served=0, service=Service(due=users))


def large_tables(scores: Scores, keys: Keys, cutoffs: Cutoffs) -> dict[str, DataFrame]:
    """Returns the tables of each user's and each request's scores, by name.

    With requests, a user's row has the sum of each size, and the mean of each score and weight.
    """
    stored = [each for each in scores.means if all(metric.is_stored_per_user for metric in each.metrics)]
    if not stored:
        return {}
    metrics = {sql.identifier(metric.column): metric for each in stored for metric in each.metrics}
    weights, is_weighted = stored[0].weights, stored[0].is_weighted
    columns = [*SIZES, *metrics, *weights]
    rows = reduce(
        lambda left, right: left.unionByName(right, allowMissingColumns=True), (each.among_everyone for each in stored)
    )
    at_cutoffs = [each for each in stored if all(metric.has_cutoff for metric in each.metrics)]
    if len(at_cutoffs) > 1 or (len(stored) > 1 and WHOLE_LIST in cutoffs.all):
        # Scores at one cut-off share a row. So do k="all" and the metrics without a cut-off, whose k is NULL.
        rows = aggregate(rows, ["model", *keys.unit, "k"], *(f"max({name}) AS {name}" for name in columns))
    if cutoffs.by_metric:
        own = (f"{cutoffs.only_at_own_sql(metric, name, 'NULL')} AS {name}" for name, metric in metrics.items())
        rows = rows.selectExpr("model", *keys.unit, "k", *SIZES, *own, *weights)
    tables = {}
    if keys.request:
        tables[REQUEST_METRICS.name] = rows.selectExpr(
            "model", "string(user) AS user_id", "string(request) AS request_id", "k", *columns
        )
        weighted = {name: metric.weights(is_weighted) for name, metric in metrics.items()}
        weighted |= {name: [LIST_WEIGHT] * (is_weighted and name != LIST_WEIGHT) for name in weights}
        means = (f"{weighted_mean_sql(name, by)} AS {name}" for name, by in weighted.items())
        rows = aggregate(rows, ["model", "user", "k"], *(f"int(sum({name})) AS {name}" for name in SIZES), *means)
    return {USER_METRICS.name: rows.selectExpr("model", "string(user) AS user_id", "k", *columns)} | tables
