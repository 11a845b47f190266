"""Words the questions that the columns leave open, and sets how much evidence a refusal needs."""

import shlex

from sparkrec.config.columns import Name, each_name

# Up to this many lists can all miss, or all repeat an item, by chance.
HANDFUL = 19


def setting(role: str, name: Name, of_input: str | None = None) -> str:
    """Spells a column's role as the user would type it, in Python and as a flag, for all inputs or `of_input`."""
    names = [str(each) for each in each_name(name)]
    in_python = f"Columns({role}={names if names[1:] else next(iter(names), None)!r})"
    flag = f"{role}={'+'.join(names)}"
    if of_input is None:
        return f"{in_python} or --columns {shlex.quote(flag)}"
    return f"Source(..., columns={in_python}) or --columns {shlex.quote(f'{of_input}.{flag}')}"


def is_widespread(odd: int, total: int) -> bool:
    """Whether over 5% of the cases are odd, not counting one, or at least half of them are."""
    return odd > 1 + total / 20 or 0 < total <= 2 * odd


def is_most(part: int, total: int) -> bool:
    return 2 * part > total


def is_nearly_all(part: int, total: int) -> bool:
    return 0 < 0.9 * total <= part
