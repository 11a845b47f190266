"""What a careful user would write in Spark SQL in place of sparkrec: the same figures, without checks or intervals."""

import math
from collections.abc import Sequence
from typing import Any

from pyspark.sql import DataFrame, Row

Means = dict[tuple[str, int], float]


def _query(text: str, **frames: DataFrame) -> DataFrame:
    for name, frame in frames.items():
        frame.createOrReplaceTempView(name)
    return frame.sparkSession.sql(text)


def top(recs: DataFrame, k: int) -> DataFrame:
    """The rows of each user's top k, with their `rank`."""
    numbered = "row_number() OVER (PARTITION BY user_id ORDER BY score DESC) AS rank"
    return (recs if "rank" in recs.columns else recs.selectExpr("user_id", "item_id", numbered)).where(f"rank <= {k}")


def user_scores(recs: DataFrame, truth: DataFrame, cutoffs: Sequence[int]) -> DataFrame:
    """Each user's precision, recall, AP and NDCG, in columns such as `ndcg_10`."""
    discounts = [1 / math.log2(position + 1) for position in range(1, max(cutoffs) + 1)]
    best_dcg = ", ".join(f"{sum(discounts[:n])}D" for n in range(1, len(discounts) + 1))
    sums = ", ".join(
        f"count_if(rank <= {k}) AS hits_{k}, sum(if(rank <= {k}, number / rank, 0)) AS precisions_{k}, "
        f"sum(if(rank <= {k}, 1 / log2(rank + 1), 0)) AS dcg_{k}"
        for k in cutoffs
    )
    scores = ", ".join(
        f"nvl(hits_{k}, 0) / {k} AS precision_{k}, nvl(hits_{k}, 0) / size(liked) AS recall_{k}, "
        f"nvl(precisions_{k}, 0) / least(size(liked), {k}) AS map_{k}, "
        f"nvl(dcg_{k}, 0) / array({best_dcg})[least(size(liked), {k}) - 1] AS ndcg_{k}"
        for k in cutoffs
    )
    return _query(
        f"""WITH people AS (SELECT user_id, collect_set(item_id) AS liked FROM truth GROUP BY user_id),
        hits AS (
            SELECT user_id, rank, row_number() OVER (PARTITION BY user_id ORDER BY rank) AS number
            FROM tops JOIN people USING (user_id) WHERE array_contains(liked, item_id)
        )
        SELECT user_id, {scores}
        FROM people LEFT JOIN (SELECT user_id, {sums} FROM hits GROUP BY user_id) USING (user_id)""",
        tops=top(recs, max(cutoffs)),
        truth=truth,
    )


def ranking(recs: DataFrame, truth: DataFrame, cutoffs: Sequence[int]) -> Means:
    figures = [(metric, k) for metric in ("map", "ndcg", "recall", "precision") for k in cutoffs]
    [means] = user_scores(recs, truth, cutoffs).selectExpr(*(f"avg({name}_{k})" for name, k in figures)).collect()
    return dict(zip(figures, means, strict=True))


def _popular_items(events: DataFrame, n: int) -> str:
    """An array literal of the items that most users had."""
    text = f"SELECT item_id FROM events GROUP BY item_id ORDER BY count(DISTINCT user_id) DESC LIMIT {n}"
    return f"array({', '.join(repr(row.item_id) for row in _query(text, events=events).collect())})"


def _for_everyone(items: str, truth: DataFrame) -> DataFrame:
    listed = truth.select("user_id").distinct().selectExpr("user_id", f"posexplode({items}) AS (place, item_id)")
    return listed.selectExpr("user_id", "item_id", "place + 1 AS rank")


def backtest(events: DataFrame, cuts: Sequence[str], days: int) -> list[Means]:
    """The ten most popular items at each cut, against the days after it."""
    found = []
    for cut in cuts:
        truth = events.where(f"timestamp >= '{cut}' AND timestamp < date_add('{cut}', {days})")
        lists = _for_everyone(_popular_items(events.where(f"timestamp < '{cut}'"), 10), truth)
        found.append(ranking(lists, truth, [10]))
    return found


