"""Asks the user what the columns cannot say, in one message, and says how much evidence a refusal needs."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sparkrec.config.columns import Name, each_name
from sparkrec.errors import InputError

# Up to this many lists can all miss, or all repeat an item, by chance.
HANDFUL = 19


def setting(role: str, name: Name, of_input: str | None = None) -> str:
    """A column's role as the user would type it, in Python and as a flag. With `of_input`, it is for that one alone."""
    names = [str(each) for each in each_name(name)]
    in_python = f"Columns({role}={names if names[1:] else next(iter(names), None)!r})"
    flag = f"{role}={'+'.join(names)}"
    if of_input is None:
        return f"{in_python} or --columns {shlex.quote(flag)}"
    return f"Source(..., columns={in_python}) or --columns {shlex.quote(f'{of_input}.{flag}')}"


@contextmanager
def collecting(points: list[str]) -> Iterator[None]:
    """Adds the block's complaint to the open points, so that the other inputs are still looked at."""
    try:
        yield
    except InputError as error:
        points.append(str(error))


def ask(points: Iterable[str]) -> None:
    found = list(dict.fromkeys(points))
    if len(found) == 1:
        raise InputError(found[0])
    if found:
        raise InputError("\n  - ".join([f"There are {len(found)} things to settle about the inputs:", *found]))


def is_widespread(odd: int, total: int) -> bool:
    """More than a stray case beyond one in twenty; or, of one or two, any."""
    return odd > 1 + total / 20 or 0 < total <= 2 * odd


def is_most(part: int, total: int) -> bool:
    return 2 * part > total


def is_nearly_all(part: int, total: int) -> bool:
    return 0 < 0.9 * total <= part
