"""Makes flags of a config's options, and reads them back as a job file would have them."""

from argparse import ArgumentParser, Namespace, _ActionsContainer
from collections.abc import Iterable, Iterator
from typing import Any

from sparkrec.api.job_file import JobKeys
from sparkrec.config.options import Config, Flag, Option, by_key
from sparkrec.config.source import Source
from sparkrec.config.values import pairs, split_assignment
from sparkrec.errors import ConfigError, suggest
from sparkrec.records import Record

# As a report's file, it stands for the standard output.
STDOUT = "-"

# The sources, as a job file has them, under each name that a flag can call them by.
Inputs = dict[str, list[Record]]


def add_options(verb: ArgumentParser, config: type[Config]) -> None:
    inputs, settings = verb.add_argument_group("inputs"), verb.add_argument_group("settings")
    for option in by_key(config.options).values():
        if inner := option.inner_config:
            group = verb.add_argument_group(f"to {option.key} first")
            for each in _own_options(inner):
                add_flag(group, each.flags[0], each.default)
        elif option is _by_position(config):
            verb.add_argument(_destination(option.flags[0]), metavar="SOURCE", help=as_help(option.help))
        else:
            for flag in option.flags:
                add_flag(inputs if flag.takes_sources else settings, flag, option.default, option.is_required)


def add_flag(group: _ActionsContainer, flag: Flag, default: object, is_required: bool = False) -> None:
    """Adds one flag. `default` is only shown, since a flag that is left out leaves its option alone."""
    is_worth_showing = isinstance(default, str | int | float) and not isinstance(default, bool)
    text = as_help(flag.help) + f" (default: {default})" * is_worth_showing
    how: Record = {"metavar": flag.metavar} if flag.metavar else {"action": "store_true", "default": None}
    if flag.is_repeated:
        how |= {"action": "extend", "nargs": "+"} if flag.takes_sources else {"action": "append"}
    if flag.alone:
        how |= {"nargs": "?", "const": flag.alone}
    one_letter = [flag.name[1:]] if len(flag.name) == len("--k") else []
    group.add_argument(flag.name, *one_letter, help=text, required=is_required, **how)


def as_help(sentence: str) -> str:
    return (sentence[0].lower() + sentence[1:].removesuffix(".")).replace("%", "%%")


def given_options(args: Namespace, config: type[Config]) -> Record:
    """Returns the options whose flags were given, by their keys in a job file."""
    return _given(args, by_key(config.options).values())


def many(group: _ActionsContainer, flag: str, metavar: str, text: str) -> None:
    group.add_argument(flag, action="append", default=[], metavar=metavar, help=text)


def switch(group: _ActionsContainer, flag: str, text: str) -> None:
    group.add_argument(flag, action="store_true", default=None, help=text)


def add_session(verb: ArgumentParser) -> None:
    group = verb.add_argument_group("Spark and messages")
    many(group, "--conf", "KEY=VALUE", "a Spark setting, such as spark.driver.memory=8g")
    switch(group, "--quiet", "show no progress")
    switch(group, "--debug", "show the stack trace of a failure")


def add_reports(group: _ActionsContainer) -> None:
    group.add_argument("--report", metavar="FILE", help="write the HTML report")
    group.add_argument(
        "--markdown",
        nargs="?",
        const=STDOUT,
        metavar="FILE",
        help="write a Markdown summary to FILE, or print it if FILE is left out",
    )


def add_outputs(verb: ArgumentParser, *, has_per_user_rows: bool = True) -> None:
    group = verb.add_argument_group("results")
    switch(group, "--json", "print one JSON object")
    switch(group, "--full", "print every table; by default a long result shows only the tables needed for a decision")
    add_reports(group)
    for option in JobKeys.options.values():
        for flag in option.flags if has_per_user_rows or option is not JobKeys.per_user_k else []:
            add_flag(group, flag, option.default)


def add_location(verb: ArgumentParser) -> None:
    verb.add_argument("location", metavar="LOCATION", help="where the runs are stored: a path or a catalog schema")
    verb.add_argument("--name", help="only this job's runs")


