"""Frames and dicts that a caller passes are read as the values that they hold."""

import uuid
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import sparkrec
from sparkrec import InputError, Source
from sparkrec.config.source import is_score_dict
from sparkrec.data.ids import loose_id_sql
from sparkrec.data.numbers import number_sql
from sparkrec.data.read import Reader
from tests.data.test_files import read_lists
from tests.support import frame, value_of

ID = uuid.UUID(int=7)
# A column's values in pandas; its type in Spark, and its values there.
COLUMNS = {
    "numpy ints": ([[np.int64(5)], None], "array<bigint>", [[5], None]),
    "sets": ([{7, 5}, set()], "array<bigint>", [[5, 7], []]),
    "bands": (pd.cut([20, np.nan], [0, 30]), "string", ["(0, 30]", None]),
    "months": (pd.period_range("2026-01", periods=2, freq="M"), "string", ["2026-01", "2026-02"]),
    "uuids": ([ID, None], "string", [str(ID), None]),
    "hashes": (np.array([2**63 + 5, 7], "uint64"), "decimal(38,0)", [Decimal(2**63 + 5), Decimal(7)]),
    "narrow": (np.array([0.5, np.nan], "float32"), "float", [0.5, None]),
    "narrow arrays": ([np.array([0.5], "float32"), None], "array<float>", [[0.5], None]),
    "all missing": ([np.nan, np.nan], "double", [None, None]),
    "nullable": (pd.array([2**60 + 1, None], "Int64"), "bigint", [2**60 + 1, None]),
    "mixed": ([7, "007"], "string", ["7", "007"]),
    "days": ([date(2026, 1, 2), None], "date", [date(2026, 1, 2), None]),
    "times": (pd.to_datetime(["2026-01-02", None]), "timestamp_ntz", [datetime(2026, 1, 2), None]),
    "scores": ([{"a": 1, "b": np.float64(0.5)}, {}], "map<string,double>", [{"a": 1.0, "b": 0.5}, {}]),
    "structs": ([[{"item_id": 1, "score": 0.5}], []], "array<struct<item_id:bigint,score:double>>", [[(1, 0.5)], []]),
}


@pytest.mark.portable
def test_the_types_of_a_pandas_frame(spark):
    table = pd.DataFrame({name: values for name, (values, _, _) in COLUMNS.items()})
    given = Reader(spark, None).open("truth", table)
    columns = zip(*given.frame.collect(), strict=True)
    read = {f.name: (f.type.simpleString(), list(values)) for f, values in zip(given.fields, columns, strict=True)}
    assert read == {name: (kind, values) for name, (_, kind, values) in COLUMNS.items()}
    assert given.fields[0].spelling.set_columns == ("sets",)


def test_a_dict_of_scores(spark):
    scores = {"q1": {"d1": 1, "d2": np.float32(2.5)}, "q2": {}}
    assert read_lists(spark, scores) == {"q1": ["d2", "d1"]}
    assert is_score_dict(scores)
    assert not any(map(is_score_dict, ({}, {"bm25": scores}, {"bm25": "run.json"}, {"bm25": scores, "e5": "a.json"})))


@pytest.mark.portable
@pytest.mark.parametrize("where", [None, "score > 0"])
def test_a_row_that_the_callers_join_leaves_out_is_not_refused(spark, tmp_path, where):
    frame(spark, "user_id string, score string", [("u", "1"), ("gone", "high")]).write.parquet(str(tmp_path / "all"))
    joined = spark.read.parquet(str(tmp_path / "all")).join(frame(spark, "user_id string", [("u",)]), "user_id")
    joined.createOrReplaceTempView("joined_scores")
    for data in (joined, "joined_scores"):
        given = Reader(spark, None).open("recs", Source(data, where=where))
        assert given.frame.where(f"{number_sql(given.require('score'))} IS NOT NULL").count() == 1


def test_text_with_a_collation_is_compared_as_it_is_written(spark):
    if spark.version < "4":
        pytest.skip("Collations came with Spark 4")
    rows = frame(spark, "user_id string, item_id string, score string", [("u", "a", "1"), ("U", "a", "2")])
    collated = rows.selectExpr(*(f"{name} COLLATE UNICODE_CI AS {name}" for name in rows.columns))
    assert read_lists(spark, Source(collated, where="score > 0 AND item_id = 'A'")) == {"u": ["a"], "U": ["a"]}
    assert read_lists(spark, collated.selectExpr("user_id", "array(item_id) AS items")) == {"u": ["a"], "U": ["a"]}


def test_ids_that_differ_in_their_accents_nearly_match(spark):
    ids = frame(spark, "id string", [("Caf\u00e9",), (" cafe\u0301",)])
    assert [row[0] for row in ids.selectExpr(loose_id_sql("id")).collect()] == ["cafe", "cafe"]


@pytest.mark.slow
def test_dicts_of_scores_as_a_run_and_as_judgements(spark):
    run, grades = {"q": {"a": 3.0, "b": 2.0, "c": 1.0}}, {"q": {"a": 0, "b": 1, "c": 2}}
    expected = (1 / np.log2(3) + 2 / np.log2(4)) / (2 + 1 / np.log2(3))
    for recommendations in (run, {"model": Source(run)}):
        result = sparkrec.evaluate(recommendations, grades, metrics="ndcg", spark=spark)
        assert value_of(result, "ndcg", model="model") == pytest.approx(expected)


def test_a_set_is_no_ranking(spark):
    with pytest.raises(InputError, match="holds sets, which have no order"):
        read_lists(spark, pd.DataFrame({"user_id": [1], "items": [{5, 7}]}))


def test_ids_in_32_bit_floats_are_refused_as_in_spark(spark):
    table = pd.DataFrame({"user_id": [1], "item_id": np.array([2**30], "float32"), "score": 1})
    with pytest.raises(InputError, match="cannot keep all its digits"):
        read_lists(spark, table)
