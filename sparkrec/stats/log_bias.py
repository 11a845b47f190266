"""Tells which model a log was collected by, and which verdicts the log therefore cannot support.

Users can click only what they are shown, and mostly near the top. So a log flatters the model that made it, the logger,
and of any two models the one that is closer to it.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import astuple, dataclass
from enum import Enum, auto
from typing import NamedTuple

from sparkrec.config.rule import PREVIOUS, Rule
from sparkrec.metrics.click_logs import BPREF, EXPECTED_CLICKS
from sparkrec.metrics.kinds import Definition
from sparkrec.stats.estimates import ROUNDING

NEARLY_ALL, CLEAR_LEAD = 0.95 - ROUNDING, 0.1 - ROUNDING
# A model's order is clearly closer to the log if its closeness is higher by this much, and by more than chance gives.
_CLOSER = 0.05 - ROUNDING
# Over n items in unrelated orders, two models' closeness differs by about 1 / sqrt(n).
_STANDARD_ERRORS = 3
# Any two models may hold fewer relevant items than this by chance.
ENOUGH_RELEVANT = 30


@dataclass(frozen=True)
class LogMatch:
    """How one model's top k meets the log, as sums that can be added up. Empty lists are in none of them.

    Attributes:
        lists: The lists that count. `judged` is the sum of their judged shares.
        misses: The truth's items that are not relevant.
        placed: The items that have a logged position. Of those, `in_place` stand at it. `displacement` is the sum of
            their distances from it, and `by_chance` what that would be for an order unrelated to the log.
        relevant: The relevant items, of which the whole lists hold `relevant_held`.
        logs: 1 where the model's lists may be what users were shown.
        is_impressions: 1 where the truth is known to have a row for each item shown.
        hides_order: 1 where the truth may be clicks, and does not say in which order they were shown.
        guessed_position: 1 where only a name such as `slot` suggests that a column is the position.
        requests: The lists that `expected_clicks` is over. `shown` is the sum of their judged shares in the slots
            that are looked at, `clicks` that of their expected clicks, and `uncapped_clicks` the same without
            `max_weight`, which cuts the weight of `clicks_capped`.
    """

    lists: float = 0
    judged: float = 0
    misses: float = 0
    placed: float = 0
    in_place: float = 0
    displacement: float = 0
    by_chance: float = 0
    relevant: float = 0
    relevant_held: float = 0
    logs: float = 0
    is_impressions: float = 0
    hides_order: float = 0
    guessed_position: float = 0
    requests: float = 0
    shown: float = 0
    clicks: float = 0
    uncapped_clicks: float = 0
    clicks_capped: float = 0

    def __add__(self, other: "LogMatch") -> "LogMatch":
        return LogMatch(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def closeness(self) -> float:
        """1 for the logged order, and about 0 for one that is unrelated to it."""
        return _share(self.by_chance - self.displacement, self.by_chance)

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
Matches = Mapping[int | None, Mapping[str, LogMatch]]


def pooled_matches(each: list[Matches]) -> Matches:
    """Adds up the matches of a backtest's folds."""
    sums: dict[int | None, dict[str, LogMatch]] = {}
    for k, by_model in (entry for matches in each for entry in matches.items()):
        before = sums.get(k, {})
        sums[k] = before | {model: before.get(model, LogMatch()) + match for model, match in by_model.items()}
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
    of_logger: LogMatch
    of_other: LogMatch

    @property
    def fair_metric(self) -> Definition | None:
        """The metric that this bias leaves fair, if there is one.

        Like NDCG, bpref rewards the order that got the looks, so it is no way out where the log has positions. It also
        charges a model for each relevant item that its own items push past k or out of the list.
        """
        if self.of_logger.placed:
            return EXPECTED_CLICKS
        ranks_them_all = self.k is None and self.of_other.held_share >= NEARLY_ALL * self.of_logger.held_share
        return BPREF if self.sign is Sign.JUDGED and ranks_them_all else None

    def remedy(self, metrics: Collection[Definition] = ()) -> str:
        """Says what would be fair, in a job that has these `metrics`."""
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

    def sentences(self, metrics: Collection[Definition], *, has_control: bool = True) -> str:
        logger, other = self.of_logger, self.of_other
        order = f"in {self.logger}'s order"
        if logger.closeness < NEARLY_ALL:
            order = f"in an order that is closer to {self.logger}'s than to {self.other}'s"
        why = {
            Sign.ORDER: f"The items were shown {order}, and users click most near the top.",
            Sign.JUDGED: f"The truth has a row for {logger.judged_share:.0%} of {self.logger}'s {_top(self.k)} but "
            f"only {other.judged_share:.0%} of {self.other}'s, and an item that nobody saw cannot be a hit.",
            Sign.HELD: f"The lists of {self.logger} hold {logger.held_share:.0%} of the relevant items and those "
            f"of {self.other} {other.held_share:.0%}, so users seem to have chosen from what {self.logger} showed.",
            Sign.BOTH_HOLD: f"The lists of {self.logger} hold {logger.held_share:.0%} of the relevant items, so "
            "users seem to have chosen from them, and users click most near the top. If the order did not matter, say "
            "so with Columns(position=None).",
        }[self.sign]
        favoured = f"{self.logger} over {self.other}"
        if self.sign is Sign.BOTH_HOLD and not has_control:
            favoured = f"whichever of {self.logger} and {self.other} was shown"
        if self.sign is not Sign.BOTH_HOLD and (
            logger.guessed_position or (self.sign is Sign.HELD and logger.hides_order)
        ):
            why += " If the truth is no log of what was shown, say so with Columns(position=None)."
        return (
            f"{why} Metrics that count hits, such as NDCG, favour {favoured}. "
            f"For a fair comparison, use {self.remedy(metrics)}."
        )

    def taints(self, metric: Definition) -> bool:
        return metric.counts_hits and metric not in (EXPECTED_CLICKS, self.fair_metric)


