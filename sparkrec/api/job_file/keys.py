"""The keys of a job beside those of its tasks: which run it is, and where its results go."""

from collections.abc import Iterator
from dataclasses import dataclass

from sparkrec.config import kinds
from sparkrec.config.columns import Columns, parse_columns
from sparkrec.config.identity import DEFAULT_NAME, check_rerun
from sparkrec.config.options import Config, Kind, Option
from sparkrec.config.values import check_location
from sparkrec.errors import ConfigError, noting


@dataclass(frozen=True)
class Mlflow:
    """Without an `experiment`, the run is logged to MLflow's current one."""

    experiment: str | None = None


def _as_given(written: object, metavar: str) -> Kind:
    return Kind(lambda _, value: value, written, metavar)


def _file(key: str, path: str | None) -> str | None:
    if str(path).lower() in ("true", "false", "yes", "no"):
        raise ConfigError(f"`{key}` must be a file's path, not {path!r}. Give - to print it, or leave it out.")
    return path


_FILE = Kind(_file, str)
ColumnNames = dict[str, str | list[str] | None]
COLUMNS = Kind(lambda _, names: parse_columns(names or {}), ColumnNames)


class JobKeys(Config):
    name: Option[str, str] = Option(_as_given(str, "NAME"), "The job's name.", default=DEFAULT_NAME)
    as_of: Option[str | None, str | None] = Option(
        _as_given(str, "DATE"), "The date that the run is about; by default today, in UTC.", default=None
    )
    run_id: Option[str | None, str | None] = Option(
        _as_given(str, "ID"),
        "The id to store the run under. The default is NAME-DATE with --as-of, and a new id otherwise.",
        default=None,
    )
    output: Option[str | None, str | None] = Option(
        _as_given(str, "LOCATION"), "Store the run in Delta tables: under a path, or in a catalog schema.", default=None
    )
    previous: Option[str | None, str | None] = Option(
        _as_given(str, "RUN_ID"),
        "Accept this stored run as the new reference. Rules against earlier runs then ignore the runs before it, in "
        "later runs too.",
        default=None,
    )
    replace: Option[bool, bool] = Option(kinds.SWITCH, "Replace the run if it has finished.", default=False)
    reuse: Option[bool, bool] = Option(kinds.SWITCH, "Return the stored result if the run has finished.", default=False)
    per_user_k: Option[list[str] | None, list[str] | None] = Option(
        _as_given(list[str], "10|none"), "The cut-offs whose per-user rows are stored.", default=None
    )
    single_writer: Option[bool, bool] = Option(
        kinds.SWITCH, "Confirm that only one job at a time writes to this location. S3 needs this.", default=False
    )
    report: Option[str | None, str | None] = Option(_FILE, "The HTML report.", default=None, flags=[])
    markdown: Option[str | None, str | None] = Option(_FILE, "The summary.", default=None, flags=[])
    mlflow: Option[Mlflow | None, Mlflow | None] = Option(
        _as_given(Mlflow, "EXPERIMENT"), "Log the figures, settings and report to MLflow.", default=None
    )
    columns: Option[ColumnNames | None, Columns] = Option(COLUMNS, "Names for all inputs.", default=None, flags=[])
    spark: Option[dict[str, str] | None, dict[str, str] | None] = Option(
        _as_given(dict[str, str], ""), "Spark settings.", default=None, flags=[]
    )

    def settle(self) -> Iterator[str]:
        faults: list[str] = []
        with noting(faults):
            check_rerun(replace=self.replace, reuse=self.reuse)
        with noting(faults):
            check_location(self.output or ".")
        yield from faults
