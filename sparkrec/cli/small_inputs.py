"""Tells a command whose inputs are so small that its time goes on starting Spark, and not on the rows."""

from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path

_MOST_BYTES = 4 * 2**20


def are_small(locations: Iterable[str | None]) -> bool:
    """Only files and folders on this machine can be known to be."""
    paths = [Path(location).expanduser() if location else None for location in locations]
    if not paths or not all(path and path.exists() for path in paths):
        return False
    sizes = (file.stat().st_size for path in filter(None, paths) for file in _files(path))
    return all(total <= _MOST_BYTES for total in accumulate(sizes))


def _files(path: Path) -> Iterator[Path]:
    return (each for each in path.rglob("*") if each.is_file()) if path.is_dir() else iter([path])
