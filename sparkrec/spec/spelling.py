"""How a source writes the numbers and dates that could be read two ways."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sparkrec.errors import ConfigError


def option_hint(name: str, value: str) -> str:
    return f"the source's option {name} (--option {name}={value})"


@dataclass(frozen=True)
class Spelling:
    """`decimal` and `day_first` are the user's word; `commas_seen` is what the file's first rows show."""

    decimal: str | None = None
    day_first: bool | None = None
    commas_seen: bool = False

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> "Spelling":
        decimal, day_first = options.get("decimal"), str(options.get("day_first")).lower()
        if decimal not in (None, ".", ","):
            raise ConfigError(f"The option decimal must be '.' or ',', not {decimal!r}.")
        if day_first not in ("none", "true", "false"):
            raise ConfigError(f"The option day_first must be true or false, not {options['day_first']!r}.")
        return cls(decimal, None if day_first == "none" else day_first == "true")
