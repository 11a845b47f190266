"""Judges a rule on its evidence. It passes or fails only where its whole interval does."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sparkrec.analysis.contrasts import Contrast
from sparkrec.analysis.distribution import ALPHA
from sparkrec.analysis.folds import needs_more_folds
from sparkrec.analysis.power import smallest_max_drop, users_to_settle
from sparkrec.analysis.reasons import (
    against_bound,
    against_control,
    counted,
    is_total_loss,
    may_have_lost_all,
    not_ruled_out,
)
from sparkrec.analysis.stats import Estimate
from sparkrec.findings.decisions import GateRow
from sparkrec.findings.verdict import FAIL, INCONCLUSIVE, PASS, PASSED_UNSURE, SKIPPED
from sparkrec.metrics.kinds import Basis, Definition
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE
from sparkrec.spec.rule import MIN_USERS, PREVIOUS, Rule

NO_PREVIOUS_RUN = "there is no previous run: `previous` names none, and the job's output holds no earlier one"


@dataclass(frozen=True)
class Evidence:
    """What is known in one segment value: the model's value, or for a `max_drop` its contrast with the control's.

    `too_partial` says why the figure cannot earn a pass, and `unlike` why it can earn no verdict at all.
    `control_users` is how many users the control has a value for here: a model that lacks them is not let off.
    `is_wide_by_folds` says that a backtest's folds give the interval its width, where `found` cannot tell.
    """

    segment: str
    segment_value: str
    users: int
    found: Estimate | Contrast
    too_partial: str | None = None
    unlike: str | None = None
    control_users: int = 0
    is_wide_by_folds: bool = False


@dataclass(frozen=True)
class Judge:
    """One rule for one model. `against` names what a `max_drop` is measured from, such as the control."""

    rule: Rule
    metric: Definition
    model: str
    against: str | None = None

    def rows(self, evidence: Sequence[Evidence]) -> list[GateRow]:
        """The rows of `gates`. To pass, every segment value must; to fail, one must miss by more than the worst
        of so many would by chance (Bonferroni's correction)."""
        judged = sum(each.segment != EVERYONE and each.users >= self.rule.min_users for each in evidence)
        return [self._row(each, 1 if each.segment == EVERYONE else max(judged, 1)) for each in evidence]

    def unjudged(self, verdict: str, reason: str, segment: str = EVERYONE) -> GateRow:
        """The row of a rule that has no earlier value to be judged against."""
        row = self._row(Evidence(segment, EVERYONE, 0, Estimate()), 1)
        return row | {"verdict": verdict, "reason": reason}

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
        text = f"{self.model}: {at_k(rule.metric, self._k)} {'>=' if self._is_floor else '<='} {target}"
        return f"{text} ({', '.join(options)})" if options else text

    @property
    def _k(self) -> int | None:
        return self.rule.k if isinstance(self.rule.k, int) else None

    def _row(self, evidence: Evidence, among: int) -> GateRow:
        found = evidence.found
        estimate = found.margin(self._share) if isinstance(found, Contrast) else found
        low, high = self._interval(estimate, ALPHA)
        verdict, reason, needed = self._decide(evidence, estimate, among)
        contrast = found if isinstance(found, Contrast) and not evidence.unlike else Contrast()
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
        )

    def _interval(self, estimate: Estimate, alpha: float) -> tuple[float | None, float | None]:
        if not self.metric.has_segments:
            return estimate.value, estimate.value
        return estimate.interval(*(self.metric.bounds if self.rule.max_drop is None else ()), alpha=alpha)

    def _clears(self, value: float) -> bool:
        return value >= self._bound if self._is_floor else value <= self._bound

    def _decide(self, evidence: Evidence, estimate: Estimate, among: int) -> tuple[str, str, int | None]:
        """The verdict, its reason, and about how many users would settle it."""
        rule, is_few = self.rule, evidence.users < self.rule.min_users
        few = f"only {counted(evidence.users, 'user')}; the rule needs {rule.min_users:,} (min_users)"
        is_absent = evidence.segment_value == EVERYONE and not evidence.users
        is_let_off = not evidence.too_partial or evidence.control_users < rule.min_users
        if is_few and evidence.segment != EVERYONE and is_let_off and not is_absent:
            return SKIPPED, few, None
        # A model must not pass for lack of a figure, whatever the rule says of doubt.
        if estimate.value is None:
            both = "" if rule.max_drop is None else f" that can be set against {self.against}'s"
            return INCONCLUSIVE, f"{self.model} has no value{both}", None
        if evidence.unlike:
            return INCONCLUSIVE, evidence.unlike, None
        verdict, reason, needed = self._weigh(evidence, estimate, estimate.value, among)
        if is_few:
            verdict, reason, needed = INCONCLUSIVE, few, max(needed or 0, rule.min_users)
        if evidence.too_partial and verdict != FAIL:
            return INCONCLUSIVE, f"{reason}; {evidence.too_partial}", None
        # Without an interval nothing is ever proven, so a value that misses the bound is not waved through.
        may_be_fine = self._clears(estimate.value) or self._interval(estimate, ALPHA)[0] is not None
        # Nor is a night that has lost nearly all of its truth, which would then count towards the bar.
        is_judged = not (is_few and rule.against == PREVIOUS)
        if verdict == INCONCLUSIVE and rule.if_unsure == PASS and may_be_fine and is_judged:
            if self._clears(estimate.value) or not self._may_have_lost_all(evidence.found):
                return PASS, f"{reason}; {self._doubt_left(evidence.found)}", needed
            reason += "; the figure misses the limit and even a total loss is not ruled out, so it cannot pass unsure"
        if needed:
            reason += f"; about {needed:,} users would settle it"
        if verdict == INCONCLUSIVE and not is_few and isinstance(evidence.found, Contrast):
            reason += _what_can_be_settled(evidence.found)
        return verdict, reason, needed

    def _may_have_lost_all(self, found: Estimate | Contrast) -> bool:
        if isinstance(found, Contrast):
            return may_have_lost_all(found, self.metric)
        low, high = self._interval(found, ALPHA)
        if low is None or high is None:
            return False
        return is_total_loss(low, high, self._bound, self.metric, is_floor=self._is_floor)

    def _doubt_left(self, found: Estimate | Contrast) -> str:
        drop = not_ruled_out(found, self.metric) if isinstance(found, Contrast) else None
        return PASSED_UNSURE + (f", but a drop of up to {drop} is not ruled out" if drop else "")

    def _weigh(self, evidence: Evidence, estimate: Estimate, value: float, among: int) -> tuple[str, str, int | None]:
        low, high = self._interval(estimate, ALPHA)
        if isinstance(evidence.found, Contrast):
            reason = against_control(evidence.found, self.metric, str(self.against), self.rule.max_drop or 0)
        else:
            reason = against_bound(value, low, high, self._bound, is_floor=self._is_floor)
        if low is None or high is None:
            why = (
                "one user gives no interval" if evidence.users < 2 else "the users do not vary, so there is no interval"
            )
            return INCONCLUSIVE, f"{reason}; {why}", None
        if self._clears(low) and self._clears(high):
            return PASS, reason, None
        if not any(end is None or self._clears(end) for end in self._interval(estimate, ALPHA / among)):
            return FAIL, reason, None
        if not self._clears(low) and not self._clears(high):
            reason += f"; among {among:,} segment values, chance could explain that"
        if needs_more_folds(estimate) or evidence.is_wide_by_folds:
            return INCONCLUSIVE, f"{reason}; more cuts would help to settle it, and more users would not", None
        needed = users_to_settle(estimate, self._bound, evidence.users, ALPHA if self._clears(value) else ALPHA / among)
        return INCONCLUSIVE, reason + ("" if needed else "; no realistic number of users would settle it"), needed


def _what_can_be_settled(contrast: Contrast) -> str:
    share = smallest_max_drop(contrast)
    if share is None:
        return ""
    if share >= 1:
        return "; this much data can settle no max_drop"
    return f"; this much data can settle a max_drop of {100 * share:.2g}% or more"


def share_metric_of(metric: Definition) -> str:
    """The metric that says for how much a model has a value."""
    return "predicted_share" if metric.basis is Basis.RATINGS else "served_share"


def without_repeats(rows: Iterable[GateRow]) -> list[GateRow]:
    """Where two rules ask the same of the same segment value, one row is kept: the one with the worse verdict."""
    order = (FAIL, INCONCLUSIVE, PASS, SKIPPED)
    kept: dict[tuple[str, str, str], GateRow] = {}
    for row in rows:
        key = row["rule"], row["segment"], row["segment_value"]
        kept[key] = min(kept.get(key, row), row, key=lambda each: order.index(each["verdict"]))
    return list(kept.values())
