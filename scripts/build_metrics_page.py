"""Writes the tables of docs/metrics.md from the registry."""

import re
from pathlib import Path

from sparkrec.metrics.kinds import Definition
from sparkrec.report.glossary import BUSINESS, GROUPS, business_terms, needs

PAGE = Path(__file__).resolve().parent.parent / "docs" / "metrics.md"


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def _meaning(metric: Definition) -> str:
    return metric.meaning + " See [Money](money.md)." * metric.reads_value


def with_tables(page: str) -> str:
    """The first table under each group's heading is replaced."""
    tables = {BUSINESS: _table(["Name", "Meaning", "Formula"], [[f"`{n}`", *t] for n, t in business_terms().items()])}
    for title, metrics in GROUPS.items():
        rows = [[f"`{m.name}`" + " ↓" * m.lower_is_better, _meaning(m), m.formula, needs(m)] for m in metrics]
        width = 4 if any(row[3] for row in rows) else 3
        tables[title] = _table(["Name", "Meaning", "Formula", "Needs"][:width], [row[:width] for row in rows])
    return re.sub(rf"(?ms)^(## ({'|'.join(tables)})\n.*?)^(?:\|[^\n]*\n)+", lambda m: m[1] + tables[m[2]], page)


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE.read_text("utf-8")), "utf-8")
