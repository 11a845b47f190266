"""Tells a command whose inputs are so small that its time goes on starting Spark, and not on the rows."""

from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path

_MOST_BYTES = 4 * 2**20


def are_small(locations: Iterable[str | None]) -> bool:
    """Only files and folders on this machine can be known to be."""
    places = list(locations)
    sizes = (file.stat().st_size for place in filter(None, places) for file in _files(Path(place).expanduser()))
    try:
        return bool(places) and all(places) and all(total <= _MOST_BYTES for total in accumulate(sizes))
    except (OSError, RuntimeError, ValueError):
        return False


def _files(path: Path) -> Iterator[Path]:
    return (each for each in path.rglob("*") if each.is_file()) if path.is_dir() else iter([path])
