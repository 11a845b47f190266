"""How much of an input must show a sign before it is refused. Anything less is only counted."""

# Up to this many lists can all miss, or all repeat an item, by chance.
HANDFUL = 19


def is_widespread(odd: int, total: int) -> bool:
    """More than a stray case beyond one in twenty; or, of one or two, any."""
    return odd > 1 + total / 20 or 0 < total <= 2 * odd


def is_most(part: int, total: int) -> bool:
    return 2 * part > total


def is_nearly_all(part: int, total: int) -> bool:
    return 0 < 0.9 * total <= part
