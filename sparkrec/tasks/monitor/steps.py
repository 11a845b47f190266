"""A monitor is an evaluation whose truth only says who should have a list."""

from dataclasses import replace

from pyspark.sql import functions as F

from sparkrec.data.read import Reader
from sparkrec.engine.cache import Cache
from sparkrec.tasks.evaluate.inputs.opening import open_sources
from sparkrec.tasks.evaluate.scoring.ranking import try_own_metrics
from sparkrec.tasks.evaluate.steps import run_evaluation
from sparkrec.tasks.monitor.config import MonitorConfig
from sparkrec.tasks.outcome import Outcome


def run(config: MonitorConfig, reader: Reader, cache: Cache) -> Outcome:
    try_own_metrics(reader.spark, config)
    outcome = run_evaluation(reader, open_sources(reader, config.sources, config), config, cache)
    # A 0 would say that the user chose nothing, which is not known yet.
    unknown = dict.fromkeys(("n_relevant", "hits"), F.lit(None).cast("int"))
    scores = {name: rows.withColumns(unknown) for name, rows in outcome.large_tables.items()}
    return replace(outcome, large_tables=scores)
