"""Says where an input lies and how its values are written. `data/read.py` reads it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

from sparkrec.config.columns import Columns, Name
from sparkrec.config.filter_masking import masked_in_message
from sparkrec.errors import ConfigError, InputError, suggest
from sparkrec.secrets import redact, redact_options

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


FORMATS = ("table", "delta", "parquet", "orc", "csv", "json", "trec")
_COMPRESSIONS = (".gz", ".bz2")
_SPARK_SYNONYMS = {"delimiter": "sep", "charset": "encoding"}

# How R, pandas, spreadsheets and SQL clients write a missing value. Letter case counts: "Nan" is a name.
MISSING_IN_CSV = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "NaT", "None", "\\N")

_SUFFIXES = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".orc": "orc",
    ".csv": "csv",
    ".tsv": "csv",
    ".txt": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
}


class SourceRecord(TypedDict):
    """What a run stores about a source. Its row filter is masked once the run knows the user's column.

    `template` has the `data` and the `where` as a job wrote them, if they have an `{as_of}`.
    """

    data: str
    format: str | None
    where: str | None
    columns: dict[str, Name]
    options: dict[str, str]
    version: int | None
    template: dict[str, str]


@dataclass(frozen=True)
class Source:
    """A DataFrame, a catalog table, a path or a dict `{user: {item: score}}`, and how to read it.

    `where` is a SQL row filter, `columns` the source's own column names, and `version` picks a version of a Delta table
    other than the latest. `options` goes to Spark's reader, except for those that sparkrec reads itself: `names` (the
    columns of a file without a header), `row_number`, `decimal` ("." or ","), `day_first` and `category_sep`.

    >>> sparkrec.Source("u.data", where="rating >= 4", options={"names": "user_id,item_id,rating,timestamp"}).location
    'u.data'
    """

    data: Any
    format: str | None = None
    where: str | None = None
    columns: Columns = field(default_factory=Columns)
    options: dict[str, Any] = field(default_factory=dict)
    version: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self.data, os.PathLike):
            object.__setattr__(self, "data", os.fspath(self.data))
        if self.location is None and not any(
            is_a(self.data) for is_a in (is_spark_frame, is_pandas_frame, is_score_dict)
        ):
            raise ConfigError(
                "A source is a Spark or pandas DataFrame, a table's name, a path, or a dict of the form "
                f"{{user: {{item: score}}}}, and this {type(self.data).__name__} is none of them."
            )
        if self.location == "":
            raise ConfigError("A source's name or path is empty.")
        if self.format is not None and self.format not in FORMATS:
            raise ConfigError(f"There is no format {self.format!r}. {suggest(self.format, FORMATS)}")
        # Spark would put an environment variable, perhaps a secret, in its place.
        if "${" in f"{self.location} {self.where}":
            raise ConfigError("A source's path or row filter cannot hold '${', which Spark would expand.")
        check_columns(self.columns)
        Spelling.from_options(self.options)

    @property
    def location(self) -> str | None:
        return self.data if isinstance(self.data, str) else None

    @property
    def reader_options(self) -> dict[str, str]:
        """The options for Spark's reader, which ignores the letter case of their names."""
        ours = ("names", "decimal", "day_first", "category_sep")
        options = {key.lower(): str(value) for key, value in self.options.items() if key not in ours}
        return {_SPARK_SYNONYMS.get(key, key): value for key, value in options.items()}

    def label(self, role: str) -> str:
        """How messages refer to the source."""
        return role if self.location is None else f"{role} ({redact(self.location)})"

    @contextmanager
    def masking_filter(self, shared: Columns) -> Iterator[None]:
        """An InputError in the block quotes no secret and no user's id from the row filter."""
        try:
            yield
        except InputError as error:
            if not self.where:
                raise
            users = [name for name in (self.columns.user, shared.user) if name]
            raise InputError(masked_in_message(str(error), self.where, users)) from None

    @property
    def short_name(self) -> str:
        """What a model read from here is called when nothing else names it."""
        if self.location is None:
            return "model"
        name = PurePosixPath(redact(self.location)).name
        return name.split(".")[0 if format_by_suffix(name) else -1] or "model"

    def describe(self) -> SourceRecord:
        """The source as it is stored with a run."""
        return {
            "data": "DataFrame" if self.location is None else redact(self.location),
            "format": self.format,
            "where": self.where,
            "columns": self.columns.chosen(),
            "options": redact_options(self.options),
            "version": self.version,
            "template": {},
        }