def whole_job(lists: DataFrame, events: DataFrame, cut: str) -> list[Row]:
    """A model against the popular items, both without what each user had: the means, and the spread of their gap."""
    train, pair = events.where(f"timestamp < '{cut}'"), ["user_id", "item_id"]
    truth = events.where(f"timestamp >= '{cut}'").join(train, pair, "anti").cache()

    def scores(recs: DataFrame) -> DataFrame:
        return user_scores(recs.join(train, pair, "anti").selectExpr(*pair, "-rank AS score"), truth, [10])

    ours, theirs = scores(lists), scores(_for_everyone(_popular_items(train, 30), truth))
    moments = ", ".join(f"avg(a.{c}), avg(b.{c}), var_samp(a.{c} - b.{c})" for c in ours.columns[1:])
    return _query(f"SELECT {moments} FROM a JOIN b USING (user_id)", a=ours, b=theirs).collect()


def ab_test(events: DataFrame) -> list[Row]:
    """Each arm's means and variances, with revenue also capped at its 99th percentile."""
    users = _query(
        """SELECT min(arm) AS arm, count_if(event = 'impression') AS impressions, count_if(event = 'click') AS clicks,
            count_if(event = 'purchase') AS orders, sum(if(event = 'purchase', revenue, 0)) AS revenue
        FROM events GROUP BY user_id HAVING min(arm) = max(arm)""",
        events=events,
    ).cache()
    [(cap,)] = _query("SELECT percentile(revenue, 0.99) FROM users WHERE revenue > 0", users=users).collect()
    measures = ("impressions", "clicks", "orders", "sign(orders)", "revenue", f"least(revenue, {cap})")
    moments = ", ".join(f"avg({each}), var_samp({each})" for each in measures)
    ratios = "covar_samp(clicks, impressions), covar_samp(orders, clicks)"
    return _query(f"SELECT arm, count(*), {moments}, {ratios} FROM users GROUP BY arm", users=users).collect()


def monitor(lists: DataFrame, earlier: DataFrame) -> list[Any]:
    """The fill rate, the churn, the share of the commonest list, and the entropy."""
    gather = "SELECT user_id, sort_array(collect_set(item_id)) AS items FROM tops GROUP BY user_id"
    now, then = _query(gather, tops=top(lists, 10)).cache(), _query(gather, tops=top(earlier, 10))
    churn = "1 - size(array_intersect(now.items, past.items)) / greatest(size(now.items), size(past.items))"
    queries = (
        f"SELECT avg(size(now.items) / 10), avg({churn}) FROM now LEFT JOIN past USING (user_id)",
        "SELECT max(n) / sum(n) FROM (SELECT count(*) AS n FROM now GROUP BY items)",
        "SELECT log2(sum(n)) - sum(n * log2(n)) / sum(n) "
        "FROM (SELECT count(*) AS n FROM (SELECT explode(items) AS item FROM now) GROUP BY item)",
    )
    return [_query(text, now=now, past=then).collect() for text in queries]


def off_policy(log: DataFrame, lists: DataFrame) -> list[Row]:
    """The per-user moments behind IPS and SNIPS."""
    return _query(
        """WITH weighted AS (
            SELECT log.user_id, reward, if(lists.user_id IS NULL, 0, 1 / propensity) AS weight
            FROM log LEFT JOIN lists
            ON log.user_id = lists.user_id AND log.item_id = lists.item_id AND position = rank
        )
        SELECT avg(n), avg(w), avg(wr), avg(r), var_samp(w), var_samp(wr), covar_samp(w, wr), covar_samp(n, wr) FROM (
            SELECT count(*) AS n, sum(weight) AS w, sum(weight * reward) AS wr, sum(reward) AS r
            FROM weighted GROUP BY user_id
        )""",
        log=log,
        lists=lists,
    ).collect()


def split(events: DataFrame, cut: str) -> tuple[DataFrame, DataFrame]:
    return events.where(f"timestamp < '{cut}'"), events.where(f"timestamp >= '{cut}'")
