"""Writes results to the standard output, as tables or as JSON."""

import io
import json
import math
import shutil
import sys
from collections.abc import Iterable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import LARGE, RESULTS
from sparkrec.report.render import as_text
from sparkrec.report.section import WIDTH, Section, say

_NARROWEST = 80
_MOST_BYTES = 4 * 2**20


def print_sections(sections: Iterable[Section]) -> None:
    width = max(shutil.get_terminal_size().columns, _NARROWEST) if sys.stdout.isatty() else WIDTH
    print_text(as_text(sections, width))


def print_json(value: object) -> None:
    print_text(json.dumps(value, default=str, indent=2, allow_nan=False))


def print_text(text: str) -> None:
    # Results are UTF-8, like the reports, whatever locale a scheduler sets. A notebook's stream takes text as it is.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    say(text, sys.stdout)


def as_json(findings: Findings) -> dict[str, Any]:
    stamps = vars(findings.run) if findings.run else {}
    tables = {
        name: [
            {column: _finite({**row, **stamps}.get(column)) for column in table.columns} for row in findings.rows(table)
        ]
        for name, table in RESULTS.items()
        if name not in LARGE
    }
    return (
        stamps
        | {"verdict": findings.verdict}
        | tables
        | {"diagnostics": findings.diagnostics, "details": findings.details, "reading": findings.reading}
    )


def _finite(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def are_small(locations: Iterable[str | None]) -> bool:
    """Whether the inputs take a few megabytes at most, which is known only of files and folders on this machine."""
    places = list(locations)
    sizes = (file.stat().st_size for place in filter(None, places) for file in _files(Path(place).expanduser()))
    try:
        return bool(places) and all(places) and all(total <= _MOST_BYTES for total in accumulate(sizes))
    except (OSError, RuntimeError, ValueError):
        return False


def _files(path: Path) -> Iterator[Path]:
    return (each for each in path.rglob("*") if each.is_file()) if path.is_dir() else iter([path])
