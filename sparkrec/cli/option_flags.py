"""Makes flags of a config's options, and reads them back as a job file would have them, so one parser checks both."""

from argparse import ArgumentParser, Namespace, _ActionsContainer
from collections.abc import Iterable, Iterator
from typing import Any

from sparkrec.config.options import Config, Flag, Option, by_key
from sparkrec.config.source import Source
from sparkrec.records import Record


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
    """`default` is only shown: a flag that is left out leaves its option alone."""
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
    """The options whose flags were given, by their keys in a job file."""
    return _given(args, by_key(config.options).values())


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
    """Where a verb needs just one source, that comes without a flag."""
    needed = [option for option in config.options.values() if option.is_required and option.kind.written is Source]
    return needed[0] if len(needed) == 1 else None


def _own_options(inner: type[Config]) -> Iterator[Option[Any, Any]]:
    """Its shared ones have their flags from the config around it."""
    return (option for option in by_key(inner.options).values() if not option.is_shared)
