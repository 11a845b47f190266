"""Tells which model a log was collected by, and which verdicts the log therefore cannot support.

Users can click only what they are shown, and mostly near the top. So a log flatters the model that made it, the logger.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import astuple, dataclass
from enum import Enum, auto
from typing import NamedTuple

from sparkrec.config.rule import PREVIOUS, Rule
from sparkrec.metrics.judged import BPREF, EXPECTED_CLICKS
from sparkrec.metrics.kinds import Definition
from sparkrec.stats.estimates import ROUNDING

NEARLY_ALL, CLEAR_LEAD = 0.95 - ROUNDING, 0.1 - ROUNDING
# Business rules and exploration move some of the logger's items, so this share in place is enough with a clear lead.
_MOST = 0.5
# Any two models may hold fewer relevant items than this by chance.
_ENOUGH_RELEVANT = 30


@dataclass(frozen=True)
class Match:
    """How one model's top k meets the log, as sums that can be added up. Empty lists are in none of them.

    Attributes:
        lists: The lists that count. `judged` is the sum of their judged shares.
        misses: The truth's items that are not relevant.
        placed: The items that have a logged position. Of those, `in_place` stand at it, `in_place_from_0` do if the
            log counts from 0, and `in_order` do once gaps are closed on both sides.
        relevant: The relevant items, of which the whole lists hold `relevant_held`.
        logs: 1 where the model's lists are a log of requests.
        hides_order: 1 where the truth may be clicks alone, and does not say in which order they were shown.
        requests: The lists that `expected_clicks` is over. `shown` is the sum of their judged shares in the slots
            that are looked at, `clicks` that of their expected clicks, and `uncapped_clicks` the same without
            `max_weight`, which cuts the weight of `clicks_capped`.
    """

    lists: float = 0
    judged: float = 0
    misses: float = 0
    placed: float = 0
    in_place: float = 0
    in_place_from_0: float = 0
    in_order: float = 0
    relevant: float = 0
    relevant_held: float = 0
    logs: float = 0
    hides_order: float = 0
    requests: float = 0
    shown: float = 0
    clicks: float = 0
    uncapped_clicks: float = 0
    clicks_capped: float = 0

    def __add__(self, other: "Match") -> "Match":
        return Match(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def as_logged(self) -> float:
        """The items that stand where they were logged. In a log of clicks alone, the gaps are the items between."""
        return max(self.in_place, self.in_place_from_0, self.in_order if self.misses else 0)

    @property
    def order_share(self) -> float:
        return _share(self.as_logged, self.placed)

    @property
    def judged_share(self) -> float:
        return _share(self.judged, self.lists)

    @property
    def held_share(self) -> float:
        return _share(self.relevant_held, self.relevant)

    @property
    def shown_share(self) -> float:
        """A truth of clicks alone lacks most items shown, but a model with every click in place showed them."""
        made_the_log = not self.misses and _share(self.in_place, self.relevant) >= NEARLY_ALL
        return 1.0 if made_the_log else _share(self.shown, self.requests)


# By k, which is None for whole lists, and then by model.
Matches = Mapping[int | None, Mapping[str, Match]]


def pooled_matches(each: list[Matches]) -> Matches:
    sums: dict[int | None, dict[str, Match]] = {}
    for k, by_model in (entry for matches in each for entry in matches.items()):
        before = sums.get(k, {})
        sums[k] = before | {model: before.get(model, Match()) + match for model, match in by_model.items()}
    return sums


class Sign(Enum):
    """What gives the logger away."""

    ORDER = auto()
    JUDGED = auto()
    HELD = auto()
    BOTH_HOLD = auto()


@dataclass(frozen=True)
class Favour:
    """A log favours the `logger` over the `other` model at `k`."""

    sign: Sign
    logger: str
    other: str
    k: int | None
    of_logger: Match
    of_other: Match

    @property
    def fair_metric(self) -> Definition | None:
        """Like NDCG, bpref rewards the order that got the looks, so it is no way out where the log has positions.

        It also charges a model for each relevant item that its own items push past k or out of the list.
        """
        if self.of_logger.placed:
            return EXPECTED_CLICKS
        ranks_them_all = self.k is None and self.of_other.held_share >= NEARLY_ALL * self.of_logger.held_share
        return BPREF if self.sign is Sign.JUDGED and ranks_them_all else None

    def remedy(self, metrics: Collection[Definition] = ()) -> str:
        """What would be fair, in a job that has these `metrics`."""
        live = "an off-policy estimate or interleaving"
        if self.fair_metric is BPREF:
            return f"{BPREF.name}@all"
        if not self.fair_metric:
            return {
                Sign.JUDGED: f"{BPREF.name}@all on lists that rank every judged item, or {live}",
                Sign.BOTH_HOLD: f"{EXPECTED_CLICKS.name} on a truth with each click's position, or interleaving",
            }.get(self.sign, live)
        clicks = EXPECTED_CLICKS.name + " with a position_bias" * (EXPECTED_CLICKS not in metrics)
        if not self.of_logger.misses:
            return f"{clicks}, which can prove a loss only if the truth has a row for every item shown"
        return clicks if self.of_other.judged_share >= NEARLY_ALL else f"{live}; {clicks} can prove only a gain"

    def sentences(self, metrics: Collection[Definition]) -> str:
        ours, theirs = self.of_logger, self.of_other
        why = {
            Sign.ORDER: f"The items were shown in {self.logger}'s order, and users click most near the top.",
            Sign.JUDGED: f"The truth has a row for {ours.judged_share:.0%} of {self.logger}'s {_top(self.k)} but only "
            f"{theirs.judged_share:.0%} of {self.other}'s, and an item that nobody saw cannot be a hit.",
            Sign.HELD: f"The logged lists of {self.logger} hold {ours.held_share:.0%} of the relevant items and those "
            f"of {self.other} {theirs.held_share:.0%}, so users seem to have chosen from what {self.logger} showed.",
            Sign.BOTH_HOLD: f"The logged lists of {self.logger} hold {ours.held_share:.0%} of the relevant items, so "
            "users seem to have chosen from them, and users click most near the top. If the order did not matter, say "
            "so with Columns(position=None).",
        }[self.sign]
        return (
            f"{why} Metrics that count hits, such as NDCG, favour {self.logger} over {self.other}. "
            f"For a fair comparison, use {self.remedy(metrics)}."
        )

    def taints(self, metric: Definition) -> bool:
        return metric.counts_hits and metric not in (EXPECTED_CLICKS, self.fair_metric)


def find_favour(matches: Matches, k: int | None, model: str, control: str) -> Favour | None:
    """The first sign that tells one of the two models for the logger."""
    by_model = matches.get(k, {})
    if model not in by_model or control not in by_model:
        return None
    best_order = max(match.order_share for match in by_model.values())
    for sign in Sign:
        for logger, other in ((control, model), (model, control)):
            ours, theirs = by_model[logger], by_model[other]
            is_logger = {
                Sign.ORDER: ours.order_share == best_order and _has_logged_order(ours, theirs),
                Sign.JUDGED: ours.misses > 0 and _stands_out(ours.judged_share, theirs.judged_share),
                Sign.HELD: ours.logs > 0 and _stands_out(ours.held_share, theirs.held_share),
                # Nothing tells whose order was shown, so it is taken to be that of the control, which comes first.
                Sign.BOTH_HOLD: ours.logs > 0 and ours.hides_order > 0 and _both_hold(ours, theirs),
            }[sign]
            if is_logger and theirs.relevant + theirs.lists > 0:
                return Favour(sign, logger, other, k, ours, theirs)
    return None


def _has_logged_order(ours: Match, theirs: Match) -> bool:
    lead = ours.order_share - theirs.order_share
    if ours.order_share < NEARLY_ALL:
        return ours.order_share >= _MOST and lead >= CLEAR_LEAD
    # A model that keeps the top of the logged lists and replaces the rest has every logged item in place too.
    per_list = _share(ours.as_logged, ours.lists), _share(theirs.as_logged, theirs.lists)
    return lead > 0 or (not ours.misses and per_list[1] <= (1 - CLEAR_LEAD) * per_list[0])


def _both_hold(ours: Match, theirs: Match) -> bool:
    """A model that leaves requests unanswered loses by that, whatever the order."""
    answers_as_many = theirs.relevant >= NEARLY_ALL * ours.relevant
    return ours.relevant >= _ENOUGH_RELEVANT and ours.held_share >= NEARLY_ALL and answers_as_many


def _stands_out(ours: float, theirs: float) -> bool:
    return ours >= NEARLY_ALL and ours - theirs >= CLEAR_LEAD


def why_lower_bound(matches: Matches, k: int | None, model: str) -> str | None:
    """Why the model's `expected_clicks` is too low, if it is."""
    match = matches.get(k, {}).get(model, Match())
    about = f"{model}'s {EXPECTED_CLICKS.name} is only a lower bound, since"
    if match.requests and (shown := match.shown_share) < NEARLY_ALL:
        remedy = "" if match.misses else " (it needs one for every item shown, clicked or not)"
        return f"{about} the truth has a row for only {shown:.0%} of its {_top(k)}{remedy}"
    if match.uncapped_clicks and (kept := match.clicks / match.uncapped_clicks) < NEARLY_ALL:
        return f"{about} max_weight cuts {1 - kept:.0%} off it"
    return None