def add_input_flags(verb: ArgumentParser) -> None:
    verb.epilog = "A SOURCE is a catalog table, or a path to Delta, Parquet, ORC, CSV, JSON or TREC files."
    group = verb.add_argument_group(
        "reading", "INPUT is a model's or a policy's name, or an input's key in a job file, such as truth or events."
    )
    many(group, "--columns", "[INPUT.]ROLE=NAME,...", "such as user=customer,item=sku,request=visit+page")
    many(group, "--where", "[INPUT:]SQL", "keep only these rows")
    many(
        group,
        "--option",
        "[INPUT.]KEY=VALUE",
        "how to read an input. The keys are names, encoding, sep, decimal, day_first, format, version, and the "
        "options of Spark's reader",
    )


def describe_inputs(args: Namespace, options: Record) -> Record:
    """Adds its own columns, filter and options to each source among the `options`, and returns the columns of all."""
    inputs = _inputs(options)
    everything = list({id(spec): spec for specs in inputs.values() for spec in specs}.values())
    shared: Record = {}
    for key, text in (pair for given in args.columns for pair in pairs(given).items()):
        owner, dot, role = key.rpartition(".")
        name = text.split("+") if role == "request" and "+" in text else text
        if dot and owner not in inputs:
            raise ConfigError(f"--columns {key}: there is no input {owner!r}. {suggest(owner, inputs)}")
        for spec in inputs[owner] if dot else []:
            spec.setdefault("columns", {})[role] = name
        shared |= {} if dot else {role: name}
    for text in args.where:
        specs, condition = _addressed(text, ":", inputs)
        for spec in specs or everything:
            spec["where"] = f"({spec['where']}) AND ({condition})" if "where" in spec else condition.strip()
    for text in args.option:
        specs, assignment = _addressed(text, ".", inputs)
        key, value = split_assignment(assignment)
        # Hadoop's settings start with fs. Any other prefix is a mistyped input, which Spark would ignore.
        if not specs and "." in key and not key.startswith("fs."):
            raise ConfigError(f"--option {key}: there is no such input. {suggest(key.partition('.')[0], inputs)}")
        for spec in specs or everything:
            (spec if key in ("format", "version") else spec.setdefault("options", {}))[key] = value
    return shared


def _given(args: Namespace, options: Iterable[Option[Any, Any]]) -> Record:
    values = {option.key: _value(args, option) for option in options}
    return {key: value for key, value in values.items() if value is not None}


def _value(args: Namespace, option: Option[Any, Any]) -> object:
    if inner := option.inner_config:
        return _given(args, _own_options(inner)) or None
    texts = ((flag, getattr(args, _destination(flag), None)) for flag in option.flags)
    given = [(flag.key, flag.read(text)) for flag, text in texts if text is not None]
    if not given:
        return None
    if given[0][0]:
        return dict(given)
    # Several flags of one option each add to its list.
    return given[0][1] if len(given) == 1 else [each for _, values in given for each in values]


def _destination(flag: Flag) -> str:
    return flag.name.removeprefix("--").replace("-", "_")


def _by_position(config: type[Config]) -> Option[Any, Any] | None:
    """Returns the source that comes without a flag, where a verb needs just one."""
    needed = [option for option in config.options.values() if option.is_required and option.kind.written is Source]
    return needed[0] if len(needed) == 1 else None


def _own_options(inner: type[Config]) -> Iterator[Option[Any, Any]]:
    """Yields an inner config's own options. Its shared ones have their flags from the config around it."""
    return (option for option in by_key(inner.options).values() if not option.is_shared)


def _addressed(text: str, mark: str, inputs: Inputs) -> tuple[list[Record], str]:
    for owner in sorted(inputs, key=len, reverse=True):
        if text.startswith(owner + mark):
            return inputs[owner], text[len(owner) + 1 :]
    return [], text


def _inputs(options: Record) -> Inputs:
    by_name: Inputs = {}
    by_key: Inputs = {}
    for key, value in options.items():
        if isinstance(value, list) and value and all(map(_is_source, value)):
            by_key[key] = value
            by_name |= {spec.get("name") or Source(spec["data"]).short_name: [spec] for spec in value}
        elif _is_source(value):
            by_key[key] = [value]
        elif isinstance(value, dict):
            by_key |= _inputs(value)
    return by_name | by_key


def _is_source(value: object) -> bool:
    return isinstance(value, dict) and "data" in value
