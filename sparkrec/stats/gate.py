"""Gives a rule its verdict. It passes or fails only where its whole interval does.

A rule with a fixed limit holds the model's value against that limit. A rule with a margin, such as `max_drop=0.01`,
holds model - 0.99 x control against 0. `Judge.decide` gives the verdict, and `reasons.py` words it afterwards.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sparkrec.config.rule import MIN_USERS, PREVIOUS, Rule
from sparkrec.findings import verdict as codes
from sparkrec.findings.rows import GateRow
from sparkrec.findings.verdict import FAIL, INCONCLUSIVE, PASS, SKIPPED
from sparkrec.metrics.kinds import Definition
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE
from sparkrec.stats import reasons
from sparkrec.stats.contrasts import Contrast, smallest_max_drop, users_to_settle
from sparkrec.stats.distribution import ALPHA
from sparkrec.stats.estimates import Estimate
from sparkrec.stats.folds import needs_more_folds
from sparkrec.stats.log_bias import Unsupported
from sparkrec.stats.results import Service

_EXACT_DECIMALS = 10


@dataclass(frozen=True)
class Evidence:
    """What a rule is judged on in one segment value.

    Attributes:
        segment: The segment's name.
        segment_value: Its value.
        users: How many users the figure is over.
        found: The model's value, or for a rule with a margin, its contrast with the control's.
        too_partial: Why the figure leaves out too much to pass, if it does.
        why_unreliable: Why the figure can earn no verdict at all, if it cannot.
        control_users: How many users the control has a value for. A model that lacks them is not let off.
        service: How many users should have a list, and how many do.
    """

    segment: str
    segment_value: str
    users: int
    found: Estimate | Contrast
    too_partial: str | None = None
    why_unreliable: str | None = None
    control_users: int = 0
    service: Service = Service()  # noqa: RUF009 - a tuple

    @property
    def is_unreliable(self) -> bool:
        return bool(self.why_unreliable or self.found.dominant_share)


class Weighing(NamedTuple):
    """What the interval alone says of a rule, and about how many users are `needed` to settle an unsure verdict."""

    verdict: str
    code: str
    needed: int | None = None
    misses_by_chance: bool = False
    needs_more_folds: bool = False


class Decision(NamedTuple):
    """A verdict, the code of its reason, and what `reasons.py` needs to word it.

    It has no `weighing` where the figure was not looked at.
    """

    verdict: str
    code: str
    weighing: Weighing | None = None
    needed: int | None = None
    may_be_total_loss: bool = False
    is_hidden_by_skew: bool = False
    why_unsupported: str | None = None


@dataclass(frozen=True)
class Judge:
    """Judges one rule for one model. `against` names what a margin is measured from, such as the control.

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
        """Returns the rule's rows of `gates`, one for each segment value.

        To fail, a value must miss by more than the worst of so many would by chance (Bonferroni's correction).
        """
        judged = sum(each.segment != EVERYONE and each.users >= self.rule.min_users for each in evidence)
        with_a_value = {each.segment for each in evidence if self._has_value(each)}
        return [
            self._row(each, 1 if each.segment == EVERYONE else max(judged, 1), each.segment in with_a_value)
            for each in evidence
        ]

    def unjudged(self, verdict: str, code: str, reason: str, segment: str = EVERYONE) -> GateRow:
        """Returns the row of a rule that has no past value to be judged against."""
        row = self._row(Evidence(segment, EVERYONE, 0, Estimate()), 1, False)
        return row | {"verdict": verdict, "reason_code": code, "reason": reason}

    def decide(self, evidence: Evidence, among: int, segment_has_value: bool) -> Decision:
        """Gives the verdict for one `among` so many segment values. An outage stops a rule that has not failed."""
        decision = self._refusal(evidence, segment_has_value) or self._decide_by_figure(evidence, among)
        if evidence.service.is_outage(self.rule.min_users) and decision.verdict != FAIL:
            return Decision(INCONCLUSIVE, codes.NO_LISTS)
        return decision

    def _refusal(self, evidence: Evidence, segment_has_value: bool) -> Decision | None:
        """Returns the decision for a figure that cannot be looked at, and None for one that can."""
        if evidence.users < self.rule.min_users and segment_has_value and self._may_be_skipped(evidence):
            return Decision(SKIPPED, codes.TOO_FEW_USERS)
        if evidence.found.dominant_share:
            return Decision(INCONCLUSIVE, codes.UNRELIABLE)
        # A model must not pass for lack of a figure, whatever `if_unsure` says.
        if self.estimate(evidence).value is None or not (segment_has_value or evidence.why_unreliable):
            return Decision(INCONCLUSIVE, codes.NO_VALUE)
        return Decision(INCONCLUSIVE, codes.UNRELIABLE) if evidence.why_unreliable else None

    def _decide_by_figure(self, evidence: Evidence, among: int) -> Decision:
        """Weighs the interval, holds back a verdict that the data cannot support, and then applies `if_unsure`."""
        estimate = self.estimate(evidence)
        value = estimate.value or 0.0
        weighing = self._weigh(evidence, estimate, value, among)
        if evidence.users < self.rule.min_users:
            weighing = Weighing(INCONCLUSIVE, codes.TOO_FEW_USERS, max(weighing.needed or 0, self.rule.min_users))
        if evidence.too_partial and weighing.verdict != FAIL:
            return Decision(INCONCLUSIVE, codes.TOO_PARTIAL, weighing)
        if why := self._why_unsupported(weighing.verdict, value):
            return Decision(INCONCLUSIVE, codes.BIASED_LOG, weighing, why_unsupported=why)
        decision = Decision(weighing.verdict, weighing.code, weighing, weighing.needed)
        if weighing.verdict != INCONCLUSIVE or not self._may_pass_unsure(evidence, estimate, value):
            return decision
        if self._is_hidden_by_skew(estimate, among):
            return decision._replace(is_hidden_by_skew=True)
        # A running test is looked at again, and its first intervals hold nearly everything.
        if estimate.running or self._clears(value) or not self._may_have_lost_all(evidence.found):
            return decision._replace(verdict=PASS, code=codes.PASSED_UNSURE)
        return decision._replace(may_be_total_loss=True)

    def _weigh(self, evidence: Evidence, estimate: Estimate, value: float, among: int) -> Weighing:
        """Passes an interval that lies wholly within the bound, and fails one that lies wholly beyond it."""
        low, high = self.interval(estimate, ALPHA)
        if low is None or high is None:
            return Weighing(INCONCLUSIVE, codes.NO_INTERVAL)
        if self._clears(low) and self._clears(high):
            return Weighing(PASS, codes.MET)
        if self._is_proven_miss(estimate, among):
            return Weighing(FAIL, codes.MISSED)
        misses = not self._clears(low) and not self._clears(high)
        if needs_more_folds(estimate):
            return Weighing(INCONCLUSIVE, codes.UNSURE, misses_by_chance=misses, needs_more_folds=True)
        needed = users_to_settle(estimate, self.bound, evidence.users, ALPHA if self._clears(value) else ALPHA / among)
        return Weighing(INCONCLUSIVE, codes.UNSURE, needed, misses_by_chance=misses)

    def _is_hidden_by_skew(self, estimate: Estimate, among: int) -> bool:
        """True if the rule would fail but for big spenders: the allowance for more of them, or the largest's variance.

        They widen the interval so that a pass is safe, and must not help a model to pass if unsure.
        """
        mixing, value = estimate.mixing, estimate.value
        if not (mixing and mixing.is_for_skew) or value is None:
            return False
        of_largest = ((mixing.low if self.is_floor else mixing.high) - value) / mixing.users
        error_of_others = math.sqrt(max(estimate.variance - of_largest**2, 0.0))
        others = Estimate(value - of_largest, error_of_others, estimate.degrees)
        return any(self._is_proven_miss(each, among) for each in (replace(estimate, mixing=None), others))

    def _is_proven_miss(self, estimate: Estimate, among: int) -> bool:
        return not any(end is None or self._clears(end) for end in self.interval(estimate, ALPHA / among))

    def _may_be_skipped(self, evidence: Evidence) -> bool:
        """True if a segment value with too few users stops nothing. It does if the model has left its users out."""
        is_left_out = evidence.too_partial and evidence.control_users >= self.rule.min_users
        return evidence.segment != EVERYONE and not is_left_out and not self.is_named(evidence)

    def _may_pass_unsure(self, evidence: Evidence, estimate: Estimate, value: float) -> bool:
        # An undersized run would enter the bar of later ones, and a value that the rule names must be judged.
        if evidence.users < self.rule.min_users and (self.rule.against == PREVIOUS or self.is_named(evidence)):
            return False
        # Without an interval nothing is ever proven, so a value that misses the bound is not waved through.
        return self.rule.if_unsure == PASS and (self._clears(value) or self.interval(estimate, ALPHA)[0] is not None)

    def _why_unsupported(self, verdict: str, value: float) -> str | None:
        """Says why a biased log cannot support the verdict, or the one that `if_unsure` or more users would bring."""
        may_pass = verdict != FAIL and (self._clears(value) or self.rule.if_unsure == PASS)
        return self.unsupported.passing if may_pass else self.unsupported.failing

    def _may_have_lost_all(self, found: Estimate | Contrast) -> bool:
        """True if the interval reaches 0. Where less is better, it must reach the worst score or twice the wanted."""
        wanted = (found.control or 0.0) if isinstance(found, Contrast) else self.bound
        low, high = _range_of_value(found) if isinstance(found, Contrast) else self.interval(found, ALPHA)
        if low is None or high is None:
            return False
        if self.is_floor:
            return low <= 0 < wanted
        worst = self.metric.bounds[1]
        return high >= worst if math.isfinite(worst) else high >= 2 * wanted > 0

    @property
    def is_floor(self) -> bool:
        """True if the rule stops a figure that is too low, and not one that is too high."""
        return self.rule.is_floor(self.metric)

    @property
    def bound(self) -> float:
        """The limit that the `estimate` is held against. For a rule with a margin it is 0."""
        return next((float(limit) for limit in (self.rule.at_least, self.rule.at_most) if limit is not None), 0.0)

    @property
    def _share(self) -> float:
        """How much of the control's value is added to the difference, to give the margin."""
        return (self.rule.margin or 0) * (1 if self.is_floor else -1)

    @property
    def text(self) -> str:
        """The rule in words. It has all that can change a verdict, so that two rules are never taken for one."""
        rule = self.rule
        against = "its mean in earlier runs" if rule.against == PREVIOUS else self.against
        target = f"{self.bound:.12g}" if rule.margin is None else f"{1 - self._share:.12g} x {against}"
        options = [f"min_users {rule.min_users}"] * (rule.min_users != MIN_USERS)
        options += ["pass if unsure"] * (rule.if_unsure == PASS)
        figure = at_k(rule.metric, self._k) if self.metric.has_cutoff else rule.metric
        text = f"{self.model}: {figure}{rule.of_items} {'>=' if self.is_floor else '<='} {target}"
        return f"{text} ({', '.join(options)})" if options else text

    @property
    def _k(self) -> int | None:
        return self.rule.k if isinstance(self.rule.k, int) else None

    def _row(self, evidence: Evidence, among: int, segment_has_value: bool) -> GateRow:
        found, estimate = evidence.found, self.estimate(evidence)
        low, high = self.interval(estimate, ALPHA)
        decision = self.decide(evidence, among, segment_has_value)
        grouped_by, item_group = self.rule.item_group or (None, None)
        contrast = found if isinstance(found, Contrast) and not evidence.is_unreliable else Contrast()
        lift = contrast.lift()
        return GateRow(
            rule=self.text,
            segment=evidence.segment,
            segment_value=evidence.segment_value,
            verdict=decision.verdict,
            reason=reasons.reason(self, decision, evidence, among),
            model=self.model,
            metric=self.rule.metric,
            k=self._k,
            value=estimate.value,
            ci_low=low,
            ci_high=high,
            bound=self.bound,
            users=evidence.users,
            users_needed=decision.needed,
            if_unsure=self.rule.if_unsure,
            model_value=found.value,
            control_value=contrast.control,
            lift=lift.value,
            lift_ci_low=lift.low,
            lift_ci_high=lift.high,
            smallest_max_drop=smallest_max_drop(contrast),
            reason_code=decision.code,
            grouped_by=grouped_by,
            item_group=item_group,
            meets_limit=None if estimate.value is None else self._clears(round(estimate.value, _EXACT_DECIMALS)),
        )

    def estimate(self, evidence: Evidence) -> Estimate:
        """Returns what is held against the bound: the model's value, or its margin over the control's."""
        return evidence.found.margin(self._share) if isinstance(evidence.found, Contrast) else evidence.found

    def interval(self, estimate: Estimate, alpha: float) -> tuple[float | None, float | None]:
        """Returns the interval that decides. That of a figure without any error is the figure itself."""
        if self.is_exact and estimate.value is not None:
            # Adding up many scores of 0.9 must not miss a limit of 0.9.
            return (round(estimate.value, _EXACT_DECIMALS),) * 2
        if not self.metric.has_segments:
            return estimate.value, estimate.value
        return estimate.interval(*(self.metric.bounds if self.rule.margin is None else ()), alpha=alpha)

    def _clears(self, value: float) -> bool:
        return value >= self.bound if self.is_floor else value <= self.bound

    def _has_value(self, evidence: Evidence) -> bool:
        """True if there is a figure. 0 against 0 without an interval is none: a log without amounts gives that."""
        found, estimate = evidence.found, self.estimate(evidence)
        is_nothing = isinstance(found, Contrast) and found.value == found.control == 0
        return estimate.value is not None and not (is_nothing and self.interval(estimate, ALPHA)[0] is None)

    def is_named(self, evidence: Evidence) -> bool:
        """True if the rule names this segment value by itself."""
        return evidence.segment_value in self.rule.named_values(evidence.segment)


def without_repeats(rows: Iterable[GateRow]) -> list[GateRow]:
    """Keeps one row where two rules ask the same of the same segment value: that with the worse verdict."""
    order = (FAIL, INCONCLUSIVE, PASS, SKIPPED)
    kept: dict[tuple[str, str, str], GateRow] = {}
    for row in rows:
        key = row["rule"], row["segment"], row["segment_value"]
        kept[key] = min(kept.get(key, row), row, key=lambda each: order.index(each["verdict"]))
    return list(kept.values())


def _range_of_value(contrast: Contrast) -> tuple[float | None, float | None]:
    """Returns the values that the model may have, going by the lift's interval, or else by the difference's."""
    lift, (low, high), control = contrast.lift(), contrast.margin().interval(), contrast.control or 0.0
    if lift.low is not None and lift.high is not None:
        low, high = lift.low * control, lift.high * control
    return (None, None) if low is None or high is None else (control + low, control + high)
