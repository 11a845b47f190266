"""Lists, compares and prunes the runs of a location, and records its failures."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from numbers import Real

from pyspark.sql import SparkSession

from sparkrec.api.result import PathLike, Result
from sparkrec.config.dates import TimeLike, expand, parse_date
from sparkrec.config.identity import DEFAULT_NAME, Run
from sparkrec.config.values import as_ids, as_switch, check_whole
from sparkrec.engine.errors import explaining_spark_errors
from sparkrec.errors import ConfigError
from sparkrec.findings.rows import SUMMARY
from sparkrec.records import Record
from sparkrec.report.render import Shown
from sparkrec.report.section import Section
from sparkrec.report.tables import history_section
from sparkrec.store import prune as pruning
from sparkrec.store.failures import recording
from sparkrec.store.history import ListedRun, load_history
from sparkrec.store.load import RunData
from sparkrec.store.location import Location
from sparkrec.store.runs import Holding
from sparkrec.tasks.compare.explanation import Change, explain_change
from sparkrec.tasks.compare.pair import RunPair

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class History(Shown):
    listed: list[ListedRun]
    all_models: bool

    @property
    def runs(self) -> list[Record]:
        return [
            {
                **(each.row or vars(each.run)),
                "is_finished": each.findings is not None,
                "failure": each.failure,
                "labels": each.findings.labels if each.findings else {},
                "summary": each.findings.rows(SUMMARY) if each.findings else [],
            }
            for each in self.listed
        ]

    def sections(self) -> list[Section]:
        listed = [(each.run, each.findings, each.failure) for each in self.listed]
        return [history_section(listed, all_models=self.all_models)]


def history(
    spark: SparkSession, location: PathLike, *, name: str | None = None, limit: int = 30, all_models: bool = False
) -> History:
    """List the stored runs, and those that were refused or failed, latest first.

    It prints as a table. Its `runs` has a dict for each, with the run's row of `runs`, whether it `is_finished`, its
    `labels`, and the overall rows of its `summary`. If its last attempt was refused or failed, `failure` has that row
    of `failures`.

    >>> lists = spark.sql("SELECT 1 AS user_id, array(7) AS items")
    >>> saved = sparkrec.evaluate(lists, lists).save("./runs", name="home", as_of="2026-09-01", per_user_k=[])
    >>> [run["run_id"] for run in sparkrec.history(spark, "./runs").runs]
    ['home-2026-09-01']

    Args:
        name: Only this job's runs.
        limit: The most runs to list.
        all_models: Print every model, and not only those that the gate judged.
    """
    check_whole("limit", limit, 1)
    with explaining_spark_errors():
        return History(load_history(Location.open(spark, location), name, limit), all_models)


def record_failures(
    spark: SparkSession,
    location: PathLike,
    *,
    name: str = DEFAULT_NAME,
    as_of: TimeLike | None = None,
    run_id: str | None = None,
    single_writer: bool = False,
) -> AbstractContextManager[None]:
    """A `with` block whose error is written to the location's `failures`, and then raised as it was.

    Put a night's work inside it, and give it the same arguments as `save`. The command does this by itself.

    >>> try:
    ...     with sparkrec.record_failures(spark, "./runs", name="home", as_of="2026-09-01"):
    ...         sparkrec.evaluate("missing.csv", "truth.csv").save("./runs", name="home", as_of="2026-09-01")
    ... except sparkrec.InputError:
    ...     sparkrec.history(spark, "./runs").runs[0]["failure"]["fault"]
    'input'
    """
    run = Run.new_attempt(name, as_of, run_id)
    with explaining_spark_errors():
        return recording(Location.open(spark, location), run, single_writer=single_writer)


@dataclass(frozen=True, repr=False)
class Pruned(Shown):
    rows: list[Holding]
    are_deleted: bool
    is_erasure: bool = False
    steps_left: Sequence[str] = ()

    def sections(self) -> list[Section]:
        cells = [[str(row["as_of"]), row["name"], row["run_id"], row["table"], f"{row['rows']:,}"] for row in self.rows]
        title = "Per-user rows deleted" if self.are_deleted else "Per-user rows that would be deleted"
        header = ["as_of", "name", "run_id", "table", "rows"]
        return [Section(title, header, cells, self._notes(), labels=4)]

    def _notes(self) -> list[str]:
        none = [] if self.rows else ["None."]
        if self.steps_left:
            return [*none, "The user is not erased yet.", *self.steps_left]
        if self.is_erasure and self.are_deleted:
            return [*none, "No file of these runs holds a row of this user."]
        if not self.are_deleted:
            return none or ["Nothing was changed. Add --yes, or yes=True, to delete them."]
        tables = " and ".join(sorted({row["table"] for row in self.rows}))
        return none or [f"Delta keeps the old files until VACUUM runs on {tables}."]


def prune(
    spark: SparkSession,
    location: PathLike,
    *,
    before: TimeLike | None = None,
    user: str | int | None = None,
    name: str | None = None,
    yes: bool = False,
    single_writer: bool = False,
) -> Pruned:
    """Delete the per-user rows of old runs, or of one user. The rest of each run is kept.

    It prints as a table. Its `rows` has a dict for each run and `table`, with the number of `rows` to delete.
    With `user`, the old files that hold the id are deleted too. If some must stay, `steps_left` says what to do.

    >>> lists = spark.sql("SELECT 1 AS user_id, array(7) AS items")
    >>> saved = sparkrec.evaluate(lists, lists).save("./runs")
    >>> [(each["table"], each["rows"]) for each in sparkrec.prune(spark, "./runs", user=1, yes=True).rows]
    [('user_metrics', 1)]

    Args:
        before: Runs with an earlier `as_of`. "{as_of-90d}" counts from today.
        user: This user's rows.
        name: Only this job's runs.
        yes: Delete the rows. Without it, the call only shows what it would delete.
        single_writer: Confirm that no other job writes to this location meanwhile. S3 needs this.
    """
    if before is None and user is None:
        raise ConfigError("Say which rows to delete: `before` (--before DATE), `user` (--user ID), or both.")
    if user is not None and (not isinstance(user, str | Real) or user == ""):
        raise ConfigError(f"user must be one id, not {user!r}.")
    day = None if before is None else parse_date("before", expand(str(before), parse_date("as_of", None)))
    user_id, act = None if user is None else as_ids("user", [user])[0], as_switch("yes", yes)
    with explaining_spark_errors():
        place = Location.open(spark, location)
        removal = pruning.prune(place, before=day, user=user_id, name=name, act=act, single_writer=single_writer)
    if removal.steps_left:
        log.warning("Old files in %s may still hold the user's id. The result says which steps are left.", place)
    return Pruned(removal.rows, act, user is not None, removal.steps_left)


def compare(earlier: Result, later: Result) -> Change:
    """Say how the scores moved from one run to another, and why. The runs need not be stored.

    >>> truth = spark.sql("SELECT explode(sequence(1, 40)) AS user_id, 8 AS item_id")
    >>> lists = spark.sql("SELECT explode(sequence(1, 40)) AS user_id, array(8) AS items")
    >>> earlier = sparkrec.evaluate({"als": lists}, truth, metrics="ndcg")
    >>> later = sparkrec.evaluate({"als": lists.where("user_id <= 20")}, truth, metrics="ndcg")
    >>> sparkrec.compare(earlier, later).sentence
    'als: ndcg@10 fell by 50%; all of that is 20 users who lost their list.'
    """
    pair = RunPair(data_of("earlier", earlier), data_of("later", later))
    with explaining_spark_errors():
        return Change(later.spark, explain_change(pair))


def data_of(name: str, result: object) -> RunData:
    if not isinstance(result, Result):
        raise ConfigError(
            f"`{name}` must be a result, as `evaluate` and `load_run` return it, not {type(result).__name__}. "
            "For a stored run, give sparkrec.load_run(spark, LOCATION, run_id=...)."
        )
    return result.data
