"""The options that every task has, and those of every task that reads times."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date
from typing import TYPE_CHECKING

from typing_extensions import Self

from sparkrec.config import kinds
from sparkrec.config.columns import Columns
from sparkrec.config.dates import TimeLike, as_time, filled, parse_date
from sparkrec.config.options import Config, Option
from sparkrec.config.source import check_columns
from sparkrec.config.values import as_list
from sparkrec.records import Record

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def _columns(_: str, given: object) -> object:
    check_columns(columns := Columns() if given is None else given)
    return columns


class TaskConfig(Config):
    """The whole of a call. Its docstring is the call's."""

    columns: Option[Columns | None, Columns] = Option(
        kinds.in_python_only(_columns), "The names of the columns in your inputs.", default=None
    )
    spark: Option["SparkSession | None", "SparkSession | None"] = Option(
        kinds.in_python_only(),
        "The Spark session. The default is the inputs' session, then the active session, then a new local one.",
        default=None,
    )

    @classmethod
    def task_name(cls) -> str:
        """That of its folder under `tasks/`."""
        return cls.__module__.split(".")[2]

    def after_runs(self, fetch_details: Callable[[], Sequence[Record]]) -> Self:
        """The config of a job that has an `output`. It may ask for the `details` of the job's runs there."""
        return self

    def as_stored(self) -> Record:
        """What a run stores of the call, as far as that is known before any input is read."""
        return {self.task_name(): self.describe()}


class Zoned(Config, shared=True):
    timezone: Option[str, str] = Option(
        kinds.ZONE,
        "The time zone for times that have no UTC offset, in both the inputs and the settings.",
        default="UTC",
        may_be_own=True,
    )

    def settle_times(self, names: Iterable[str]) -> None:
        """A number becomes the time that it stands for."""
        self._values |= {name: as_time(name, self._values[name], self.timezone) for name in names}


class Dated(Config):
    """For a call whose times may be written like "{as_of-7d}". A job fills in its own."""

    as_of: Option[TimeLike | None, date] = Option(
        kinds.in_python_only(parse_date),
        'The date that times like "{as_of-7d}" refer to; by default today.',
        default=None,
    )

    def with_dates(self, given: Record, *names: str) -> Record:
        day = parse_date("as_of", given.get("as_of"))

        def fill(value: object) -> object:
            if kinds.is_collection(value):
                return list(map(fill, as_list(value)))
            return filled(value, day) if type(value) is str else value

        return given | {name: fill(given[name]) for name in names if name in given}
