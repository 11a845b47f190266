"""Checks of single values, shared by the library, the command line and job files."""

import math
import re
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from sparkrec.errors import ConfigError, suggest

Plan = TypeVar("Plan")


def as_list(value: Any) -> list[Any]:
    """None, one value, several, or text with commas between them."""
    if value is None:
        return []
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return list(value) if isinstance(value, Iterable) and not isinstance(value, Mapping) else [value]


def split_assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise ConfigError(f"Expected KEY=VALUE, not {text!r}.")
    return key.strip(), value


def pairs(text: str) -> dict[str, str]:
    """From KEY=VALUE,KEY=VALUE."""
    return dict(map(split_assignment, as_list(text)))


def as_ids(name: str, value: Any) -> list[str]:
    ids = as_list(value)
    if wrong := [item for item in ids if not isinstance(item, str | Real) or str(item) == ""]:
        raise ConfigError(f"{name} must be a list of ids, and {wrong[0]!r} is none.")
    return [str(item).removesuffix(".0") if str(item)[:-2].isdigit() else str(item) for item in ids]


def check_number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> None:
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ConfigError(f"{name} must be a finite number, not {value!r}.")
    if not low <= float(value) <= high:
        allowed = f"at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise ConfigError(f"{name} must be {allowed}, not {value!r}.")


def check_whole(name: str, value: object, low: int = 0, high: float = math.inf) -> None:
    if value is not None and not isinstance(value, Integral):
        raise ConfigError(f"{name} must be a whole number, not {value!r}.")
    check_number(name, value, low, high)


def as_switch(name: str, value: object) -> bool:
    """Text is refused, since Python would take "no" for true."""
    if value is not None and (isinstance(value, str) or value not in (True, False)):
        raise ConfigError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def set_checked(spec: object, **values: object) -> None:
    """Gives a frozen dataclass, as it is made, the plain form of its fields."""
    for name, value in values.items():
        object.__setattr__(spec, name, value)


def check_name(what: str, name: object) -> None:
    if not isinstance(name, str) or not name.strip():
        raise ConfigError(f"{what} must be text that is not blank, not {name!r}.")


def time_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        raise ConfigError(f"There is no time zone {name!r}. Give one such as UTC or Asia/Seoul.") from None


def as_plan(kind: type[Plan], value: object) -> Plan:
    """The object itself, or one made from a mapping with its fields."""
    if isinstance(value, kind):
        return value
    if not isinstance(value, Mapping):
        raise ConfigError(f"Expected a sparkrec.{kind.__name__}(...), not {value!r}.")
    for key in value.keys() - kind.__annotations__.keys():
        raise ConfigError(f"{kind.__name__} has no {key!r}. {suggest(key, kind.__annotations__)}")
    try:
        return kind(**value)
    except TypeError as error:
        raise ConfigError(str(error)) from None


def check_location(text: str) -> None:
    """Hadoop and Delta disagree on what these characters mean in a table's path."""
    if re.match(r"[A-Za-z]:[\\/]", text):
        raise ConfigError(
            f"The location {text} is on a Windows drive, where sparkrec cannot store runs. Run it in WSL, which has "
            f"that drive as /mnt/{text[0].lower()}."
        )
    bare = re.sub(r"^[A-Za-z][\w+.-]+:(//[^/]*)?(?=/)", "", text)
    if not text.strip() or not text.isprintable() or re.search(r"[:*?\[\]{}\\%#]", bare):
        raise ConfigError(
            f"The location {text!r} cannot be used: it must not be blank, or hold any of : * ? [ ] {{ }} \\ % #."
        )
