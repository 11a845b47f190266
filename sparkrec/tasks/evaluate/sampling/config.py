"""The config of `sample_candidates`."""

from collections.abc import Mapping
from typing import Any

from sparkrec.config import kinds
from sparkrec.config.common import TaskConfig
from sparkrec.config.options import Option
from sparkrec.config.source import Source, SourceLike
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.sampling.plan import MAX_NEGATIVES, WAYS, Sampling


class SamplingConfig(TaskConfig):
    """Draw a table for `candidates=`: each user's relevant items, and sampled items that the user never had.

    It has a row per user and item, under the names in `columns`. Where the truth has a named request, each request
    gets a draw of its own.

    >>> train = spark.sql("VALUES (1, 7), (2, 8), (2, 9) AS t(user_id, item_id)")
    >>> truth = spark.sql("SELECT 1 AS user_id, 8 AS item_id")
    >>> sorted(row.item_id for row in sparkrec.sample_candidates(truth, train, negatives=1).collect())
    [8, 9]
    """

    truth: Option["SourceLike", Source] = Option(
        kinds.SOURCE, "The ground truth: the items that users really chose.", kw_only=False
    )
    train: Option["SourceLike", Source] = Option(
        kinds.SOURCE, "The training events, from whose items the negatives are sampled.", kw_only=False
    )
    negatives: Option[int, int] = Option(
        kinds.whole(1, MAX_NEGATIVES),
        "How many negatives to sample for each user. A user gets fewer only if too few items are eligible.",
        default=Sampling.negatives,
        kw_only=False,
    )
    by: Option[str, str] = Option(
        kinds.choice(WAYS),
        "How to sample the negatives. With popularity, an item's chance is proportional to its number of users in "
        "train.",
        default=Sampling.by,
        kw_only=False,
    )
    seed: Option[int, int] = Option(
        kinds.SEED, "The random seed. The same seed and data give the same table.", default=Sampling.seed, kw_only=False
    )
    threshold: Option[float | None, float | None] = Option(
        Settings.threshold.kind, Settings.threshold.help, default=None
    )
    gains: Option[Mapping[Any, float] | None, Mapping[str, float]] = Option(
        Settings.gains.kind, Settings.gains.help, default=None
    )
