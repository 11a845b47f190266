"""Samples candidates: each list's relevant items, and negatives that are drawn from the items of train.

The items lie side by side on a line, each as wide as its weight. A list throws darts at the line, and takes the first
distinct items that it may have. It throws so many that it runs short less than once in 10^12 times. Where that would
take more darts than there are items, it gives every item a random key instead, which draws from the same distribution.
"""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import accumulate

from pyspark.sql import DataFrame

from sparkrec.config.columns import Columns, default_names, each_name
from sparkrec.config.source import Source
from sparkrec.data.ids import Keys, id_sql, key_type
from sparkrec.data.input import Input, with_origin
from sparkrec.data.layout import Layout, item_rows, open_questions
from sparkrec.data.read import Reader
from sparkrec.data.shape import find_layout
from sparkrec.engine import sql
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.errors import InputError, raise_faults
from sparkrec.tasks.evaluate.config.calls import SamplingConfig
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.config.values import Sampling
from sparkrec.tasks.evaluate.inputs.sources import Opened
from sparkrec.tasks.evaluate.inputs.train import read_train
from sparkrec.tasks.evaluate.inputs.truth import TRUTH_ROWS, grade_sql, is_relevant_sql, with_grades

log = logging.getLogger(__name__)

# The line is laid out in this many pieces, so that no task has to sort the whole catalogue.
_PIECES = 32
# The natural logarithm of the odds against a list's running short.
_LOG_ODDS = 28


def make_candidates(config: SamplingConfig, reader: Reader, cache: Cache) -> DataFrame:
    sampling = Sampling(config.negatives, config.by, config.seed)
    settings = Settings(threshold=config.threshold, gains=config.gains)
    truth, train = (
        _graded(reader.open("truth", config.truth), settings),
        find_layout(reader.open("train", config.train)),
    )
    for layout in (truth, train):
        reader.remember(layout.input, layout.roles)
    reader.check_names()
    return as_sampled(_named(sample(truth, train, sampling, settings, cache), truth, reader.columns), sampling)


def _graded(given: Input, settings: Settings) -> Layout:
    """Without a threshold or gains every rated item is a candidate, so that an evaluation can still choose any."""
    layout = find_layout(given)
    if settings.threshold is None and not settings.gains:
        return layout.with_roles(relevance=layout.find("relevance"))
    graded = with_grades(replace(layout, ambiguities=()), settings)
    raise_faults(open_questions(graded), error=InputError)
    return graded


def _named(rows: DataFrame, truth: Layout, columns: Columns) -> DataFrame:
    """Under names by which an evaluation with the same `columns` finds them."""
    default, requests = Columns(), each_name(columns.request or Columns().request)
    names = {"user": columns.user or default.user} if truth.has_user else {}
    key = "request" if truth.has_user else "user"
    parts = truth.roles["request"]
    if key in rows.columns and len(requests) == len(parts) > 1:
        assert truth.request is not None
        values = aggregate(
            truth.input.frame.selectExpr("*", f"{id_sql(truth.request)} AS {key}"),
            [key],
            *(f"min({part.sql}) AS part{i}" for i, part in enumerate(parts)),
        )
        rows = rows.join(values, key)
        names |= {f"part{i}": name for i, name in enumerate(requests)}
    elif key in rows.columns:
        names[key] = requests[0] if len(requests) == 1 else default_names("request")[0]
    names["item"] = columns.item or default.item
    return rows.select(*names).toDF(*map(str, names.values()))


def sample(truth: Layout, train: Layout, sampling: Sampling, settings: Settings, cache: Cache) -> DataFrame:
    """Rows of `user`, `item` and, where the truth has a named one beside its user, `request`."""
    log.info("Sampling candidates")
    if train.has_user and not truth.has_user:
        raise InputError(
            f"{truth.input.label}: there is no user column, so nothing says which items a request's user has seen. "
            "Add it, or name it: Columns(user=...), --columns user=NAME, or `columns` in a job file."
        )
    request = truth.request if truth.is_request_named and truth.has_user else None
    keys = Keys(
        key_type([truth.user, train.user]), key_type([truth.item, train.item]), key_type([request]) if request else None
    )
    history = read_train(replace(train, request=None), keys, cache)
    layout, grade = replace(truth, request=request), grade_sql(truth, settings.gains)
    given = item_rows(layout, truth.input.frame, keys, TRUTH_ROWS, grade=grade, position="NULL", is_excluded="false")
    rows = given.where("item IS NOT NULL")
    relevant = rows.where(is_relevant_sql(settings.threshold)).select(*keys.unit, "item").distinct()
    if not relevant.take(1):
        raise InputError(
            f"{truth.input.label}: no row has a user and a relevant item. Check the source and its filter."
        )
    barred = history.pairs.select("user", "item").unionByName(rows.select("user", "item")).distinct()
    weights = history.items.selectExpr("item", f"{'had_by' if sampling.by == 'popularity' else '1L'} AS weight")
    return relevant.unionByName(draw_negatives(relevant.select(*keys.unit).distinct(), weights, barred, sampling))


def as_sampled(candidates: DataFrame, sampling: Sampling) -> DataFrame:
    """With the settings attached, for `rules_id`."""
    return with_origin(candidates, {"candidates": asdict(sampling)})


