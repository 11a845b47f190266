"""Views for a catalog, which show only finished runs."""

from sparkrec.findings.decisions import SUMMARY
from sparkrec.findings.runs import RUNS
from sparkrec.spark import sql
from sparkrec.store.location import Location

# Each view's comment, and the columns of which it keeps one run.
VIEWS = {
    "latest_summary": ("The summary of each job's latest finished run", "name"),
    "trend": ("The summary of each job's last finished run for each date", "name, as_of"),
}

_OF_RUN = ("finished_at", "verdict")


def ensure_views(location: Location) -> None:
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