@dataclass(frozen=True)
class JobSource(Source):
    """A job's source. `template` has its `data` and its `where` from before their `{as_of}` was filled in."""

    template: dict[str, str] = field(default_factory=dict)

    def describe(self) -> SourceRecord:
        template = {key: redact(text) if key == "data" else text for key, text in self.template.items()}
        return super().describe() | {"template": template}


SourceLike: TypeAlias = "Source | DataFrame | str | os.PathLike[str] | Mapping[Any, Mapping[Any, float]]"


def as_source(value: SourceLike) -> Source:
    return value if isinstance(value, Source) else Source(value)


def check_columns(columns: object) -> None:
    if not isinstance(columns, Columns):
        raise ConfigError(f"columns must be a sparkrec.Columns(user=..., item=...), not {columns!r}.")


def is_spark_frame(value: object) -> bool:
    # Classic and Connect DataFrames share no class in Spark 3.5.
    return hasattr(type(value), "sparkSession") and hasattr(type(value), "selectExpr")


def is_pandas_frame(value: object) -> bool:
    return type(value).__module__.startswith("pandas") and hasattr(value, "columns")


def is_score_dict(value: object) -> bool:
    """True if this is one source of the form `{user: {item: score}}`, and not a dict of models.

    >>> from sparkrec.config.source import is_score_dict
    >>> is_score_dict({"q1": {"d1": 0.5}}), is_score_dict({"bm25": {"q1": {"d1": 0.5}}})
    (True, False)
    """
    if not isinstance(value, Mapping) or not all(isinstance(scores, Mapping) for scores in value.values()):
        return False
    first_scores = [next(iter(scores.values())) for scores in value.values() if scores]
    return bool(first_scores) and not any(isinstance(score, Mapping) for score in first_scores)


def format_by_suffix(path: str) -> str | None:
    name = PurePosixPath(path.lower())
    # pandas' manual names its files like `recs.parquet.gzip`.
    if name.suffix in _COMPRESSIONS or name.name.endswith(".parquet.gzip"):
        name = name.with_suffix("")
    return _SUFFIXES.get(name.suffix)


class Holds(Enum):
    """What a column holds, as far as its type, or the first lines of its text file, can say."""

    # Yes and no are numbers too.
    NUMBERS = auto()
    TIMES = auto()
    LISTS = auto()
    WORDS = auto()
    # A column of the type string, in which any of the others may be written.
    ANY_TEXT = auto()
    OTHER = auto()


def option_hint(name: str, value: str) -> str:
    return f"the source's option {name} (--option {name}={value})"


@dataclass(frozen=True)
class Spelling:
    """How one source writes its values.

    Attributes:
        decimal: The decimal mark, where the user has named it.
        day_first: Whether 01/02/2026 is in February, where the user has said so.
        category_sep: What joins an item's categories in one text, where the user has named it.
        commas_seen: Whether the file's first rows show decimal commas.
        is_csv: Whether the values are cells of a text file, which a spreadsheet may have rewritten.
        missing_words: The words that stand for an empty cell.
        set_columns: The columns of a pandas frame that held Python sets, and so have no order.
        contents: What each column of a text file holds, by its name.
    """

    decimal: str | None = None
    day_first: bool | None = None
    category_sep: str | None = None
    commas_seen: bool = False
    is_csv: bool = False
    missing_words: tuple[str, ...] = ()
    set_columns: tuple[str, ...] = ()
    contents: tuple[tuple[str, Holds], ...] = ()

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Spelling:
        decimal, day_first = options.get("decimal"), str(options.get("day_first")).lower()
        if decimal not in (None, ".", ","):
            raise ConfigError(f"The option decimal must be '.' or ',', not {decimal!r}.")
        if day_first not in ("none", "true", "false"):
            raise ConfigError(f"The option day_first must be true or false, not {options['day_first']!r}.")
        category_sep = options.get("category_sep")
        if category_sep is not None and not (isinstance(category_sep, str) and category_sep):
            raise ConfigError(f"The option category_sep must be a separator such as ',' or '|', not {category_sep!r}.")
        return cls(decimal, None if day_first == "none" else day_first == "true", category_sep)
