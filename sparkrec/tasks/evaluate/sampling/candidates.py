"""Makes a table of candidates: each list's relevant items, and negatives drawn from train's items."""

import logging
from dataclasses import asdict, replace

from pyspark.sql import DataFrame

from sparkrec.config.columns import Columns
from sparkrec.config.source import Source
from sparkrec.data.ids import key_type
from sparkrec.data.keys import Keys
from sparkrec.data.layout import Layout, item_rows
from sparkrec.data.origin import with_origin
from sparkrec.data.read import Reader
from sparkrec.data.shape import find_layout
from sparkrec.engine.cache import Cache
from sparkrec.errors import InputError
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.train import read_train
from sparkrec.tasks.evaluate.reading.grades import grade_sql
from sparkrec.tasks.evaluate.reading.opened import Opened
from sparkrec.tasks.evaluate.reading.truth import TRUTH_ROWS, is_relevant_sql
from sparkrec.tasks.evaluate.sampling.negatives import draw_negatives
from sparkrec.tasks.evaluate.sampling.plan import Sampling

log = logging.getLogger(__name__)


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
