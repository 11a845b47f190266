"""Sampled candidates, for use outside an evaluation."""

from dataclasses import replace

from pyspark.sql import DataFrame

from sparkrec.config.columns import Columns, default_names, each_name
from sparkrec.data.doubts import open_questions
from sparkrec.data.ids import id_sql
from sparkrec.data.input import Input
from sparkrec.data.layout import Layout
from sparkrec.data.questions import ask
from sparkrec.data.read import Reader
from sparkrec.data.shape import find_layout
from sparkrec.engine.cache import Cache
from sparkrec.engine.frames import aggregate
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.reading.grades import with_grades
from sparkrec.tasks.evaluate.sampling.candidates import as_sampled, sample
from sparkrec.tasks.evaluate.sampling.config import SamplingConfig
from sparkrec.tasks.evaluate.sampling.plan import Sampling


def run(config: SamplingConfig, reader: Reader, cache: Cache) -> DataFrame:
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
    graded = with_grades(replace(layout, doubts=()), settings)
    ask(open_questions(graded))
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
