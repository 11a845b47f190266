"""The errors that a user can mend, and how several faults are collected into one of them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from sparkrec.secrets import redact

FAILED, BAD_INPUT = 1, 2


class SparkrecError(Exception):
    """A fault in the input, the settings or the output location. The other errors are kinds of this one.

    >>> try:
    ...     sparkrec.Exclude(popular=-1)
    ... except sparkrec.SparkrecError as error:
    ...     print(error)
    The number of popular items to exclude must be from 0 to 20,000, not -1.
    """

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class ConfigError(SparkrecError):
    """An argument or a job file is wrong. `faults` lists every problem that was found.

    >>> try:
    ...     sparkrec.evaluate("lists.csv", "truth.csv", k=0, metrics="ndgc")
    ... except sparkrec.ConfigError as error:
    ...     print(error.faults[1])
    There is no metric 'ndgc'. Did you mean 'ndcg'?
    """

    def __init__(self, message: str, faults: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.faults = list(map(redact, faults)) or [str(self)]


class InputError(SparkrecError):
    """The data cannot be read, or does not make sense as the input that it was given for.

    >>> try:
    ...     sparkrec.evaluate(spark.range(1), spark.sql("SELECT 1 AS user_id, 7 AS item_id"))
    ... except sparkrec.InputError as error:
    ...     print(error)
    recommendations: there is no user column 'user_id'. The columns are 'id'. ...
    """


class StoreError(SparkrecError):
    """The location cannot take this run, or does not hold the one asked for.

    >>> try:
    ...     sparkrec.load_run(spark, "./nothing-here")
    ... except sparkrec.StoreError:
    ...     print("no run yet")
    no run yet
    """


class RunExistsError(StoreError):
    """A run with this id has already finished. `save` can replace it or reuse it.

    >>> lists = spark.sql("SELECT 1 AS user_id, array(7) AS items")
    >>> result = sparkrec.evaluate(lists, lists).save("./results", run_id="monday", per_user_k=[])
    >>> try:
    ...     result.save("./results", run_id="monday")
    ... except sparkrec.RunExistsError:
    ...     print("kept the first")
    kept the first
    """


class SetupError(SparkrecError):
    """The machine or the session lacks something, such as Java or Delta.

    >>> issubclass(sparkrec.SetupError, sparkrec.SparkrecError)
    True
    """


def exit_status(error: Exception) -> int:
    """Returns the command's exit status when it ends with this error."""
    return BAD_INPUT if isinstance(error, SparkrecError) and not isinstance(error, SetupError) else FAILED


def suggest(word: str, known: Iterable[str]) -> str:
    """Returns a sentence with the nearest known word, or with all of them where none is near."""
    choices = list(known)
    nearest = get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices)}."


@contextmanager
def noting(faults: list[str], error: type[ConfigError | InputError] = ConfigError) -> Iterator[None]:
    """Adds such an `error` from the block to the faults, so that the checks after it still run."""
    try:
        yield
    except error as found:
        faults.extend(found.faults if isinstance(found, ConfigError) else [str(found)])


def raise_faults(
    faults: Iterable[str], where: str = "The settings", error: type[ConfigError | InputError] = ConfigError
) -> None:
    """Raises every fault at once as one `error`, so that nobody mends them one run at a time."""
    found = list(dict.fromkeys(faults))
    if len(found) == 1:
        raise error(found[0])
    if found and error is InputError:
        raise InputError("\n  - ".join([f"There are {len(found)} things to settle about the inputs:", *found]))
    if found:
        raise ConfigError("\n  - ".join([f"{where}: {len(found)} faults", *found]), found)


@contextmanager
def needing_pyspark() -> Iterator[None]:
    """Explains a failed import of PySpark in the block, since a plain install of sparkrec brings none."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name != "pyspark":
            raise
        raise SetupError("PySpark is not installed. To get it with Delta, run: pip install 'sparkrec[spark]'") from None
