"""Generates a small shop: its customers, their ratings, two models and an A/B test. Hashes stand in for chance."""

from importlib import resources
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

from sparkrec.errors import ConfigError

_USERS, _ITEMS, _DAYS = 800, 150, 56
_CATEGORIES = "array('fruit', 'bread', 'cheese', 'tea', 'sweets', 'soap')"
_FIRST_DAY = "TIMESTAMP '2026-07-07 00:00:00Z'"


def _chance(*keys: str) -> str:
    return f"(pmod(xxhash64({', '.join(keys)}), 1000000) / 1e6)"


def job_template() -> str:
    return resources.files(__package__).joinpath("demo.yaml").read_text("utf-8")


def check_folder(folder: Path) -> None:
    job = folder / "job.yaml"
    is_ours = job.is_file() and job.read_text(errors="replace").startswith(job_template().splitlines()[0])
    if folder.exists() and not is_ours and (not folder.is_dir() or any(folder.iterdir())):
        raise ConfigError(f"{folder} holds something other than an earlier demo. Give another folder with --output.")


def write_demo(spark: SparkSession, folder: Path) -> Path:
    """Returns the job file, whose paths are relative to the working directory as `folder` is."""
    folder.mkdir(parents=True, exist_ok=True)
    job = folder / "job.yaml"
    job.write_text(job_template().replace("FOLDER", str(folder).replace("'", "''")), encoding="utf-8")
    for name, frame in shop(spark).items():
        frame.coalesce(1).write.mode("overwrite").parquet(str((folder / "data" / name).resolve()))
    return job


def shop(spark: SparkSession) -> dict[str, DataFrame]:
    users = spark.range(_USERS, numPartitions=1).selectExpr(
        "id AS user_id",
        "CASE WHEN id % 50 = 0 THEN 'Iceland' ELSE array('Korea', 'Brazil', 'Kenya')[int(id % 3)] END AS country",
    )
    items = spark.range(_ITEMS, numPartitions=1).selectExpr("id AS item_id", f"{_CATEGORIES}[int(id % 6)] AS category")
    liking = f"0.5 * int(item_id % 6 = user_id % 7 % 6) + 0.5 * {_chance('1', 'user_id', 'item_id')}"
    pairs = users.crossJoin(items).selectExpr("user_id", "item_id", f"{liking} AS liking")
    keenness = f"(0.1 + {_chance('2', 'user_id')})"
    ratings = pairs.where(
        f"{_chance('3', 'user_id', 'item_id')} < {keenness} * (0.02 + pow(liking, 2) * 0.9 + 2 / (item_id + 4))"
    )

    def model(seed: str, noise: float) -> DataFrame:
        error = f"{noise} * ({_chance(seed, 'user_id', 'item_id')} - 0.5)"
        return pairs.where("user_id % 40 != 7").selectExpr(
            "user_id", "item_id", f"1.5 + 3.5 * liking + {error} AS score"
        )

    return {
        "users": users,
        "items": items,
        "ratings": ratings.selectExpr(
            "user_id",
            "item_id",
            f"least(round(0.7 + 3.5 * liking + 1.6 * {_chance('4', 'user_id', 'item_id')}), 5) AS rating",
            f"{_FIRST_DAY} + {_chance('5', 'user_id', 'item_id')} * INTERVAL {_DAYS} DAYS AS timestamp",
        ),
        "champion": model("6", 3.0),
        "candidate": model("7", 1.5),
        "clicks": _clicks(spark),
    }


def _clicks(spark: SparkSession) -> DataFrame:
    """Half-way through, half of the users get the candidate, whose recommendations are clicked more."""
    slots = spark.range(2000 * 6 * 10, numPartitions=1).selectExpr(
        "id",
        "id DIV 60 AS user_id",
        "id DIV 10 AS visit_id",
        "id % 2 = 0 AS recommended",
        f"pmod(hash(id), {_ITEMS}) AS item_id",
    )
    day = f"(visit_id % 6 + {_chance('8', 'visit_id')}) / 6 * {_DAYS}"
    arm = f"if({day} < {_DAYS // 2}, NULL, if({_chance('9', 'user_id')} < 0.5, 'control', 'candidate'))"
    placed = slots.selectExpr("*", f"{_FIRST_DAY} + {day} * INTERVAL 1 DAY AS timestamp", f"{arm} AS arm")
    keenness = f"(0.1 + 3.6 * pow({_chance('10', 'user_id')}, 3))"
    appeal = f"if(recommended, if(arm = 'candidate', 0.24, 0.16), 0.1) * {keenness}"
    steps = "stack(4, 'impression', 1e9, 'click', 1D, 'zoom', 0.5D, 'purchase', 0.3D) AS (event, reach)"
    events = placed.selectExpr("*", steps).where(f"{_chance('11', 'id')} < reach * {appeal}")
    return events.selectExpr(
        "user_id",
        "timestamp",
        "event",
        "recommended",
        "item_id",
        "visit_id",
        "arm",
        "if(event = 'purchase', visit_id, NULL) AS order_id",
        "if(event = 'purchase', 1 + item_id % 2, NULL) AS quantity",
        "if(event = 'purchase', 10D + item_id % 15, NULL) AS price",
    )
