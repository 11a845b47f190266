"""One cut of a backtest, and what changes in the sources from cut to cut."""

import re
from dataclasses import dataclass, replace
from datetime import datetime

from sparkrec.config.dates import parse_duration, show_clock
from sparkrec.config.source import Source
from sparkrec.errors import ConfigError
from sparkrec.records import Record
from sparkrec.tasks.evaluate.config.sources import ROLES, Sources
from sparkrec.tasks.split.config import SplitPlan

_PLACEHOLDER = re.compile(r"\{\s*cut\b[^{}]*\}")
_RELATIVE = re.compile(r"\{\s*cut\s*(?:([-+])\s*(\d{1,5}\s*[wdh]))?\s*(?::([^{}]+))?\}")


@dataclass(frozen=True)
class Fold:
    """One cut. Its times are as a clock in the backtest's zone shows them."""

    cut: datetime
    split: SplitPlan

    @property
    def name(self) -> str:
        return show_clock(self.cut)

    def fill(self, source: Source) -> Source:
        """With `{cut}`, `{cut-1d}` or `{cut:%Y/%m/%d}` filled in, in its path and its row filter."""
        data = source.data if source.location is None else _PLACEHOLDER.sub(self._filled, source.location)
        return replace(source, data=data, where=source.where and _PLACEHOLDER.sub(self._filled, source.where))

    def fill_all(self, sources: Sources) -> Sources:
        given = {role: getattr(sources, role) for role in (*ROLES, "population")}
        filled: Record = {role: self.fill(source) for role, source in given.items() if isinstance(source, Source)}
        return replace(sources, recs=tuple((name, self.fill(source)) for name, source in sources.recs), **filled)

    def _filled(self, placeholder: re.Match[str]) -> str:
        found = _RELATIVE.fullmatch(placeholder[0])
        if not found:
            raise ConfigError(f"{placeholder[0]} is not like {{cut}}, {{cut-1d}} or {{cut:%Y/%m/%d}}.")
        sign, length, form = found.groups()
        moment = self.cut + int(f"{sign}1") * parse_duration(placeholder[0], length) if length else self.cut
        return moment.strftime(form) if form else show_clock(moment)


def names_the_cut(source: Source) -> bool:
    return _PLACEHOLDER.search(f"{source.location} {source.where}") is not None
