"""Turns a job file's text values into the types of `JobSpec`, and words what does not fit."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, NamedTuple, get_type_hints

from cattrs import Converter, transform_error
from cattrs.errors import ForbiddenExtraKeysError
from cattrs.gen import make_dict_structure_fn, override

from sparkrec.api.job_file.keys import (
    BacktestSpec,
    ImpactSpec,
    JobSpec,
    MlflowSpec,
    OffPolicySpec,
    SourceSpec,
    SplitSpec,
)
from sparkrec.config.dates import TimeLike
from sparkrec.config.moving_dates import Filled
from sparkrec.config.rule import Rule
from sparkrec.config.values import as_list
from sparkrec.errors import ConfigError, suggest
from sparkrec.metrics.metric import Metric
from sparkrec.records import Record
from sparkrec.tasks.evaluate.config.baseline import Baseline
from sparkrec.tasks.evaluate.config.exclude import Exclude
from sparkrec.tasks.evaluate.config.settings import SETTINGS
from sparkrec.tasks.evaluate.sampling.plan import Sampling
from sparkrec.tasks.impact.config import Costs

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}


class Structured(NamedTuple):
    """`settings` is for `Settings.parse`. A key that is `unfit` keeps its default, so that the rest can be checked."""

    spec: JobSpec
    settings: Record
    unfit: set[str]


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


def _converter() -> Converter:
    converter = Converter(forbid_extra_keys=True)
    text = _scalar(str, "text")
    converter.register_structure_hook(str, text)
    converter.register_structure_hook(int, _scalar(int, "a whole number"))
    converter.register_structure_hook(float, _scalar(_number, "a number"))
    converter.register_structure_hook(bool, _scalar(lambda word: _BOOLEANS[word.lower()], "true or false"))

    def with_template(value: Any, kind: Any) -> Any:
        """For the times, paths and filters whose templates `rules_id` goes by."""
        return value if isinstance(value, Filled) else text(value, kind)

    converter.register_structure_hook(TimeLike | None, lambda value, kind: value and with_template(value, kind))
    converter.register_structure_hook_func(
        lambda kind: kind == list[str], lambda value, kind: [text(v, kind) for v in as_list(value)]
    )
    converter.register_structure_hook(int | str | None, text)
    converter.register_structure_hook(
        str | list[str] | None,
        lambda value, _: value and converter.structure(value, list[str] if isinstance(value, list) else str),
    )
    converter.register_structure_hook(
        str | Metric, lambda value, _: converter.structure(value, Metric if isinstance(value, dict) else str)
    )
    as_filled = override(struct_hook=with_template)
    source = make_dict_structure_fn(SourceSpec, converter, data=as_filled, where=as_filled)
    converter.register_structure_hook(SourceSpec, _block(source, "data"))
    for kind, short_for in (
        (Baseline, "kind"),
        (MlflowSpec, "experiment"),
        (Costs, None),
        (Rule, None),
        (Metric, None),
        (Exclude, None),
        (Sampling, "negatives"),
        (SplitSpec, None),
        (BacktestSpec, None),
        (ImpactSpec, None),
        (OffPolicySpec, None),
    ):
        converter.register_structure_hook(kind, _block(make_dict_structure_fn(kind, converter), short_for))
    converter.register_structure_hook(
        SourceSpec | list[str] | None,
        lambda value, _: converter.structure(value, list[str] if isinstance(value, list) else SourceSpec),
    )
    return converter


def _block(structure: Callable[[Any, Any], Any], short_for: str | None) -> Callable[[Any, Any], Any]:
    """A key without a value is as if left out, and plain text can stand for a block's main key."""

    def hook(value: Any, kind: Any) -> Any:
        block = {short_for: value} if short_for and isinstance(value, str) else value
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


def structure_job(document: Record, faults: list[str]) -> Structured:
    converter = _converter()
    types = get_type_hints(JobSpec) | {name: setting.written for name, setting in SETTINGS.items()}
    values, unfit = {}, set()
    for key, value in document.items():
        try:
            if key not in types:
                faults.append(f"There is no key {key!r}. {suggest(str(key), types)}")
            elif value is not None:
                values[key] = _structure_key(converter, key, value, types[key])
        except Exception as error:
            unfit.add(key)
            for line in transform_error(error, key, _worded):
                message, _, place = line.rpartition(" @ ")
                faults.append(f"{place}: {message}")
    settings = {name: values.pop(name) for name in SETTINGS if name in values}
    return Structured(JobSpec(**values), settings, unfit)


def _structure_key(converter: Converter, key: str, value: Any, kind: Any) -> Any:
    if key == "recs" and isinstance(value, dict) and "data" not in value:
        return [replace(spec, name=name) for name, spec in converter.structure(value, dict[str, SourceSpec]).items()]
    if key == "recs":
        return converter.structure(value if isinstance(value, list) else [value], kind)
    return converter.structure(as_list(value) if key in ("metrics", "baselines", "gate") else value, kind)
