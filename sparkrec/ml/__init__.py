"""Tuning with `pyspark.ml`: `TopK` makes each user's list from the whole catalogue, and `Evaluator` scores it."""

from sparkrec.ml.evaluator import Evaluator
from sparkrec.ml.top_k import TopK, TopKModel

__all__ = ["Evaluator", "TopK", "TopKModel"]
