"""The one sentence that names the largest cause of a change, after any change in the truth or the lists' length."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from sparkrec.metrics.kinds import Basis, Definition, MeanMetric
from sparkrec.metrics.registry import at_k
from sparkrec.records import distinct, having
from sparkrec.report.figures import figure, percent, value_of
from sparkrec.stats.estimates import ROUNDING
from sparkrec.stats.reasons import counted
from sparkrec.tasks.compare.pair import Both, is_within_chance, may_be_unchanged_for_same_users
from sparkrec.tasks.compare.rows import ChangeRow, PartRow, SegmentRow, SizePart, mix_of, within_of
from sparkrec.tasks.compare.sections import size_words
from sparkrec.tasks.compare.sizes import NEGLIGIBLE

# Beside the largest cause, another is named from this share of the change on.
_WORTH_NAMING = 0.2
# Gives the words for a change, by so much, that nothing else explains.
_Words = Callable[[float], str]


class Reason(NamedTuple):
    """A cause in words, and its part of the change."""

    words: str
    contribution: float
    is_ranking: bool = False


def explain(
    row: ChangeRow,
    metric: Definition,
    both: Both,
    parts: Sequence[PartRow],
    segments: Sequence[SegmentRow],
    sizes: Sequence[SizePart],
    *,
    has_faulty_lists: bool = False,
) -> str:
    """Words a change, as in "als: ndcg@10 fell by 64%; 97% of that is 428 users who lost their list.".

    A change within chance is given no cause.
    With `has_faulty_lists`, another sentence says what is wrong with them, so a loss is not put down to the ranking.
    """
    quality = partial(_quality, metric, has_faulty_lists)
    subject, change = f"{row['model']}: {at_k(row['metric'], row['k'])}", row["change"]
    was, now = map(value_of, both.overall)
    if change is None:
        return f"{subject} went from {was} to {now}."
    if abs(change) < ROUNDING:
        return f"{subject} stayed at {now}."
    size = figure(abs(change)) if row["relative_change"] is None else _rounded(abs(row["relative_change"]))
    moved = f"{subject} {'rose' if change > 0 else 'fell'} by {size}"
    if is_within_chance(row, both):
        return f"{moved}, from {was} to {now}, which chance alone could explain.{_changes_in_service(parts)}"
    split = [each for each in segments if each["mix"] is not None]
    of_sizes = sum(each["contribution"] for each in sizes)
    if parts:
        reasons = _from_parts(parts, split, quality, of_sizes)
    else:
        reasons = _from_summaries(change, _service(both, metric), split, quality, of_sizes)
    if may_be_unchanged_for_same_users(row):
        reasons = [reason for reason in reasons if not reason.is_ranking]
    largest = max(reasons, key=lambda reason: reason.contribution / change, default=None)
    clauses = []
    # The ranking is never blamed without a word on the sizes that changed beside it.
    has_sizes = of_sizes / change >= (NEGLIGIBLE if largest is None or largest.is_ranking else _WORTH_NAMING)
    if has_sizes:
        clauses.append(f"{' and '.join(map(size_words, sizes))} can explain {_share(of_sizes / change)} of that")
    least = min(_WORTH_NAMING, of_sizes / change) if has_sizes else 0.0
    named = [largest] if largest and largest.contribution / change >= max(least, NEGLIGIBLE) else []
    if has_sizes:
        # Nor do the sizes stand alone where they leave a part to the ranking.
        named += [r for r in reasons if r.is_ranking and r not in named and r.contribution / change >= NEGLIGIBLE]
    for reason in named:
        share = reason.contribution / change
        offset = ", which other changes partly offset" if share > 1.005 else ""
        clauses.append(f"{_share(share)} of {'it' if clauses else 'that'} is {reason.words}{offset}")
    if has_sizes and not any(reason.is_ranking for reason in named):
        if 1 - (of_sizes + sum(reason.contribution for reason in reasons)) / change >= NEGLIGIBLE:
            clauses.append(f"the rest may be {quality(change)}")
        elif any(each["cause"] == "length" for each in sizes):
            # The stored rows do not say whether the hits were in the slots that came or went.
            clauses[-1] += f", though {quality(change)} is not ruled out"
    if not clauses:
        return f"{moved}, from {was} to {now}."
    unserved = _unserved(both, metric) if any(reason.is_ranking for reason in named) else ""
    return f"{moved}; {', and '.join(clauses)}.{unserved}"


def _changes_in_service(parts: Sequence[PartRow]) -> str:
    """A list that came or went is a fact, even where the score cannot show it."""
    verbs = {"lost_list": "lost their list", "gained_list": "gained a list"}
    found = [
        f"{counted(part['users'], 'user')} {verbs[part['cause']]}"
        for part in parts
        if part["cause"] in verbs and part["users"]
    ]
    return f" {' and '.join(found)}." if found else ""


def _unserved(both: Both, metric: Definition) -> str:
    """The users that a change in ranking is said to be for include those who have no list to rank."""
    was, now = both.overall
    if not _scores_0_without_list(both, metric) or now["users_served"] == now["users"]:
        return ""
    return (
        f" It has a list for {now['users_served']:,} of the {now['users']:,} users (earlier {was['users_served']:,} "
        f"of {was['users']:,}), and the others score 0."
    )


def _scores_0_without_list(both: Both, metric: Definition) -> bool:
    is_of_hits = isinstance(metric, MeanMetric) and metric.basis is Basis.HITS and not metric.is_own
    return is_of_hits and not any(row["requests"] for row in both.overall)


def _share(share: float) -> str:
    return "all" if share > 0.995 else _rounded(share)


def _from_parts(
    parts: Sequence[PartRow], segments: Sequence[SegmentRow], quality: _Words, of_sizes: float
) -> list[Reason]:
    """Users who left and users who joined are many and mostly cancel, so they count as one cause."""
    left, joined, lost, gained, same = parts
    rest = same["contribution"] - of_sizes
    who = left["contribution"] + joined["contribution"]
    turnover = f"who was scored: {counted(left['users'], 'user')} left, and {joined['users']:,} joined"
    return [
        Reason(_shift(segments, who) or turnover, who),
        Reason(f"{counted(lost['users'], 'user')} who lost their list", lost["contribution"]),
        Reason(f"{counted(gained['users'], 'user')} who gained a list", gained["contribution"]),
        Reason(
            f"{quality(rest)} "
            + (_place(segments, same["contribution"]) or f"for the same {counted(same['users'], 'user')}"),
            rest,
            is_ranking=True,
        ),
    ]


def _from_summaries(
    change: float, service: Reason | None, segments: Sequence[SegmentRow], quality: _Words, of_sizes: float
) -> list[Reason]:
    """Without per-user rows the causes are rougher: how many have a list, the mix of segments, and the rest."""
    if service and service.contribution / change > 0.5:
        return [service]
    if not segments:
        return []
    mix = max((mix_of(segments, name) for name in distinct(segments, "segment")), key=lambda mix: mix / change)
    place = _place(segments, change - mix) or "within segments"
    shift = [Reason(words, mix) for words in filter(None, [_shift(segments, mix)])]
    rest = change - mix - of_sizes
    return [*shift, Reason(f"{quality(rest)} {place}", rest, is_ranking=True)]


def _service(both: Both, metric: Definition) -> Reason | None:
    """Where a user without a list scores 0, a mean is the share who have one times the mean of those."""
    if not _scores_0_without_list(both, metric):
        return None
    was, now = (row["users_served"] / row["users"] for row in both.overall)
    of_served = [(row["value"] or 0) / share for row, share in zip(both.overall, (was, now), strict=True) if share]
    words = f"{'fewer' if now < was else 'more'} users having a list: {_rounded(now)}, from {_rounded(was)}"
    return Reason(words, (now - was) * sum(of_served) / (len(of_served) or 1))


def _shift(rows: Sequence[SegmentRow], amount: float) -> str | None:
    """The segment whose mix explains most of the amount, if one does, with a value that grew and one that shrank."""
    if not rows or abs(amount) < ROUNDING:
        return None
    segment = max(distinct(rows, "segment"), key=lambda name: mix_of(rows, name) / amount)
    if mix_of(rows, segment) / amount <= 0.5:
        return None
    by_weight = sorted(having(rows, segment=segment), key=lambda row: (row["mix"] or 0) / amount, reverse=True)
    grown = [row for row in by_weight if row["later_share"] > row["earlier_share"]]
    shrunk = [row for row in by_weight if row["later_share"] < row["earlier_share"]]
    shares = (
        f"{row['segment_value']} from {_rounded(row['earlier_share'])} to {_rounded(row['later_share'])}"
        for row in grown[:1] + shrunk[:1]
    )
    return f"a shift in the mix of {segment} ({', '.join(shares)})"


def _place(rows: Sequence[SegmentRow], amount: float) -> str | None:
    """The one segment value that holds most of the amount, and far more of it than its size would."""
    if abs(amount) < ROUNDING:
        return None
    totals = {segment: within_of(rows, segment) for segment in distinct(rows, "segment")}
    found = []
    for row in rows:
        within, total, size = (
            row["within"] or 0,
            totals[row["segment"]],
            (row["earlier_share"] + row["later_share"]) / 2,
        )
        if min(within / amount, total / amount) > 0.5 and within / total > (1 + size) / 2 + ROUNDING and size < 1:
            found.append((min(within / total, 1) - size, f"in {row['segment']} {row['segment_value']}"))
    return max(found)[1] if found else None


def _quality(metric: Definition, has_faulty_lists: bool, change: float) -> str:
    is_better = (change < 0) == metric.lower_is_better
    if has_faulty_lists and not is_better:
        return "worse lists"
    if metric.basis is Basis.HITS:
        return f"{'better' if is_better else 'worse'} ranking"
    return f"{'higher' if change > 0 else 'lower'} scores"


def _rounded(share: float) -> str:
    return percent(share, decimals=0 if share >= 0.1 or not share else 1)