class Unsupported(NamedTuple):
    """Why the log cannot support a pass on a rule, and why it cannot support a fail. None where it can."""

    passing: str | None = None
    failing: str | None = None


def unsupported(matches: Matches, rule: Rule, metric: Definition, model: str, control: str | None) -> Unsupported:
    k = rule.k if isinstance(rule.k, int) else None
    if rule.against == PREVIOUS:
        return Unsupported()
    if metric == EXPECTED_CLICKS:
        too_low = why_lower_bound(matches, k, model)
        if rule.at_most is not None:
            return Unsupported(passing=too_low)
        return Unsupported(why_lower_bound(matches, k, str(control)) if rule.needs_control else None, too_low)
    favour = find_favour(matches, k, model, str(control)) if rule.needs_control else None
    if not favour or not favour.taints(metric):
        return Unsupported()
    why = f"the log favours {favour.logger}, so use {favour.remedy()}"
    return Unsupported(passing=why) if favour.logger == model else Unsupported(failing=why)


def cautions(matches: Matches, metrics: Collection[Definition], control: str | None) -> Iterator[str]:
    """What a reader of the figures must know about the log: for each model, at the greatest k at which it holds."""
    cutoffs = sorted(matches, key=lambda k: (k is None, k), reverse=True)
    for model in dict.fromkeys(model for by_model in matches.values() for model in by_model):
        favours = (find_favour(matches, k, model, control) for k in cutoffs if control and control != model)
        yield from [each.sentences(metrics) for each in favours if each and any(map(each.taints, metrics))][:1]
        if EXPECTED_CLICKS in metrics:
            yield from [f"{why}." for k in cutoffs if (why := why_lower_bound(matches, k, model))][:1]


def _share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def _top(k: int | None) -> str:
    return f"top {k}" if k else "items"
