"""The config of `position_bias`."""

from sparkrec.config import kinds
from sparkrec.config.common import TaskConfig
from sparkrec.config.options import Option
from sparkrec.config.source import Source, SourceLike


class PositionBiasConfig(TaskConfig):
    """Estimate how often each slot of a list is looked at, from a log whose order was shuffled.

    The result has the table `position_bias`, with each slot's click rate divided by the first slot's. Give the result
    to `evaluate` as its `position_bias`.

    >>> log = spark.sql("SELECT * FROM VALUES (1, 1), (1, 1), (2, 1), (2, 0) AS t(position, click)")
    >>> [row.value for row in sparkrec.position_bias(log).table("position_bias").collect()]
    [1.0, 0.5]
    """

    log: Option["SourceLike", Source] = Option(
        kinds.SOURCE,
        "A row per item shown, with its position from 1 and a click column, or a relevance or reward that is above 0 "
        "for a click. It may have a user, a request and an item.",
        kw_only=False,
    )
