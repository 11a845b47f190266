"""Judges a rule on its evidence. It passes or fails only where its whole interval does."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sparkrec.config.rule import MIN_USERS, PREVIOUS, Rule
from sparkrec.findings import verdict as codes
from sparkrec.findings.decisions import GateRow
from sparkrec.findings.verdict import FAIL, INCONCLUSIVE, PASS, SKIPPED
from sparkrec.metrics.kinds import Definition
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE
from sparkrec.stats.contrasts import Contrast
from sparkrec.stats.distribution import ALPHA
from sparkrec.stats.estimates import Estimate
from sparkrec.stats.folds import needs_more_folds
from sparkrec.stats.loggers import Unsupported
from sparkrec.stats.power import smallest_max_drop, users_to_settle
from sparkrec.stats.reasons import (
    against_bound,
    against_control,
    counted,
    is_total_loss,
    may_have_lost_all,
    not_ruled_out,
)

_EXACT_DECIMALS = 10


class _Decision(NamedTuple):
    """A verdict, its reason as a code and in words, and about how many users would settle it."""

    verdict: str
    code: str
    reason: str
    needed: int | None = None


@dataclass(frozen=True)
class Evidence:
    """What is known in one segment value: the model's value, or for a `max_drop` its contrast with the control's.

    `too_partial` says why the figure cannot earn a pass, and `doubt` why it can earn no verdict at all.
    `control_users` is how many users the control has a value for here: a model that lacks them is not let off.
    `is_wide_by_folds` says that a backtest's folds give the interval its width, where `found` cannot tell.
    """

    segment: str
    segment_value: str
    users: int
    found: Estimate | Contrast
    too_partial: str | None = None
    doubt: str | None = None
    control_users: int = 0
    is_wide_by_folds: bool = False


@dataclass(frozen=True)
class Judge:
    """One rule for one model. `against` names what a `max_drop` is measured from, such as the control.

    A value that `is_exact` is judged as it is, without an interval. `unit` is what the evidence's `users` count.
    """

    rule: Rule
    metric: Definition
    model: str
    against: str | None = None
    is_exact: bool = False
    unsupported: Unsupported = Unsupported()  # noqa: RUF009 - a tuple
    unit: str = "user"

    def rows(self, evidence: Sequence[Evidence]) -> list[GateRow]:
        """The rows of `gates`. To pass, every segment value must; to fail, one must miss by more than the worst
        of so many would by chance (Bonferroni's correction)."""
        judged = sum(each.segment != EVERYONE and each.users >= self.rule.min_users for each in evidence)
        return [self._row(each, 1 if each.segment == EVERYONE else max(judged, 1)) for each in evidence]

    def unjudged(self, verdict: str, code: str, reason: str, segment: str = EVERYONE) -> GateRow:
        """The row of a rule that has no earlier value to be judged against."""
        row = self._row(Evidence(segment, EVERYONE, 0, Estimate()), 1)
        return row | {"verdict": verdict, "reason_code": code, "reason": reason}

    @property
    def _is_floor(self) -> bool:
        return self.rule.at_least is not None or (self.rule.max_drop is not None and not self.metric.lower_is_better)

    @property
    def _bound(self) -> float:
        return next((float(limit) for limit in (self.rule.at_least, self.rule.at_most) if limit is not None), 0.0)

    @property
    def _share(self) -> float:
        """How much of the control's value is added to the difference, to give the margin."""
        return (self.rule.max_drop or 0) * (1 if self._is_floor else -1)

    @property
    def _text(self) -> str:
        """It has all that can change a verdict, so that two rules are never taken for one."""
        rule = self.rule
        against = "its mean in earlier runs" if rule.against == PREVIOUS else self.against
        target = f"{self._bound:.12g}" if rule.max_drop is None else f"{1 - self._share:.12g} x {against}"
        options = [f"min_users {rule.min_users}"] * (rule.min_users != MIN_USERS)
        options += ["pass if unsure"] * (rule.if_unsure == PASS)
        figure = at_k(rule.metric, self._k) if self.metric.has_cutoff else rule.metric
        text = f"{self.model}: {figure}{rule.of_items} {'>=' if self._is_floor else '<='} {target}"
        return f"{text} ({', '.join(options)})" if options else text

    @property
    def _k(self) -> int | None:
        return self.rule.k if isinstance(self.rule.k, int) else None

    def _row(self, evidence: Evidence, among: int) -> GateRow:
        found = evidence.found
        estimate = found.margin(self._share) if isinstance(found, Contrast) else found
        low, high = self._interval(estimate, ALPHA)
        verdict, code, reason, needed = self._decide(evidence, estimate, among)
        if verdict == FAIL and self.metric.symptom and self._is_floor != self.metric.lower_is_better:
            reason = f"{self.metric.symptom}: {reason}"
        grouped_by, item_group = self.rule.item_group or (None, None)
        contrast = found if isinstance(found, Contrast) and not evidence.doubt else Contrast()
        lift = contrast.lift()
        return GateRow(
            rule=self._text,
            segment=evidence.segment,
            segment_value=evidence.segment_value,
            verdict=verdict,
            reason=reason,
            model=self.model,
            metric=self.rule.metric,
            k=self._k,
            value=estimate.value,
            ci_low=low,
            ci_high=high,
            bound=self._bound,
            users=evidence.users,
            users_needed=needed,
            if_unsure=self.rule.if_unsure,
            model_value=found.value,
            control_value=contrast.control,
            lift=lift.value,
            lift_ci_low=lift.low,
            lift_ci_high=lift.high,
            smallest_max_drop=smallest_max_drop(contrast),
            reason_code=code,
            grouped_by=grouped_by,
            item_group=item_group,
        )

    def _interval(self, estimate: Estimate, alpha: float) -> tuple[float | None, float | None]:
        if self.is_exact and estimate.value is not None:
            # Adding up many scores of 0.9 must not miss a limit of 0.9.
            return (round(estimate.value, _EXACT_DECIMALS),) * 2
        if not self.metric.has_segments:
            return estimate.value, estimate.value
        return estimate.interval(*(self.metric.bounds if self.rule.max_drop is None else ()), alpha=alpha)

    def _clears(self, value: float) -> bool:
        return value >= self._bound if self._is_floor else value <= self._bound

    def _decide(self, evidence: Evidence, estimate: Estimate, among: int) -> _Decision:
        rule, is_few = self.rule, evidence.users < self.rule.min_users
        few = f"only {counted(evidence.users, self.unit)}; the rule needs {rule.min_users:,} (min_users)"
        is_absent = evidence.segment_value == EVERYONE and not evidence.users
        is_let_off = not evidence.too_partial or evidence.control_users < rule.min_users
        if is_few and evidence.segment != EVERYONE and is_let_off and not is_absent:
            return _Decision(SKIPPED, codes.TOO_FEW_USERS, few)
        # A model must not pass for lack of a figure, whatever the rule says of doubt.
        if estimate.value is None:
            both = "" if rule.max_drop is None else f" that can be compared with {self.against}'s"
            return _Decision(INCONCLUSIVE, codes.NO_VALUE, f"{self.model} has no value{both}")
        if evidence.doubt:
            return _Decision(INCONCLUSIVE, codes.UNRELIABLE, evidence.doubt)
        verdict, code, reason, needed = self._weigh(evidence, estimate, estimate.value, among)
        if is_few:
            verdict, code, reason, needed = INCONCLUSIVE, codes.TOO_FEW_USERS, few, max(needed or 0, rule.min_users)
        if evidence.too_partial and verdict != FAIL:
            return _Decision(INCONCLUSIVE, codes.TOO_PARTIAL, f"{reason}; {evidence.too_partial}")
        if why := self._why_unsupported(verdict, estimate.value):
            return _Decision(INCONCLUSIVE, codes.BIASED_LOG, f"{reason}; but {why}")
        # Without an interval nothing is ever proven, so a value that misses the bound is not waved through.
        may_be_fine = self._clears(estimate.value) or self._interval(estimate, ALPHA)[0] is not None
        # Nor is a night that has lost nearly all of its truth, which would then count towards the bar.
        is_judged = not (is_few and rule.against == PREVIOUS)
        if verdict == INCONCLUSIVE and rule.if_unsure == PASS and may_be_fine and is_judged:
            # A running test is looked at again, and its first intervals hold nearly everything.
            if estimate.running or self._clears(estimate.value) or not self._may_have_lost_all(evidence.found):
                return _Decision(PASS, codes.PASSED_UNSURE, f"{reason}; {self._doubt_left(evidence.found)}", needed)
            reason += (
                "; the figure misses the limit and even a total loss is not ruled out, so if_unsure cannot let it pass"
            )
        if needed:
            reason += f"; about {counted(needed, self.unit)} would settle it"
        if verdict == INCONCLUSIVE and not is_few and isinstance(evidence.found, Contrast):
            reason += _what_can_be_settled(evidence.found)
        return _Decision(verdict, code, reason, needed)

    def _why_unsupported(self, verdict: str, value: float) -> str | None:
        """For the verdict, or where that is open, for the one that `if_unsure` or more users would bring."""
        may_pass = verdict != FAIL and (self._clears(value) or self.rule.if_unsure == PASS)
        return self.unsupported.passing if may_pass else self.unsupported.failing

    def _may_have_lost_all(self, found: Estimate | Contrast) -> bool:
        if isinstance(found, Contrast):
            return may_have_lost_all(found, self.metric)
        low, high = self._interval(found, ALPHA)
        if low is None or high is None:
            return False
        return is_total_loss(low, high, self._bound, self.metric, is_floor=self._is_floor)

    def _doubt_left(self, found: Estimate | Contrast) -> str:
        drop = not_ruled_out(found, self.metric) if isinstance(found, Contrast) else None
        left = f", but a drop of up to {drop} is not ruled out" if drop else ""
        return f"no loss is proven, and the rule passes if unsure{left}"

    def _weigh(self, evidence: Evidence, estimate: Estimate, value: float, among: int) -> _Decision:
        low, high = self._interval(estimate, ALPHA)
        if isinstance(evidence.found, Contrast):
            reason = against_control(evidence.found, self.metric, str(self.against), self.rule.max_drop or 0)
        else:
            reason = against_bound(value, low, high, self._bound, is_floor=self._is_floor)
        if low is None or high is None:
            why = (
                f"there is no interval for a single {self.unit}"
                if evidence.users < 2
                else f"all {self.unit}s have the same value, so there is no interval"
            )
            return _Decision(INCONCLUSIVE, codes.NO_INTERVAL, f"{reason}; {why}")
        if self._clears(low) and self._clears(high):
            return _Decision(PASS, codes.MET, reason)
        if not any(end is None or self._clears(end) for end in self._interval(estimate, ALPHA / among)):
            return _Decision(FAIL, codes.MISSED, reason)
        if not self._clears(low) and not self._clears(high):
            reason += f"; among {among:,} segment values, chance could explain that"
        if needs_more_folds(estimate) or evidence.is_wide_by_folds:
            reason += "; more cuts would help to settle it, and more users would not"
            return _Decision(INCONCLUSIVE, codes.UNSURE, reason)
        needed = users_to_settle(estimate, self._bound, evidence.users, ALPHA if self._clears(value) else ALPHA / among)
        reason += "" if needed else f"; no realistic number of {self.unit}s would settle it"
        return _Decision(INCONCLUSIVE, codes.UNSURE, reason, needed)


def _what_can_be_settled(contrast: Contrast) -> str:
    share = smallest_max_drop(contrast)
    if share is None:
        return ""
    if share >= 1:
        return "; with this much data, even an equally good model would not reliably pass any max_drop"
    return f"; with this much data, an equally good model would usually pass a max_drop of {100 * share:.2g}% or more"


def without_repeats(rows: Iterable[GateRow]) -> list[GateRow]:
    """Where two rules ask the same of the same segment value, one row is kept: the one with the worse verdict."""
    order = (FAIL, INCONCLUSIVE, PASS, SKIPPED)
    kept: dict[tuple[str, str, str], GateRow] = {}
    for row in rows:
        key = row["rule"], row["segment"], row["segment_value"]
        kept[key] = min(kept.get(key, row), row, key=lambda each: order.index(each["verdict"]))
    return list(kept.values())
