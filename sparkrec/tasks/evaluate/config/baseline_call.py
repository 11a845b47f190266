"""The config of `baseline`."""

from sparkrec.config import kinds, limits
from sparkrec.config.common import TaskConfig, Zoned
from sparkrec.config.options import Option
from sparkrec.config.source import Source, SourceLike
from sparkrec.tasks.evaluate.config.baseline import Baseline, as_baseline
from sparkrec.tasks.evaluate.config.exclude import Exclude
from sparkrec.tasks.evaluate.config.settings import Settings


class BaselineConfig(Zoned, TaskConfig):
    """Return a baseline's top k as the columns `user_id` and `items`, for every user in train and in `users`.

    >>> train = spark.sql("SELECT * FROM VALUES (1, 7), (2, 7), (2, 8) AS t(user_id, item_id)")
    >>> sparkrec.baseline("popular", train, k=2).first()["items"]
    [7, 8]
    """

    kind: Option[str | Baseline, Baseline] = Option(
        kinds.in_python_only(lambda _, kind: as_baseline(kind)),
        'A `Baseline`, or the name of a kind such as "popular".',
        kw_only=False,
    )
    train: Option["SourceLike", Source] = Option(
        kinds.SOURCE, "The events that the baseline is built from.", kw_only=False
    )
    users: Option["SourceLike | None", Source | None] = Option(
        kinds.SOURCE, "Users who also get a list, in addition to those in train.", default=None
    )
    k: Option[int, int] = Option(kinds.whole(1, limits.MAX_K), "The length of the lists.", default=10)
    exclude: Option[Exclude | None, Exclude] = Option(
        Settings.exclude.kind, "Items to leave out of the lists.", default=None
    )
