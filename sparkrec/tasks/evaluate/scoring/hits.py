"""Finds where each list holds a relevant item. Everything after this reads these few rows, not the lists."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from sparkrec.data.ids import TEXT
from sparkrec.data.keys import Keys
from sparkrec.data.segments import Segments
from sparkrec.engine.cache import Cache
from sparkrec.engine.schema import Schema
from sparkrec.metrics.kinds import OF_TOP_ITEMS, Basis
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.aligned import Aligned
from sparkrec.tasks.evaluate.prepare.train import Train
from sparkrec.tasks.evaluate.reading.recommendations import DOUBT_COLUMNS
from sparkrec.tasks.evaluate.scoring.one_pass import LIST_COUNTS, OnePass, doubt_columns
from sparkrec.tasks.evaluate.scoring.relevant import TRUTH_COUNTS, is_graded
from sparkrec.tasks.evaluate.scoring.scores import REQUEST, SEGMENTS, WHOSE
from sparkrec.tasks.evaluate.scoring.shortcuts import Shortcut, choose_shortcut

# One list in so many keeps its text ids, for the check of ids that nearly match.
SAMPLE_ONE_IN = 20

_NO_GAINS = {"gain": "1D", "gain_exp": "1D"} | dict.fromkeys(("ideal", "ideal_exp"), "CAST(NULL AS ARRAY<DOUBLE>)")

_ABOUT_THE_LIST = {
    **WHOSE,
    "counts": "Whether the list counts towards the means",
    "n_relevant": "How many items are relevant",
    "length": "How many items the list has",
}
HIT_LISTS = Schema(
    "model, and user or request that it or the truth has; rows with a NULL user only count what lacks one",
    {
        **_ABOUT_THE_LIST,
        **dict.fromkeys(LIST_COUNTS, "As in the `LISTS`; NULL without a list"),
        "repeated_items": "How many of the list's items repeat an earlier one",
        **dict.fromkeys(TRUTH_COUNTS, "As `relevant_items` counts it; NULL without truth"),
        "n_found": "How many hits the list has",
        "logged_by": "How many models logged the request; NULL where no model has a log",
        "is_answered": "Whether any model but a baseline has a list for the request; true where no model has a log",
        "repeating_list": "The items of a list that has repeats",
    },
    optional={
        **REQUEST,
        **SEGMENTS,
        **dict.fromkeys(DOUBT_COLUMNS, "As in the `LISTS`, where any model has it"),
        "sampled_items": "Where text ids were gathered: the items of one list in `SAMPLE_ONE_IN`",
        "is_only_counted": "With a sparse truth: whether the list's rows were counted, but its items not gathered",
        "top": "The items up to the greatest k, where a later step reads them",
        "relevant": "The relevant items, where a later step reads every item",
        "had": "With train: those of `top` that the user had there",
        "found": "For metrics of history: the hits",
        "n_repeat": "For metrics of history: how many relevant items the user had in train",
    },
)
# A hit's row holds nothing that grows with the list, so memory grows with the rows and not with their square.
HIT_STEPS = Schema(
    "position at which a list's hits go up, and one for position 0",
    {
        **_ABOUT_THE_LIST,
        "position": "Counted from 1",
        "is_tied": "Whether another item has the hit's score",
        "distinct_items": "For a list with repeats: how many distinct items it has at each cut-off",
        "gain": "The hit's grade, as a share of the user's best",
        "gain_exp": "The same for exponential gains",
        "ideal": "The best DCG at each cut-off; NULL where all gains are 1",
        "ideal_exp": "The same for exponential gains",
    },
    optional=REQUEST | SEGMENTS,
)


@dataclass(frozen=True)
class Hits:
    """The one pass over the recommendations: `both` has the columns of the `HIT_LISTS` and of the `HIT_STEPS`.

    `kept` names the columns that `lists` has only because this evaluation reads them.
    """

    both: DataFrame
    lists: DataFrame
    steps: DataFrame
    keys: Keys
    segments: Segments
    kept: frozenset[str]


def find_hits(aligned: Aligned, segments: Segments, train: Train | None, settings: Settings, cache: Cache) -> Hits:
    kept = _kept_of_lists(doubt_columns(aligned.models), settings, has_train=train is not None)
    shortcut = choose_shortcut(aligned, settings, reads_item_ids="top" in kept)
    kept["repeating_list"] = "if(repeated_items > 0, items, NULL)"
    if aligned.keys.item == TEXT and shortcut is not Shortcut.HASHED_ITEMS:
        kept["sampled_items"] = f"if(pmod(xxhash64({', '.join(aligned.keys.unit)}), {SAMPLE_ONE_IN}) = 0, items, NULL)"
    if shortcut is Shortcut.SPARSE_TRUTH:
        kept["is_only_counted"] = "false"
    one_pass = OnePass(aligned, segments, train, settings, kept)
    ways = {Shortcut.HASHED_ITEMS: one_pass.by_hash, Shortcut.SPARSE_TRUTH: one_pass.with_sparse_truth}
    both = ways.get(shortcut, one_pass.whole)(cache)
    named = [*aligned.keys.unit, *segments.columns]
    return Hits(
        both,
        HIT_LISTS.select(both.where("position = 0"), *named, *kept),
        HIT_STEPS.select(both, *named, **({} if is_graded(aligned.truth, settings) else _NO_GAINS)),
        aligned.keys,
        segments,
        frozenset(kept),
    )


def _kept_of_lists(doubts: Sequence[str], settings: Settings, *, has_train: bool) -> dict[str, str]:
    """What later steps will read of each list. Nothing else is kept, since lists are long."""
    kept = {name: name for name in doubts if settings.reads_lists}
    top = f"coalesce(slice(items, 1, {settings.k.greatest}), array())"
    if has_train or settings.control or settings.reads(*OF_TOP_ITEMS, Basis.JUDGED):
        kept["top"] = top
    if settings.reads_every_item:
        kept |= {"top": top, "relevant": "relevant"}
    if has_train:
        kept["had"] = f"coalesce(array_intersect({top}, seen), array())"
    if settings.reads(Basis.HISTORY):
        kept |= {"found": "found", "n_repeat": "greatest(size(array_intersect(relevant, seen)), 0)"}
    return kept
