"""The reference that a model is held to: its mean over the last accepted runs that were scored by the same rules."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from sparkrec.config.columns import fold_name
from sparkrec.config.dates import path_without_dates
from sparkrec.config.rule import Rule
from sparkrec.config.source import Source
from sparkrec.findings.findings import Figure, Findings, Limited, more_cuts_help
from sparkrec.findings.rows import ITEM_GROUPS, SUMMARY, SummaryRow, is_of_group
from sparkrec.metrics.kinds import MeanMetric
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE, having
from sparkrec.run_history.same_rules import corrections_since, other_rules
from sparkrec.stats.contrasts import Contrast
from sparkrec.stats.folds import as_over_folds

# One lucky night would be too high a bar, and one that follows the last night lets a model sink step by step.
BAR_RUNS = 28


class Night(NamedTuple):
    """A run, with its rows of `summary` for one figure: everyone's as `overall`, and all of them as `rows`."""

    findings: Findings
    overall: SummaryRow
    rows: Sequence[SummaryRow]

    def rows_of(self, segment: str) -> list[SummaryRow]:
        return [row for row in self.rows if fold_name(row["segment"]) == fold_name(segment)]


def night_of(findings: Findings, figure: Figure) -> Night | None:
    rows = findings.rows(SUMMARY, **figure._asdict())
    return next((Night(findings, row, rows) for row in having(rows, segment=EVERYONE)), None)


@dataclass(frozen=True)
class Bar:
    """The bar that the `current` run is held to. `accepted` are the past runs that may count, latest first."""

    accepted: Sequence[Findings]
    current: Findings

    def nights(self, figure: Figure) -> list[Night]:
        """Returns the runs that the figure's bar is the mean of."""
        found = []
        for run in self._alike:
            model = _past_name(run, self.current, figure.model)
            night = night_of(run, figure._replace(model=model)) if model else None
            has_value = night and night.overall["value"] is not None and self._has_same_formula(run, figure.metric)
            if night and has_value and not self.why_corrected(run, figure):
                is_only_overall = self.why_corrected(run, figure, is_by_segment=True)
                found.append(night._replace(rows=[night.overall]) if is_only_overall else night)
            if len(found) == BAR_RUNS:
                break
        return found

    def why_none(self, figure: Figure) -> str:
        """Says what has changed since the last accepted run, for a figure that has no bar."""
        run = (self._alike or self.accepted)[0]
        name, label = run.called("the previous run"), at_k(figure.metric, figure.k)
        if not self._alike:
            return f"the scoring rules have changed since {name}: {other_rules(run, self.current)}"
        if _past_name(run, self.current, figure.model) is None:
            return f"{name} has no model called {figure.model}, only {', '.join(run.models)}"
        if figure.metric not in run.settings.metrics:
            return f"{name} has no metric called {figure.metric}, only {', '.join(run.settings.metrics)}"
        if not self._has_same_formula(run, figure.metric):
            return f"{name} has another formula for {figure.metric}"
        return self.why_corrected(run, figure) or f"{name} has no {label} of {figure.model}"

    def why_corrected(self, run: Findings, figure: Figure, *, is_by_segment: bool = False) -> str | None:
        """Says which corrections to sparkrec have changed the figure since that run, if any have."""
        models = _past_name(run, self.current, figure.model) or figure.model, figure.model
        metric = self.current.metric(figure.metric)
        if not (found := corrections_since(run, self.current, models, metric, is_by_segment=is_by_segment)):
            return None
        return (
            f"{run.called('the previous run')} was scored before a correction to sparkrec that changes "
            f"{at_k(figure.metric, figure.k)}: now {', and '.join(found)}"
        )

    @cached_property
    def _alike(self) -> list[Findings]:
        return [run for run in self.accepted if other_rules(run, self.current) is None]

    def _has_same_formula(self, run: Findings, name: str) -> bool:
        """True unless a metric of the user's own has changed its formula, or `value` is read from another column."""
        if self.current.metric(name).reads_value:
            was, now = ({row["rules_id"] for row in each.rows(SUMMARY, metric=name)} for each in (run, self.current))
            return was == now
        metrics = run.metric(name), self.current.metric(name)
        old, new = ((m.per_hit, m.per_user) if isinstance(m, MeanMetric) and m.is_own else None for m in metrics)
        return old == new


def against_bar(past: Sequence[SummaryRow], now: SummaryRow, floor: float) -> Contrast:
    """Compares a value with the bar, which is the mean of the past values weighted by their users.

    Each run is taken to have other users, so the variances add up. Where some users recur, that gives a wider
    interval than pairing them would. `floor` is the metric's lowest value.
    """
    runs = [(row["users"] or 1, row["value"], row["standard_error"]) for row in past if row["value"] is not None]
    if not runs or now["value"] is None:
        return Contrast()
    total = sum(users for users, _, _ in runs)
    bar, error = sum(users * value for users, value, _ in runs) / total, now["standard_error"]
    known = [(users, each) for users, _, each in runs if each is not None]
    if error is None or not known:
        return Contrast(now["value"] - bar, bar)
    # The users of a run without a standard error are taken to vary as the others do.
    of_bar = sum((users * each) ** 2 for users, each in known) / sum(users for users, _ in known) / total
    degrees = min(total, now["users"]) - 1
    return Contrast(now["value"] - bar, bar, of_bar + error**2, of_bar, -of_bar, degrees, floor=floor)


def with_fold_limit(contrast: Contrast, nights: Sequence[Night], tonight: Night) -> Contrast:
    """Marks everyone's contrast if a backtest's folds give it its width, going by the side that varies more."""
    side = nights if 2 * contrast.control_variance > contrast.difference_variance else [tonight]
    return as_over_folds(contrast) if 2 * sum(map(_needs_more_cuts, side)) >= len(side) else contrast


def as_read_by(rule: Rule, run: Findings) -> Findings:
    """Returns the run with the rows of the rule's item group, if it has one, in place of its `summary`."""
    if rule.item_group is None:
        return run
    as_summary = {"segment": EVERYONE, "segment_value": EVERYONE, "requests": None, "rules_id": run.settings.rules_id}
    rows = [
        {**row, **as_summary, "users_served": row["users"]}
        for row in run.rows(ITEM_GROUPS, metric=rule.metric)
        if is_of_group(row, rule.item_group)
    ]
    return replace(run, tables={SUMMARY.name: rows}, config=run.config | {"metrics": [rule.metric], "own_metrics": []})


def _past_name(past: Findings, current: Findings, model: str) -> str | None:
    """Finds the model's name in a past run. One with a date in it, or named after its file, changes each night."""
    if model in past.models:
        return model
    if model == _called_after_its_source(current):
        return _called_after_its_source(past)
    gone = [name for name in past.models if name not in current.models]
    alike = [name for name in gone if path_without_dates(name) == path_without_dates(model)]
    return alike[0] if len(alike) == 1 else None


def _called_after_its_source(run: Findings) -> str | None:
    """Returns the run's model that was given no name, if there is just one."""
    names = [Source(source["data"]).short_name for source in having(run.inputs, role="recommendations")]
    return names[0] if len(names) == 1 and names[0] in run.models else None


def _needs_more_cuts(night: Night) -> bool:
    row = night.overall
    return Limited(model=row["model"], metric=row["metric"], k=row["k"], of="value") in more_cuts_help(night.findings)
