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

    truth: Option["SourceLike", Source] = Option(kinds.SOURCE, "What the users really chose.", kw_only=False)
    train: Option["SourceLike", Source] = Option(kinds.SOURCE, "Earlier events, whose items are drawn.", kw_only=False)
    negatives: Option[int, int] = Option(
        kinds.whole(1, MAX_NEGATIVES),
        "How many to draw for each user. Only a user who may not have that many items gets fewer.",
        default=Sampling.negatives,
        kw_only=False,
    )
    by: Option[str, str] = Option(
        kinds.choice(WAYS),
        "With popularity, an item's chance is in proportion to its users in train.",
        default=Sampling.by,
        kw_only=False,
    )
    seed: Option[int, int] = Option(
        kinds.SEED, "The same seed and data give the same table.", default=Sampling.seed, kw_only=False
    )
    threshold: Option[float | None, float | None] = Option(
        Settings.threshold.kind, Settings.threshold.help, default=None
    )
    gains: Option[Mapping[Any, float] | None, Mapping[str, float]] = Option(
        Settings.gains.kind, Settings.gains.help, default=None
    )
