"""Seeded recommendations and truth, as Parquet or Delta."""

from dataclasses import dataclass
from pathlib import Path

from pyspark.sql import SparkSession

CATALOGUE = 50_000
CUTOFFS = (10, 20, 100)
METRICS = ("map", "ndcg", "recall", "precision")


@dataclass(frozen=True)
class Workload:
    """`shape` is rows, arrays, ranks, shuffled, text (ids), tied (scores), bot, or sparse (truth for one in ten).

    Only `ranks` and `sparse_ranks` have a rank in place of a score.
    """

    folder: Path
    users: int = 200_000
    length: int = 100
    shape: str = "rows"
    format: str = "parquet"

    @property
    def recs(self) -> str:
        return str(self.folder / f"{self.shape}-{self.users}x{self.length}-{self.format}" / "recs")

    @property
    def truth(self) -> str:
        return str(Path(self.recs).with_name("truth"))

    def write(self, spark: SparkSession) -> "Workload":
        if any(Path(self.truth, mark).exists() for mark in ("_SUCCESS", "_delta_log")):
            return self
        files = max(4, self.users * self.length // 5_000_000)
        users = spark.range(self.users, numPartitions=files).selectExpr("id AS user_id")
        places = users.selectExpr("user_id", f"explode(sequence(0, {self.length - 1})) AS place")
        score = (
            "1D" if self.shape == "tied" else f"1 - (place + pmod(hash(user_id, place), 1000) / 1001) / {self.length}"
        )
        recs = places.selectExpr("user_id", f"{_item('place')} AS item_id", f"{score} AS score", "place + 1 AS rank")
        # From 1 to 21 items for each user, some of them early in the list and some not in it.
        draws = users.selectExpr("user_id", "explode(sequence(0, pmod(hash(user_id, 1), 21))) AS draw")
        place = "draw + 21 * int(pow(pmod(hash(user_id, draw, 2), 1000) / 1000, 2) * 40)"
        truth = draws.selectExpr("user_id", f"{_item(place)} AS item_id")
        if self.shape.startswith("sparse"):
            truth = truth.where("pmod(hash(user_id, 5), 10) = 0")
        if self.shape == "bot":
            bot = ("-1L AS user_id", "int(id * 7) AS item_id")
            recs = recs.union(spark.range(100_000).selectExpr(*bot, "double(hash(id)) AS score", "int(id) AS rank"))
            truth = truth.union(spark.range(1_000_000).selectExpr(*bot))
        if self.shape == "text":
            ids = ("sha2(string(user_id), 256) AS user_id", "lpad(string(item_id), 10, '0') AS item_id")
            recs, truth = recs.selectExpr(*ids, "score", "rank"), truth.selectExpr(*ids)
        if self.shape == "shuffled":
            recs = recs.selectExpr("*", "hash(user_id, item_id) AS lot")
            recs = recs.repartition(files, "lot").sortWithinPartitions("lot").drop("lot")
        if self.shape == "arrays":
            items = f"transform(sequence(0, {self.length - 1}), place -> {_item('place')}) AS items"
            recs = users.selectExpr("user_id", items)
        recs.drop("score" if self.shape.endswith("ranks") else "rank").write.save(self.recs, self.format, "overwrite")
        truth.write.save(self.truth, self.format, "overwrite")
        return self


def _item(place: str) -> str:
    """A stride that shares no factor with the catalogue's size comes to no item twice."""
    stride = "(pmod(hash(user_id, 3), 5000) * 10L + 7)"
    return f"int(pmod(hash(user_id, 4) + ({place}) * {stride}, {CATALOGUE}))"
