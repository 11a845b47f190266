"""An option is declared once, in its task's config. Its Python parameter, job key, flag and stored value follow."""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, ForwardRef, Generic, TypeVar, get_args, overload

from typing_extensions import Self, dataclass_transform

from sparkrec.config.source import Source
from sparkrec.errors import ConfigError, raise_faults, suggest
from sparkrec.records import Record

Given = TypeVar("Given")
Value = TypeVar("Value")

_REQUIRED: Any = inspect.Parameter.empty
# Stands for a job file's value that has already been reported as unreadable.
UNFIT: Any = object()
_OF_A_SOURCE = 'A filter belongs to one input, as in Source(path, where="...").'


def _as_it_is(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class Flag:
    """A flag that is not simply its option's name. `read` turns its text into what a job file would have.

    Attributes:
        metavar: What follows the flag in the help; None for a switch.
        key: The key that the flag fills in, where its option is a block of several.
        is_repeated: Whether the flag can come several times, so that `read` gets a list.
        alone: The text that the flag stands for when nothing follows it.
    """

    name: str
    metavar: str | None
    help: str
    key: str | None = None
    read: Callable[[Any], Any] = _as_it_is
    is_repeated: bool = False
    alone: str | None = None

    @property
    def takes_sources(self) -> bool:
        return "SOURCE" in (self.metavar or "")


@dataclass(frozen=True)
class Kind:
    """What the options of one type have in common.

    Attributes:
        parse: Checks a Python value, given the option's name, and returns the form that the steps read.
        written: The type in a job file; None for an option that only Python has.
        metavar: As for a `Flag`, like `read` and `is_repeated`.
        store: Gives the value as a run stores it; None for an option that is not stored.
        sources: Gives the sources in the value, each under the role with which a run stores it.
    """

    parse: Callable[[str, Any], Any]
    written: Any
    metavar: str | None = None
    read: Callable[[Any], Any] = _as_it_is
    is_repeated: bool = False
    store: Callable[[Any], Any] | None = _as_it_is
    sources: Callable[[str, Any], Iterable[tuple[str, Source]]] | None = None


class Option(Generic[Given, Value]):
    """Takes a `Given` from the user, and reads as the checked `Value`. Without a `default`, it is required.

    Args:
        kw_only: False for an argument that can be given by position.
        key: Its key in a job file, where that is not its name.
        flags: Its flags, where they do not follow from its name and its kind.
        is_shared: Whether it stands at the top of a job file, and not in its task's block.
        may_be_own: Whether a shared option can stand in its task's block too, for that task alone.
    """

    name: str
    annotation: Any

    def __init__(
        self,
        kind: Kind,
        help: str,
        *,
        default: Any = _REQUIRED,
        kw_only: bool = True,
        key: str | None = None,
        flags: Iterable[Flag] | None = None,
        is_shared: bool = False,
        may_be_own: bool = False,
    ) -> None:
        self.kind, self.help, self.default, self.kw_only, self.is_shared = kind, help, default, kw_only, is_shared
        self.may_be_own, self._key, self._flags = may_be_own, key, flags

    def __set_name__(self, owner: type, name: str) -> None:
        given = get_args(inspect.get_annotations(owner)[name])[0]
        self.name, self.annotation = name, given.__forward_arg__ if isinstance(given, ForwardRef) else given

    @overload
    def __get__(self, config: None, owner: type) -> Self: ...
    @overload
    def __get__(self, config: "Config", owner: type) -> Value: ...
    def __get__(self, config: "Config | None", owner: type) -> Any:
        return self if config is None else config._values[self.name]

    def __set__(self, config: "Config", value: Given) -> None:
        raise AttributeError(f"{self.name} cannot be changed. `replaced` makes a copy with another value.")

    @property
    def key(self) -> str:
        return self._key or self.name

    @property
    def is_required(self) -> bool:
        return self.default is _REQUIRED

    @property
    def inner_config(self) -> "type[Config] | None":
        """For an option that holds another config."""
        written = self.kind.written
        return written if type(written) is type and issubclass(written, Config) else None

    @property
    def flags(self) -> list[Flag]:
        kind, name = self.kind, f"--{self.key.replace('_', '-')}"
        usual = [Flag(name, kind.metavar, self.help, None, kind.read, kind.is_repeated)] if kind.written else []
        return usual if self._flags is None else list(self._flags)

    @property
    def parameter(self) -> inspect.Parameter:
        how = inspect.Parameter.KEYWORD_ONLY if self.kw_only else inspect.Parameter.POSITIONAL_OR_KEYWORD
        return inspect.Parameter(self.name, how, default=self.default, annotation=self.annotation)


@dataclass_transform(kw_only_default=True, field_specifiers=(Option,))
class Config:
    """Checked options. Making one reports all of its faults at once.

    In a class that is declared with `shared=True`, every option `is_shared`. One that is declared with `takes` offers
    only those of its bases' options. The others keep their defaults.
    """

    options: ClassVar[dict[str, Option[Any, Any]]] = {}
    _left_at_default: ClassVar[Sequence[Option[Any, Any]]] = ()

    def __init_subclass__(cls, shared: bool = False, takes: Collection[str] | None = None) -> None:
        for option in (each for each in vars(cls).values() if isinstance(each, Option)):
            option.is_shared |= shared
        names = dict.fromkeys(n for base in cls.__mro__ for n, each in vars(base).items() if isinstance(each, Option))
        options = sorted((getattr(cls, name) for name in names), key=lambda option: option.kw_only)
        cls.options = {each.name: each for each in options if takes is None or each.name in (*takes, *vars(cls))}
        cls._left_at_default = [option for option in options if option.name not in cls.options]

    def __init__(self, *by_position: Any, **by_name: Any) -> None:
        positional = [name for name, option in self.options.items() if not option.kw_only]
        if len(by_position) > len(positional) or set(positional[: len(by_position)]) & by_name.keys():
            raise ConfigError(f"Only {' and '.join(positional) or 'nothing'} can be given by position, and once.")
        given = self.with_context(dict(zip(positional, by_position, strict=False)) | by_name)
        unknown = (name for name in given if name not in self.options)
        faults = [
            f"There is no setting {name!r}. {_OF_A_SOURCE if name == 'where' else suggest(name, self.options)}"
            for name in unknown
        ]
        self._values: Record = {each.name: each.kind.parse(each.name, each.default) for each in self._left_at_default}
        self._unfit: set[str] = set()
        for name, option in self.options.items():
            faults += self._take(option, given.get(name))
        if all(name in self._values for name in self.options):
            faults += self.settle()
        raise_faults(faults)

    def _take(self, option: Option[Any, Any], value: object) -> list[str]:
        """An option that does not fit keeps its default, so that the others can still be checked."""
        faults = []
        try:
            if value is None and option.is_required:
                raise ConfigError(f"`{option.name}` is missing. {option.help}")
            if value is not UNFIT:
                self._values[option.name] = option.kind.parse(option.name, option.default if value is None else value)
                return []
        except ConfigError as error:
            faults = error.faults
        self._unfit.add(option.name)
        if not option.is_required:
            self._values[option.name] = option.kind.parse(option.name, option.default)
        return faults

    def with_context(self, given: Record) -> Record:
        """The user's values, after what one of them says about how to read another."""
        return given

    def settle(self) -> Iterator[str]:
        """Holds the options against each other, and yields each fault."""
        yield from ()

    def fits(self, *names: str) -> bool:
        """True if these options could be read. One that could not must not be held against the others."""
        return self._unfit.isdisjoint(names)

    def has(self, name: str) -> bool:
        """True if an option was given, readable or not."""
        return self._values.get(name) is not None or not self.fits(name)

    def replaced(self, **values: Any) -> Self:
        """A copy with other values, which are taken as already checked."""
        other = copy(self)
        other._values = self._values | values
        return other

    def describe(self) -> Record:
        """The options as a run stores them."""
        return self.stored(self.options)

    def stored(self, names: Collection[str]) -> Record:
        stores = {name: self.options[name].kind.store for name in names if name in self.options}
        return {name: store(self._values[name]) for name, store in stores.items() if store}

    def given_sources(self) -> list[tuple[str, Source]]:
        """Each source, under the role with which a run stores it."""
        finders = ((name, option.kind.sources) for name, option in self.options.items())
        return [found for name, sources in finders if sources for found in sources(name, self._values[name])]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.describe()})"


def by_key(options: Mapping[str, Option[Any, Any]]) -> dict[str, Option[Any, Any]]:
    """The options that a job file can have, by their keys there."""
    return {option.key: option for option in options.values() if option.kind.written}
