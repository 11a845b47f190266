"""Compares two runs, from Python."""

from sparkrec.api.result import Result
from sparkrec.engine.errors import reading
from sparkrec.errors import ConfigError
from sparkrec.store.load import RunData
from sparkrec.tasks.compare.change import Change
from sparkrec.tasks.compare.explanation import explain_change
from sparkrec.tasks.compare.pair import RunPair


def compare(earlier: Result, later: Result) -> Change:
    """Say how the scores moved from one run to another, and why. The runs need not be stored.

    >>> truth = spark.sql("SELECT explode(sequence(1, 40)) AS user_id, 8 AS item_id")
    >>> lists = spark.sql("SELECT explode(sequence(1, 40)) AS user_id, array(8) AS items")
    >>> earlier = sparkrec.evaluate({"als": lists}, truth, metrics="ndcg")
    >>> later = sparkrec.evaluate({"als": lists.where("user_id <= 20")}, truth, metrics="ndcg")
    >>> sparkrec.compare(earlier, later).sentence
    'als: ndcg@10 fell by 50%; all of that is 20 users who lost their list.'
    """
    pair = RunPair(data_of("earlier", earlier), data_of("later", later))
    with reading():
        return Change(later.spark, explain_change(pair))


def data_of(name: str, result: object) -> RunData:
    if not isinstance(result, Result):
        raise ConfigError(
            f"`{name}` must be a result, as `evaluate` and `load_run` return it, not {type(result).__name__}. "
            "For a stored run, give sparkrec.load_run(spark, LOCATION, run_id=...)."
        )
    return result.data
