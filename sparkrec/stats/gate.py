"""Judges a rule on its evidence. It passes or fails only where its whole interval does."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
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


class _Weighing(NamedTuple):
    """What the interval alone says of a rule, and about how many users would settle an unsure verdict."""

    verdict: str
    code: str
    needed: int | None = None
    misses_by_chance: bool = False
    needs_more_folds: bool = False


class _Decision(NamedTuple):
    """A verdict and the code of its reason. It has no `weighing` where the figure was not looked at."""

    verdict: str
    code: str
    weighing: _Weighing | None = None
    needed: int | None = None
    may_be_total_loss: bool = False


@dataclass(frozen=True)
class Evidence:
    """What is known in one segment value: the model's value, or for a margin its contrast with the control's.

    `too_partial` says why the figure cannot earn a pass, and `doubt` why it can earn no verdict at all.
    `control_users` is how many users the control has a value for here: a model that lacks them is not let off.
    `is_wide_by_folds` says that a backtest's folds give the interval its width, where `found` cannot tell.
    `service` says how many users here should have a list, and how many do.
    """

    segment: str
    segment_value: str
    users: int
    found: Estimate | Contrast
    too_partial: str | None = None
    doubt: str | None = None
    control_users: int = 0
    is_wide_by_folds: bool = False
    service: Service = Service()  # noqa: RUF009 - a tuple

    @property
    def is_unreliable(self) -> bool:
        return bool(self.doubt or self.found.dominant_share)


@dataclass(frozen=True)
class Judge:
    """One rule for one model. `against` names what a margin is measured from, such as the control.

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
        with_a_value = {each.segment for each in evidence if self._has_value(each)}
        return [
            self._row(each, 1 if each.segment == EVERYONE else max(judged, 1), each.segment in with_a_value)
            for each in evidence
        ]

    def unjudged(self, verdict: str, code: str, reason: str, segment: str = EVERYONE) -> GateRow:
        """The row of a rule that has no earlier value to be judged against."""
        row = self._row(Evidence(segment, EVERYONE, 0, Estimate()), 1, False)
        return row | {"verdict": verdict, "reason_code": code, "reason": reason}

    @property
    def _is_floor(self) -> bool:
        return self.rule.is_floor(self.metric)

    @property
    def _bound(self) -> float:
        return next((float(limit) for limit in (self.rule.at_least, self.rule.at_most) if limit is not None), 0.0)

    @property
    def _share(self) -> float:
        """How much of the control's value is added to the difference, to give the margin."""
        return (self.rule.margin or 0) * (1 if self._is_floor else -1)

    @property
    def text(self) -> str:
        """It has all that can change a verdict, so that two rules are never taken for one."""
        rule = self.rule
        against = "its mean in earlier runs" if rule.against == PREVIOUS else self.against
        target = f"{self._bound:.12g}" if rule.margin is None else f"{1 - self._share:.12g} x {against}"
        options = [f"min_users {rule.min_users}"] * (rule.min_users != MIN_USERS)
        options += ["pass if unsure"] * (rule.if_unsure == PASS)
        figure = at_k(rule.metric, self._k) if self.metric.has_cutoff else rule.metric
        text = f"{self.model}: {figure}{rule.of_items} {'>=' if self._is_floor else '<='} {target}"
        return f"{text} ({', '.join(options)})" if options else text

    @property
    def _k(self) -> int | None:
        return self.rule.k if isinstance(self.rule.k, int) else None

    def _row(self, evidence: Evidence, among: int, segment_has_value: bool) -> GateRow:
        found, estimate = evidence.found, self._estimate(evidence)
        low, high = self._interval(estimate, ALPHA)
        decision = self._decide(evidence, estimate, among, segment_has_value)
        grouped_by, item_group = self.rule.item_group or (None, None)
        contrast = found if isinstance(found, Contrast) and not evidence.is_unreliable else Contrast()
        lift = contrast.lift()
        return GateRow(
            rule=self.text,
            segment=evidence.segment,
            segment_value=evidence.segment_value,
            verdict=decision.verdict,
            reason="; ".join(filter(None, self._clauses(decision, evidence, estimate, among))),
            model=self.model,
            metric=self.rule.metric,
            k=self._k,
            value=estimate.value,
            ci_low=low,
            ci_high=high,
            bound=self._bound,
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
        )

    def _estimate(self, evidence: Evidence) -> Estimate:
        """What is compared with the bound."""
        return evidence.found.margin(self._share) if isinstance(evidence.found, Contrast) else evidence.found

    def _interval(self, estimate: Estimate, alpha: float) -> tuple[float | None, float | None]:
        if self.is_exact and estimate.value is not None:
            # Adding up many scores of 0.9 must not miss a limit of 0.9.
            return (round(estimate.value, _EXACT_DECIMALS),) * 2
        if not self.metric.has_segments:
            return estimate.value, estimate.value
        return estimate.interval(*(self.metric.bounds if self.rule.margin is None else ()), alpha=alpha)

    def _clears(self, value: float) -> bool:
        return value >= self._bound if self._is_floor else value <= self._bound

    def _has_value(self, evidence: Evidence) -> bool:
        """Nothing against nothing, without an interval, is no value: a log whose amounts are all missing gives it."""
        found, estimate = evidence.found, self._estimate(evidence)
        is_nothing = isinstance(found, Contrast) and found.value == found.control == 0
        return estimate.value is not None and not (is_nothing and self._interval(estimate, ALPHA)[0] is None)

    def _is_named(self, evidence: Evidence) -> bool:
        return evidence.segment_value in self.rule.named_values(evidence.segment)

    # The verdict.

    def _decide(self, evidence: Evidence, estimate: Estimate, among: int, segment_has_value: bool) -> _Decision:
        decision = self._decide_by_figure(evidence, estimate, among, segment_has_value)
        if evidence.service.is_outage(self.rule.min_users) and decision.verdict != FAIL:
            return _Decision(INCONCLUSIVE, codes.NO_LISTS)
        return decision

    def _decide_by_figure(
        self, evidence: Evidence, estimate: Estimate, among: int, segment_has_value: bool
    ) -> _Decision:
        is_few = evidence.users < self.rule.min_users
        if is_few and segment_has_value and self._may_be_skipped(evidence):
            return _Decision(SKIPPED, codes.TOO_FEW_USERS)
        if evidence.found.dominant_share:
            return _Decision(INCONCLUSIVE, codes.UNRELIABLE)
        # A model must not pass for lack of a figure, whatever the rule says of doubt.
        if estimate.value is None or not (segment_has_value or evidence.doubt):
            return _Decision(INCONCLUSIVE, codes.NO_VALUE)
        if evidence.doubt:
            return _Decision(INCONCLUSIVE, codes.UNRELIABLE)
        weighing = self._weigh(evidence, estimate, estimate.value, among)
        if is_few:
            weighing = _Weighing(INCONCLUSIVE, codes.TOO_FEW_USERS, max(weighing.needed or 0, self.rule.min_users))
        if evidence.too_partial and weighing.verdict != FAIL:
            return _Decision(INCONCLUSIVE, codes.TOO_PARTIAL, weighing)
        if self._why_unsupported(weighing.verdict, estimate.value):
            return _Decision(INCONCLUSIVE, codes.BIASED_LOG, weighing)
        decision = _Decision(weighing.verdict, weighing.code, weighing, weighing.needed)
        if weighing.verdict != INCONCLUSIVE or not self._may_pass_unsure(evidence, estimate, estimate.value):
            return decision
        # A running test is looked at again, and its first intervals hold nearly everything.
        if estimate.running or self._clears(estimate.value) or not self._may_have_lost_all(evidence.found):
            return decision._replace(verdict=PASS, code=codes.PASSED_UNSURE)
        return decision._replace(may_be_total_loss=True)

    def _may_be_skipped(self, evidence: Evidence) -> bool:
        """Whether a segment value with too few users stops nothing. It does if the model has left its users out."""
        is_left_out = evidence.too_partial and evidence.control_users >= self.rule.min_users
        return evidence.segment != EVERYONE and not is_left_out and not self._is_named(evidence)

    def _may_pass_unsure(self, evidence: Evidence, estimate: Estimate, value: float) -> bool:
        # An undersized run would enter the bar of later ones, and a value that the rule names must be judged.
        if evidence.users < self.rule.min_users and (self.rule.against == PREVIOUS or self._is_named(evidence)):
            return False
        # Without an interval nothing is ever proven, so a value that misses the bound is not waved through.
        return self.rule.if_unsure == PASS and (self._clears(value) or self._interval(estimate, ALPHA)[0] is not None)

    def _why_unsupported(self, verdict: str, value: float) -> str | None:
        """For the verdict, or where that is open, for the one that `if_unsure` or more users would bring."""
        may_pass = verdict != FAIL and (self._clears(value) or self.rule.if_unsure == PASS)
        return self.unsupported.passing if may_pass else self.unsupported.failing

    def _may_have_lost_all(self, found: Estimate | Contrast) -> bool:
        if isinstance(found, Contrast):
            return reasons.may_have_lost_all(found, self.metric, is_floor=self._is_floor)
        low, high = self._interval(found, ALPHA)
        if low is None or high is None:
            return False
        return reasons.is_total_loss(low, high, self._bound, self.metric, is_floor=self._is_floor)

    def _weigh(self, evidence: Evidence, estimate: Estimate, value: float, among: int) -> _Weighing:
        low, high = self._interval(estimate, ALPHA)
        if low is None or high is None:
            return _Weighing(INCONCLUSIVE, codes.NO_INTERVAL)
        if self._clears(low) and self._clears(high):
            return _Weighing(PASS, codes.MET)
        if not any(end is None or self._clears(end) for end in self._interval(estimate, ALPHA / among)):
            return _Weighing(FAIL, codes.MISSED)
        misses = not self._clears(low) and not self._clears(high)
        if needs_more_folds(estimate) or evidence.is_wide_by_folds:
            return _Weighing(INCONCLUSIVE, codes.UNSURE, misses_by_chance=misses, needs_more_folds=True)
        needed = users_to_settle(estimate, self._bound, evidence.users, ALPHA if self._clears(value) else ALPHA / among)
        return _Weighing(INCONCLUSIVE, codes.UNSURE, needed, misses_by_chance=misses)

    # The reason, in words. Nothing below changes a verdict.

    def _clauses(self, decision: _Decision, evidence: Evidence, estimate: Estimate, among: int) -> Iterator[str | None]:
        found, weighing = evidence.found, decision.weighing
        if weighing is None or estimate.value is None:
            yield self._why_not_weighed(decision.code, evidence)
            return
        if weighing.code == codes.TOO_FEW_USERS:
            yield self._too_few(evidence)
        else:
            yield self._figure_in_words(weighing, found, estimate, estimate.value)
            yield from self._why_unsure(weighing, evidence, among)
        if decision.code == codes.TOO_PARTIAL:
            yield evidence.too_partial
        elif decision.code == codes.BIASED_LOG:
            yield f"but {self._why_unsupported(weighing.verdict, estimate.value)}"
        elif decision.code == codes.PASSED_UNSURE:
            yield reasons.passed_unsure(found, self.metric, self.rule)
        elif decision.verdict == INCONCLUSIVE:
            yield from self._what_would_settle_it(decision, evidence)

    def _why_not_weighed(self, code: str, evidence: Evidence) -> str | None:
        found = evidence.found
        if code == codes.TOO_FEW_USERS:
            return self._too_few(evidence)
        if code == codes.NO_LISTS:
            due, served = evidence.service
            who = f"{f'only {served:,}' if served else 'none'} of the {reasons.counted(due, 'user')} here"
            return (
                f"{who} {'have' if served > 1 else 'has'} a list from {self.model}; if they are not all meant to have "
                "one, say who is with `population`"
            )
        if code == codes.UNRELIABLE:
            return reasons.dominated(found.dominant_share, self.metric) if found.dominant_share else evidence.doubt
        if found.value is not None:
            return f"{self.model} has no value to judge: the figure is 0 for every {self.unit}, as with {self.against}"
        both = "" if self.rule.margin is None else f" that can be compared with {self.against}'s"
        where = f", since no {self.unit} with one has this {evidence.segment}" * self._is_named(evidence)
        return f"{self.model} has no value{both}{where}"

    def _too_few(self, evidence: Evidence) -> str:
        return f"only {reasons.counted(evidence.users, self.unit)}; the rule needs {self.rule.min_users:,} (min_users)"

    def _figure_in_words(self, weighing: _Weighing, found: Estimate | Contrast, judged: Estimate, value: float) -> str:
        if isinstance(found, Contrast):
            words = reasons.against_control(found, self.metric, str(self.against), self.rule)
        else:
            words = reasons.against_bound(value, *self._interval(judged, ALPHA), self._bound, is_floor=self._is_floor)
        is_too_bad = weighing.verdict == FAIL and self._is_floor != self.metric.lower_is_better
        return f"{self.metric.symptom}: {words}" if is_too_bad and self.metric.symptom else words

    def _why_unsure(self, weighing: _Weighing, evidence: Evidence, among: int) -> Iterator[str]:
        if weighing.code == codes.NO_INTERVAL and evidence.users < 2:
            yield f"there is no interval for a single {self.unit}"
        elif weighing.code == codes.NO_INTERVAL:
            yield f"all {self.unit}s have the same value, so there is no interval"
        if weighing.misses_by_chance:
            yield f"among {among:,} segment values, chance could explain that"
        if weighing.needs_more_folds:
            yield "more cuts would help to settle it, and more users would not"
        elif weighing.code == codes.UNSURE and not weighing.needed:
            yield f"no realistic number of {self.unit}s would settle it"

    def _what_would_settle_it(self, decision: _Decision, evidence: Evidence) -> Iterator[str | None]:
        if decision.may_be_total_loss:
            yield "the figure misses the limit and even a total loss is not ruled out, so if_unsure cannot let it pass"
        if decision.needed:
            yield f"about {reasons.counted(decision.needed, self.unit)} would settle it"
        if decision.code != codes.TOO_FEW_USERS and isinstance(evidence.found, Contrast):
            yield reasons.what_can_be_settled(evidence.found, self.rule)


def without_repeats(rows: Iterable[GateRow]) -> list[GateRow]:
    """Where two rules ask the same of the same segment value, one row is kept: the one with the worse verdict."""
    order = (FAIL, INCONCLUSIVE, PASS, SKIPPED)
    kept: dict[tuple[str, str, str], GateRow] = {}
    for row in rows:
        key = row["rule"], row["segment"], row["segment_value"]
        kept[key] = min(kept.get(key, row), row, key=lambda each: order.index(each["verdict"]))
    return list(kept.values())
