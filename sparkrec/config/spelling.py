"""How a source writes the values that could be read two ways."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from sparkrec.errors import ConfigError

# How R, pandas, spreadsheets and SQL clients write a missing value. Letter case counts: "Nan" is a name.
MISSING_IN_CSV = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "NaT", "None", "\\N")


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
    def from_options(cls, options: Mapping[str, Any]) -> "Spelling":
        decimal, day_first = options.get("decimal"), str(options.get("day_first")).lower()
        if decimal not in (None, ".", ","):
            raise ConfigError(f"The option decimal must be '.' or ',', not {decimal!r}.")
        if day_first not in ("none", "true", "false"):
            raise ConfigError(f"The option day_first must be true or false, not {options['day_first']!r}.")
        category_sep = options.get("category_sep")
        if category_sep is not None and not (isinstance(category_sep, str) and category_sep):
            raise ConfigError(f"The option category_sep must be a separator such as ',' or '|', not {category_sep!r}.")
        return cls(decimal, None if day_first == "none" else day_first == "true", category_sep)