def with_sampled_candidates(opened: Opened, sampling: Sampling | None, settings: Settings, cache: Cache) -> Opened:
    """A job's inputs, with the candidates that it samples for itself."""
    if sampling is None:
        return opened
    assert opened.train is not None
    rows = sample(opened.truth, opened.train, sampling, settings, cache)
    columns = Columns(user="user", item="item", items=None, request="request" if "request" in rows.columns else None)
    source = Source(as_sampled(rows, sampling), columns=columns)
    # They are no source of the job, so its own reader does not record them.
    candidates = Reader(rows.sparkSession, None).open("sampled candidates", source)
    return replace(opened, candidates=find_layout(candidates))


@dataclass(frozen=True)
class _Line:
    """The line is cut into `stretches` of one `width`. `rows` has each `item`, its `weight` and its `start`, once for
    each `stretch` that it touches, which is about two rows per stretch."""

    rows: DataFrame
    items_by_weight: Mapping[int, int]
    length: int
    width: int

    @property
    def stretches(self) -> int:
        return -(-self.length // self.width)

    @property
    def items(self) -> int:
        return sum(self.items_by_weight.values())

    def distinct_items_hit(self, darts: int) -> float:
        """On average."""
        return sum(n * (1 - (1 - weight / self.length) ** darts) for weight, n in self.items_by_weight.items())


def draw_negatives(units: DataFrame, weights: DataFrame, barred: DataFrame, sampling: Sampling) -> DataFrame:
    """The columns of `units`, and an `item`: as many for each as are asked for, or else all that it may have.

    `weights` has each `item` and its whole `weight`, and `barred` each `user` and `item` that must not be drawn.
    """
    unit, line = units.columns, _lay_out(weights)
    barred_by_user = aggregate(
        barred.join(weights, "item"), ["user"], "count(*) AS barred_items", "sum(weight) AS barred_weight"
    )
    # Ids are hashed as text, so that the draw is the same whatever type they come in.
    throwers = units.join(barred_by_user.hint("merge"), "user", "left").selectExpr(
        *unit,
        f"xxhash64({sampling.seed}L, {', '.join(f'string({name})' for name in unit)}) AS seed",
        f"{_darts_sql(line, sampling.negatives)} AS darts",
    )
    thrown = throwers.selectExpr("*", f"explode(sequence(0L, coalesce(darts, {line.stretches}L) - 1)) AS turn")
    landed = thrown.selectExpr("*", f"pmod(xxhash64(seed, turn), {line.length}L) AS point").selectExpr(
        "*", f"if(darts IS NULL, turn, point DIV {line.width}L) AS stretch"
    )
    hit = landed.join(line.rows, "stretch").where(
        f"if(darts IS NULL, start DIV {line.width}L = stretch, point >= start AND point < start + weight)"
    )
    uniform = f"(pmod(xxhash64(seed, string(item)), {2**52}L) + 0.5D) / {2**52}D"
    keyed = hit.selectExpr(*unit, "item", f"if(darts IS NULL, -ln({uniform}) / weight, turn) AS key")
    in_order = aggregate(
        keyed.join(barred.hint("merge"), ["user", "item"], "anti"),
        unit,
        "sort_array(collect_list(struct(key, item))).item AS items",
    )
    return in_order.selectExpr(*unit, f"explode(slice(array_distinct(items), 1, {sampling.negatives})) AS item")


def _lay_out(weights: DataFrame) -> _Line:
    pieces = weights.selectExpr("*", f"int(pmod(xxhash64(string(item)), {_PIECES})) AS piece")
    items_by_weight: Counter[int] = Counter()
    lengths = [0] * _PIECES
    for piece, weight, items in aggregate(pieces, ["piece", "weight"], "count(*)").collect():
        items_by_weight[weight] += items
        lengths[piece] += weight * items
    width = -(-sum(lengths) // items_by_weight.total())
    starts = sql.array(f"{start}L" for start in accumulate(lengths, initial=0))
    within = "sum(weight) OVER (PARTITION BY piece ORDER BY string(item) ROWS UNBOUNDED PRECEDING) - weight"
    rows = pieces.selectExpr("item", "weight", f"{starts}[piece] + {within} AS start").selectExpr(
        "*", f"explode(sequence(start DIV {width}L, (start + weight - 1) DIV {width}L)) AS stretch"
    )
    return _Line(rows, items_by_weight, sum(lengths), width)


def _darts_sql(line: _Line, negatives: int) -> str:
    """The darts that a user's list needs; NULL where there are fewer items than that."""
    # By Chernoff's bound, a count with this mean is all but never below `negatives`.
    enough = negatives + _LOG_ODDS + math.sqrt(_LOG_ODDS**2 + 2 * negatives * _LOG_ODDS)
    cases = []
    for darts in _ladder(math.ceil(enough) + 1, line.items):
        wasted = f"least(coalesce(barred_items, 0), {darts}D * coalesce(barred_weight, 0) / {line.length}D)"
        cases.append(f"WHEN {wasted} <= {sql.number(round(line.distinct_items_hit(darts) - enough, 6))} THEN {darts}L")
    return f"CASE {' '.join(cases)} END" if cases else "bigint(NULL)"


def _ladder(lowest: int, limit: int) -> Sequence[int]:
    steps = []
    while lowest < limit:
        steps.append(lowest)
        lowest = math.ceil(lowest * 1.3)
    return steps
