"""The config of `baseline`."""

from sparkrec.config import kinds, limits
from sparkrec.config.common import TaskConfig, Zoned
from sparkrec.config.options import Option
from sparkrec.config.source import Source, SourceLike
from sparkrec.tasks.evaluate.config.baseline import Baseline, as_baseline
from sparkrec.tasks.evaluate.config.exclude import Exclude
from sparkrec.tasks.evaluate.config.settings import Settings


class BaselineConfig(Zoned, TaskConfig):
    """A baseline's top k as `user_id` and `items`, for everyone in train and in `users`.

    >>> train = spark.sql("SELECT * FROM VALUES (1, 7), (2, 7), (2, 8) AS t(user_id, item_id)")
    >>> sparkrec.baseline("popular", train, k=2).first()["items"]
    [7, 8]
    """

    kind: Option[str | Baseline, Baseline] = Option(
        kinds.in_python_only(lambda _, kind: as_baseline(kind)), "A baseline, or its kind.", kw_only=False
    )
    train: Option["SourceLike", Source] = Option(kinds.SOURCE, "The events that it is built from.", kw_only=False)
    users: Option["SourceLike | None", Source | None] = Option(
        kinds.SOURCE, "Further users who get a list.", default=None
    )
    k: Option[int, int] = Option(kinds.whole(1, limits.MAX_K), "The length of the lists.", default=10)
    exclude: Option[Exclude | None, Exclude] = Option(
        Settings.exclude.kind, "Items to leave out of the lists.", default=None
    )
