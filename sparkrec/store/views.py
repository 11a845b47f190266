"""Views for a catalog, which show only finished runs."""

import logging
import re

from pyspark.errors import PySparkException

from sparkrec.engine import sql
from sparkrec.engine.errors import first_sentence
from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.runs import RUNS
from sparkrec.store.location import Location

log = logging.getLogger(__name__)

# Each view's comment, and the columns of which it keeps one run.
VIEWS = {
    "latest_summary": ("The summary of each job's latest finished run", "name"),
    "trend": ("The summary of each job's last finished run for each date", "name, as_of"),
}

_OF_RUN = ("finished_at", "verdict")
_NOT_ALLOWED = r"PERMISSION_DENIED|INSUFFICIENT_PERMISSIONS|MISSING_CATALOG_ABILITY|does not support views"


def ensure_views(location: Location) -> None:
    """A run is whole without them, so it is stored where the catalog has no views, or they are another user's."""
    try:
        _create_views(location)
    except PySparkException as error:
        if not re.search(_NOT_ALLOWED, str(error)):
            raise
        log.warning("The views in %s were not made or brought up to date: %s", location, first_sentence(error))


def _create_views(location: Location) -> None:
    summary, runs = location.reference(SUMMARY.name), location.reference(RUNS.name)
    columns = SUMMARY.columns | {name: RUNS.columns[name] for name in _OF_RUN}
    described = ", ".join(f"{name} COMMENT {sql.quoted(comment)}" for name, (_, comment) in columns.items())
    for view, (comment, one_per) in VIEWS.items():
        if location.has(view) and set(columns) <= set(location.read(view).columns):
            continue
        location.spark.sql(
            f"""CREATE OR REPLACE VIEW {location.reference(view)} ({described}) COMMENT {sql.quoted(comment)} AS
            SELECT {", ".join(f"s.{name}" for name in SUMMARY.columns)}, r.finished_at, r.verdict
            FROM {summary} s JOIN (
                SELECT *, row_number() OVER (PARTITION BY {one_per} ORDER BY as_of DESC, finished_at DESC) AS recency
                FROM {runs} WHERE attempt_id IN (SELECT attempt_id FROM {summary})
            ) r ON s.run_id = r.run_id AND s.attempt_id = r.attempt_id AND r.recency = 1"""
        )
