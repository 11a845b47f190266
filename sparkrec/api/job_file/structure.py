"""Turns a job file's text values into the types that the options take, and words what does not fit."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from typing import Any, get_origin

from cattrs import Converter, transform_error
from cattrs.errors import ForbiddenExtraKeysError
from cattrs.gen import make_dict_structure_fn, override

from sparkrec.api.job_file.keys import ColumnNames
from sparkrec.config.columns import parse_columns
from sparkrec.config.dates import TimeLike
from sparkrec.config.kinds import Named
from sparkrec.config.moving_dates import Filled
from sparkrec.config.options import UNFIT, Config, by_key
from sparkrec.config.source import JobSource, Source
from sparkrec.config.values import as_list
from sparkrec.errors import ConfigError, suggest
from sparkrec.metrics.metric import Metric
from sparkrec.records import Record

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}


@dataclass
class _WrittenSource:
    """`name` is a model's, in a list of them."""

    data: str
    name: str | None = None
    format: str | None = None
    where: str | None = None
    columns: ColumnNames = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    version: int | None = None

    def __post_init__(self) -> None:
        texts = {"data": self.data, "where": self.where}
        template = {key: text.template for key, text in texts.items() if isinstance(text, Filled)}
        data, where, columns = str(self.data), self.where and str(self.where), parse_columns(self.columns)
        self.source = JobSource(data, self.format, where, columns, self.options, self.version, template)


def structure_options(config: type[Config], written: object, faults: list[str], place: str = "") -> Record:
    """The config's arguments, by name. A value that does not fit is `UNFIT`, and is added to the `faults`.

    `place` says where in the file the keys stand, such as "impact.".
    """
    if not isinstance(written, dict):
        faults.append(f"{place[:-1]}: This must hold keys and values, not {written!r}.")
        return {name: UNFIT for name, option in config.options.items() if option.is_required}
    options = by_key(config.options)
    arguments: Record = {}
    for key, value in written.items():
        if key not in options:
            faults.append(f"{place[:-1]}: There is no key {key!r}. {suggest(str(key), options)}")
        elif value is not None and (inner := options[key].inner_config):
            arguments[options[key].name] = structure_options(inner, value, faults, f"{place}{key}.")
        elif value is not None:
            arguments[options[key].name] = _structure(value, options[key].kind.written, faults, place + key)
    for option in (each for each in options.values() if place and each.is_required and each.name not in arguments):
        faults.append(f"{place[:-1]}: `{option.key}` is missing. {option.help}")
        arguments[option.name] = UNFIT
    return arguments


def structure_switch(value: object, faults: list[str], place: str) -> bool:
    """One that does not fit is taken as on, so that the rest of the job is checked as it was meant."""
    return _structure(value, bool, faults, place) is not False


def _structure(value: object, kind: Any, faults: list[str], place: str) -> object:
    try:
        return _converter().structure(as_list(value) if get_origin(kind) is list else value, kind)
    except Exception as error:
        for line in transform_error(error, place, _worded):
            message, _, where = line.rpartition(" @ ")
            faults.append(f"{where}: {message}")
        return UNFIT


def _scalar(parse: Callable[[str], Any], what: str) -> Callable[[Any, Any], Any]:
    def hook(value: Any, _: Any) -> Any:
        try:
            if value is not None and not isinstance(value, dict | list):
                return parse(str(value))
        except (ValueError, KeyError):
            pass
        raise ConfigError(f"This must be {what}, not {'a mapping' if isinstance(value, dict) else repr(value)}.")

    return hook


def _number(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


@cache
def _converter() -> Converter:
    converter = Converter(forbid_extra_keys=True)
    hook, structure, text = converter.register_structure_hook, converter.structure, _scalar(str, "text")

    def with_template(value: Any, kind: Any) -> Any:
        """For the times, paths and filters whose templates `rules_id` goes by."""
        return value if isinstance(value, Filled) else text(value, kind)

    def named(value: Any, _: Any) -> Named:
        if isinstance(value, dict) and "data" not in value:
            return Named(structure(value, dict[str, Source]).items())
        several = structure(value if isinstance(value, list) else [value], list[_WrittenSource])
        return Named((each.name, each.source) for each in several)

    hook(str, text)
    hook(int, _scalar(int, "a whole number"))
    hook(float, _scalar(_number, "a number"))
    hook(bool, _scalar(lambda word: _BOOLEANS[word.lower()], "true or false"))
    hook(TimeLike | None, lambda value, kind: value and with_template(value, kind))
    hook(int | str | None, text)
    # A rule checks its own item group and segments.
    hook(tuple[str, str] | None, lambda value, _: value)
    converter.register_structure_hook_func(lambda kind: kind == list[str | tuple[str, str]], lambda value, _: value)
    hook(
        str | list[str] | None,
        lambda value, _: value and structure(value, list[str] if isinstance(value, list) else str),
    )
    hook(str | Metric, lambda value, _: structure(value, Metric if isinstance(value, dict) else str))
    converter.register_structure_hook_func(
        lambda kind: kind == list[str], lambda value, kind: [text(each, kind) for each in as_list(value)]
    )
    converter.register_structure_hook_factory(
        is_dataclass, lambda kind: _block(make_dict_structure_fn(kind, converter))
    )
    as_filled = override(struct_hook=with_template)
    hook(_WrittenSource, _block(make_dict_structure_fn(_WrittenSource, converter, data=as_filled, where=as_filled)))
    hook(Source, lambda value, _: structure(value, _WrittenSource).source)
    hook(Source | list[str], lambda value, _: structure(value, list[str] if isinstance(value, list) else Source))
    hook(Named, named)
    return converter


def _block(structure: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """A key without a value is as if left out, and plain text can stand for a block's first key."""

    def hook(value: Any, kind: Any) -> Any:
        block = {fields(kind)[0].name: value} if isinstance(value, str) else value
        if not isinstance(block, dict):
            raise ConfigError(f"This must hold keys and values, not {value!r}.")
        return structure({str(key): inner for key, inner in block.items() if inner is not None}, kind)

    return hook


def _worded(error: BaseException, _: Any) -> str:
    if isinstance(error, ForbiddenExtraKeysError):
        known = [field.name for field in fields(error.cl)]
        return " ".join(f"There is no key {key!r}. {suggest(key, known)}" for key in sorted(error.extra_fields))
    if isinstance(error, KeyError):
        return "This is missing."
    return str(error) if isinstance(error, ConfigError) else "This must hold keys and values."
