"""The kinds of option that several tasks have."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from sparkrec.config.dates import TimeLike, parse_duration, show_duration
from sparkrec.config.options import Config, Kind
from sparkrec.config.source import Source, as_source, is_pandas_frame, is_score_dict, is_spark_frame
from sparkrec.config.values import as_list, as_plan, as_switch, check_name, check_number, check_whole, pairs, time_zone
from sparkrec.errors import ConfigError, noting, raise_faults, suggest
from sparkrec.records import Record


class Named(tuple[tuple[str | None, Any], ...]):
    """Models or policies, each with its name. One without a name has None."""


def optional(parse: Callable[[str, Any], Any]) -> Callable[[str, Any], Any]:
    return lambda name, value: None if value is None else parse(name, value)


def _checked(check: Callable[[str, Any], object], plain: Callable[[Any], Any]) -> Callable[[str, Any], Any]:
    """Makes a parser of a check. `plain` turns NumPy's values, which cannot be stored as JSON, into Python's."""

    def parse(name: str, value: Any) -> Any:
        check(name, value)
        return plain(value)

    return optional(parse)


def number(metavar: str, low: float = -math.inf, high: float = math.inf) -> Kind:
    def plain(value: Any) -> Any:
        return value if type(value) is int else float(value)

    return Kind(_checked(partial(check_number, low=low, high=high), plain), float, metavar)


def whole(low: int = 0, high: float = math.inf) -> Kind:
    return Kind(_checked(partial(check_whole, low=low, high=high), int), int, "N")


def name(metavar: str) -> Kind:
    return Kind(_checked(check_name, str), str, metavar)


def choice(words: Sequence[str]) -> Kind:
    def check(option: str, value: object) -> None:
        if value not in words:
            raise ConfigError(f"There is no {option} {value!r}. {suggest(str(value), words)}")

    return Kind(_checked(check, str), str, "|".join(words))


def each(parse: Callable[[Any], Any], written: Any, metavar: str, store: Callable[[Any], Any] = str) -> Kind:
    """Makes the kind for one value or several, or text with commas between them. `written` is the type of one."""

    def parse_all(_: str, values: Any) -> tuple[Any, ...]:
        faults: list[str] = []
        parsed = []
        for value in as_list(values):
            with noting(faults):
                parsed.append(parse(value))
        raise_faults(faults)
        return tuple(parsed)

    return Kind(parse_all, list[written], metavar, store=lambda values: [store(value) for value in values])


def block(plan: type, metavar: str) -> Kind:
    """Makes the kind for a small dataclass such as `Costs`, or a mapping of its fields."""

    @optional
    def parse(option: str, value: object) -> object:
        if not isinstance(value, plan | Mapping):
            raise ConfigError(f"{option} must be a dict with {', '.join(plan.__annotations__)}, not {value!r}.")
        return as_plan(plan, value)

    return Kind(parse, plan, metavar, read=pairs, store=lambda value: None if value is None else asdict(value))


def mapping(parse: Callable[[Any, Any], tuple[str, Any]], written: Any, metavar: str) -> Kind:
    """Makes the kind for a dict. `parse` checks one key and its value, and `written` is the type of a value."""

    def parse_all(option: str, given: Any) -> Record:
        if not isinstance(given, Mapping | None):
            raise ConfigError(f"{option} must be a dict, not {given!r}.")
        parsed: Record = {}
        for key, value in (parse(*entry) for entry in (given or {}).items()):
            if parsed.setdefault(key, value) != value:
                raise ConfigError(f"{option} gives {key!r} two different values.")
        return parsed

    return Kind(parse_all, dict[str, written], metavar, read=pairs)


def nested(config: type[Config]) -> Kind:
    """Makes the kind for another config, given as a mapping of its options. Its flags are that config's."""

    def parse(option: str, given: Any) -> Config:
        if not isinstance(given, Mapping):
            raise ConfigError(f"{option} must be a dict of settings, not {given!r}.")
        return config(**given)

    return Kind(optional(parse), config, store=None, sources=lambda _, inner: inner.given_sources() if inner else [])


def in_python_only(parse: Callable[[str, Any], Any] = lambda _, value: value) -> Kind:
    return Kind(parse, None, store=None)


def is_collection(value: object) -> bool:
    """True if this is several values, and not one source."""
    is_source = isinstance(value, str | PathLike) or is_spark_frame(value) or is_pandas_frame(value)
    return isinstance(value, Iterable) and not is_source


def as_named(given: Any) -> Named:
    """Reads models or policies from a dict by name, a list, or one value."""
    if isinstance(given, Named):
        return given
    if isinstance(given, Mapping) and not is_score_dict(given):
        return Named(given.items())
    several = given if is_collection(given) and not is_score_dict(given) else [given]
    return Named((None, value) for value in several if value is not None)


def _named_sources(_: str, given: Any) -> Named:
    return Named((label, as_source(source)) for label, source in as_named(given))


def _read_named(texts: Sequence[str]) -> list[Record]:
    """Reads each [NAME=]SOURCE. An = in a partition's folder, or in a URL, ends no name."""

    def spec(text: str) -> Record:
        label, equals, data = text.partition("=")
        is_named = equals and "/" not in label and not Path(text).exists()
        return {"name": label, "data": data} if is_named else {"data": text}

    return list(map(spec, texts))


def one_source(role: str, value: object) -> Iterator[tuple[str, Source]]:
    if isinstance(value, Source):
        yield role, value


SWITCH = Kind(as_switch, bool)
SEED = whole(0, 2**63 - 1)
NAMES = each(str, str, "COLUMN,...")
ZONE = Kind(_checked(lambda _, zone: time_zone(str(zone)), str), str, "ZONE")
# A config settles its times together with its zone. Text keeps its type, which may hold its template.
TIME = Kind(
    lambda _, time: time,
    TimeLike | None,
    "TIME",
    store=lambda time: time if isinstance(time, str | None) else str(time),
)
DURATION = Kind(optional(parse_duration), str, "14d", store=lambda length: length and show_duration(length))
SOURCE = Kind(
    optional(lambda _, given: as_source(given)),
    Source,
    "SOURCE",
    read=lambda data: {"data": data},
    store=None,
    sources=one_source,
)
NAMED_SOURCES = replace(
    SOURCE,
    parse=_named_sources,
    written=Named,
    metavar="[NAME=]SOURCE",
    read=_read_named,
    is_repeated=True,
    sources=lambda role, named: [(label or role, source) for label, source in named],
)