def find_favours(matches: Matches, k: int | None, model: str, control: str) -> list[Favour]:
    """Returns the first sign in favour of each of the two models.

    One may have the closer order, and the other more items that were shown.
    """
    by_model = matches.get(k, {})
    if model not in by_model or control not in by_model:
        return []
    pairs = [(a, b, k, by_model[a], by_model[b]) for a, b in ((control, model), (model, control))]
    favours = [Favour(sign, *pair) for pair in pairs if (sign := _sign(*pair[3:]))]
    # Nothing tells whose order was shown, so it is taken to be that of the control, which comes first.
    return favours or [Favour(Sign.BOTH_HOLD, *pair) for pair in pairs if _both_hold(*pair[3:])][:1]


def why_lower_bound(matches: Matches, k: int | None, model: str) -> str | None:
    """Says why the model's `expected_clicks` is too low, if it is."""
    match = matches.get(k, {}).get(model, LogMatch())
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
    """Says which verdicts on this rule the log cannot support."""
    k = rule.k if isinstance(rule.k, int) else None
    if rule.against == PREVIOUS:
        return Unsupported()
    if metric == EXPECTED_CLICKS:
        too_low = why_lower_bound(matches, k, model)
        if rule.at_most is not None:
            return Unsupported(passing=too_low)
        return Unsupported(why_lower_bound(matches, k, str(control)) if rule.needs_control else None, too_low)
    favours = find_favours(matches, k, model, str(control)) if rule.needs_control else []
    why = {
        each.logger: f"the log favours {each.logger}, so use {each.remedy()}" for each in favours if each.taints(metric)
    }
    return Unsupported(passing=why.get(model), failing=why.get(str(control)))


def cautions(matches: Matches, metrics: Collection[Definition], control: str | None) -> Iterator[str]:
    """Yields what a reader must know about the log: for each model, at the greatest k at which it holds.

    Without a `control`, the models are held against the one that the log favours over the most others.
    """
    cutoffs = sorted(matches, key=lambda k: (k is None, k), reverse=True)
    models = list(dict.fromkeys(model for by_model in matches.values() for model in by_model))

    def favours(model: str, reference: str) -> list[Favour]:
        by_k = (find_favours(matches, k, model, reference) for k in cutoffs if model != reference)
        return next(filter(None, ([each for each in found if any(map(each.taints, metrics))] for found in by_k)), [])

    def wins(reference: str) -> int:
        return sum(each.logger == reference for model in models for each in favours(model, reference))

    reference = control or max(models, key=wins, default="")
    for model in models:
        yield from (each.sentences(metrics, has_control=bool(control)) for each in favours(model, reference))
        if EXPECTED_CLICKS in metrics:
            yield from [f"{why}." for k in cutoffs if (why := why_lower_bound(matches, k, model))][:1]


def _sign(logger: LogMatch, other: LogMatch) -> Sign | None:
    """Returns what shows that the first model made the log, if anything does."""
    if not other.relevant + other.lists:
        return None
    holds_the_clicks = logger.logs > 0 and logger.held_share >= NEARLY_ALL
    # Where the truth has only what users chose, the model that is closer to it may just be the better one.
    if (logger.misses or holds_the_clicks) and _is_closer(logger, other):
        return Sign.ORDER
    is_shown = logger.is_impressions or (logger.misses and logger.judged_share >= NEARLY_ALL)
    if is_shown and logger.judged_share - other.judged_share >= CLEAR_LEAD:
        return Sign.JUDGED
    return Sign.HELD if holds_the_clicks and logger.held_share - other.held_share >= CLEAR_LEAD else None


def _is_closer(logger: LogMatch, other: LogMatch) -> bool:
    """True if the first model's order is clearly closer to the log, as the log's own order always is."""
    lead, placed = logger.closeness - other.closeness, min(logger.placed, other.placed)
    if logger.closeness >= NEARLY_ALL:
        return lead > ROUNDING
    return lead >= _CLOSER and lead * math.sqrt(placed) >= _STANDARD_ERRORS


def _both_hold(logger: LogMatch, other: LogMatch) -> bool:
    """True if both models hold the clicks of a log without an order. Unanswered requests lose in any order."""
    answers_as_many = other.relevant >= NEARLY_ALL * logger.relevant
    holds_the_clicks = logger.logs > 0 and logger.relevant >= ENOUGH_RELEVANT and logger.held_share >= NEARLY_ALL
    return logger.hides_order > 0 and holds_the_clicks and answers_as_many


def _share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def _top(k: int | None) -> str:
    return f"top {k}" if k else "items"
