"""Chooses a faster way through large inputs, from a look at their first rows. The scores are the same either way."""

from enum import Enum, auto

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sparkrec.data.ids import TEXT
from sparkrec.data.layout import item_rows
from sparkrec.engine.frames import aggregate, union
from sparkrec.engine.scans import columnar_bytes
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.prepare.aligned import Aligned
from sparkrec.tasks.evaluate.reading.recommendations import SCORED_ROWS

# Below this, looking takes about as long as a shortcut saves.
LARGE_FROM_BYTES = 32 * 2**20
# From here on, it takes a fiftieth of the run or less. Before that, the truth's size must hint that it is sparse.
_ALWAYS_LOOK_FROM_BYTES = 512 * 2**20
_SMALL_TRUTH = 0.02
_FIRST_ROWS = 20_000
_MOST_WITH_TRUTH = 0.5
_MOST_TIED = 0.01


class Shortcut(Enum):
    NONE = auto()
    # Only the lists of users with truth are gathered. The others are counted, which is much cheaper.
    SPARSE_TRUTH = auto()
    # Text items are gathered as 64-bit hashes. The few lists that need the text itself are then read again.
    HASHED_ITEMS = auto()


def choose_shortcut(aligned: Aligned, settings: Settings, *, reads_item_ids: bool) -> Shortcut:
    """Both shortcuts read a source twice, so they are only for rows that come straight from columnar files."""
    models, keys, truth = aligned.given_models, aligned.keys, aligned.truth
    may_skip = not (keys.request or truth.is_in_lists or settings.reads_every_list)
    may_hash = keys.item == TEXT and len(models) == len(aligned.models)
    may_hash = may_hash and not (reads_item_ids or settings.ordered_truth)
    are_rows = models and not any(model.layout.array or model.layout.column("model") for model in models)
    if not (are_rows and (may_skip or may_hash)):
        return Shortcut.NONE
    size = columnar_bytes(union(model.given_rows.selectExpr("1") for model in models)) or 0
    if size < LARGE_FROM_BYTES:
        return Shortcut.NONE
    layout = models[0].layout
    # In one partition, Spark opens no more files than it takes, and groups the rows without a shuffle.
    first = layout.input.frame.coalesce(1).limit(_FIRST_ROWS)
    rows = item_rows(layout, first, keys, SCORED_ROWS, score=str(layout.merit_sql()), is_excluded="false")
    may_skip = may_skip and _is_worth_a_look(size, columnar_bytes(truth.given_rows))
    if may_skip and _few_have_truth(rows, truth.given_rows):
        return Shortcut.SPARSE_TRUTH
    return Shortcut.HASHED_ITEMS if may_hash and _few_tie(rows, list(layout.owner(keys))) else Shortcut.NONE


def _is_worth_a_look(lists_bytes: float, truth_bytes: float | None) -> bool:
    if truth_bytes is None:
        return False
    return lists_bytes >= _ALWAYS_LOOK_FROM_BYTES or truth_bytes <= _SMALL_TRUTH * lists_bytes


def _few_have_truth(rows: DataFrame, truth: DataFrame) -> bool:
    """Where none of them has, the checks of the lists could be left with too few to judge by."""
    users = rows.selectExpr("collect_set(user) AS users").selectExpr("explode(users) AS user", "size(users) AS users")
    both = truth.select("user").join(F.broadcast(users), "user")
    share = both.selectExpr("try_divide(size(collect_set(user)), max(users))").collect()[0][0]
    return share is not None and share <= _MOST_WITH_TRUTH


def _few_tie(rows: DataFrame, unit: list[str]) -> bool:
    """A repeated item counts as a tie, since its list needs the text too."""
    distinct = "least(size(collect_set(score)), size(collect_set(item))) AS distinct"
    lists = aggregate(rows.where("item IS NOT NULL AND score IS NOT NULL"), unit, "count(*) AS rows", distinct)
    share = lists.selectExpr("1 - try_divide(sum(`distinct`), sum(rows))").collect()[0][0]
    return share is not None and share <= _MOST_TIED
