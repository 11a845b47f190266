"""A column that would change the answer is used or asked about, and never ignored."""

import math
from dataclasses import replace

import pytest

import sparkrec
from sparkrec import Columns, InputError, Source
from sparkrec.data.ids import Keys
from sparkrec.data.order import with_order
from sparkrec.data.read import Reader
from sparkrec.data.shape import find_layout
from sparkrec.tasks.evaluate.inputs.recommendations import gather
from sparkrec.tasks.split.config import SplitPlan
from sparkrec.tasks.split.parts import as_parts, columns_to_keep, mark_parts, read_event_log
from tests.support import EVENTS, events, frame, lists, value_of

KEYS = Keys("string", "string")


def opened(spark, schema, rows=(), **names):
    return Reader(spark, None).open("input", Source(frame(spark, schema, rows), columns=Columns(**names)))


def test_a_sources_own_name_must_fit_even_where_no_step_reads_it(spark):
    reader = Reader(spark, None)
    reader.open("truth", Source(frame(spark, EVENTS, []), columns=Columns(timestamp="when")))
    with pytest.raises(InputError, match="no timestamp column 'when'"):
        reader.check_names()


def test_a_split_keeps_what_may_be_a_grade_and_no_column_of_its_own(spark):
    given = opened(spark, f"{EVENTS}, title string, Stars int, sold date, action string", timestamp="sold")
    plan = SplitPlan(last=1)
    log = read_event_log(given, plan)
    log = replace(log, columns=columns_to_keep(log, []))
    names = {field.sql: field.name for field in given.fields}
    kept = as_parts(log, mark_parts(log, plan), plan).test.frame.columns
    assert [names.get(column) for column in kept] == ["user_id", "item_id", "Stars", "sold", "action"]


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ("product_id int, category1 string, category2 string", "'product_id' or in 'category1 ... category2'"),
        ("thing string, tags array<string>", "'thing' or in 'tags'.*items='tags'"),
        ("sku string, rec_1 string, rec_2 string", "'sku' or in 'rec_1"),
    ],
)
def test_a_doubtful_guess_at_the_items_is_refused(spark, schema, message):
    with pytest.raises(InputError, match=message):
        find_layout(opened(spark, f"user_id int, {schema}"))


def test_a_guess_that_leaves_no_doubt_stands(spark):
    schemas = {
        "country string, rec_1 int, rec_2 int": "rec_1 ... rec_2",
        "a1 int, a2 int, timestamp string": "a1 ... a2",
        "country string, recommendedItems array<int>": "recommendedItems",
        "x1 int, x2 int, weights array<double>, recommendations array<int>": "recommendations",
        "source string, shelf array<struct<item_id:int,tag:string>>": "shelf",
    }
    assert {schema: find_layout(opened(spark, f"user_id int, {schema}")).array.name for schema in schemas} == schemas


@pytest.mark.portable
@pytest.mark.slow
def test_a_rank_or_a_named_score_orders_an_array(spark):
    def source(schema, *values, **names):
        return Source(frame(spark, f"user_id string, {schema}", [("u", *values)]), columns=Columns(**names))

    def structs(name, *values):
        return [{"item_id": item, name: value} for item, value in zip("abc", values, strict=True)]

    recs = {
        "rank": source("items array<struct<item_id:string,rank:int>>", structs("rank", 2, None, 1)),
        "score": source("items array<struct<item_id:string,p:double>>", structs("p", 0.1, 0.2, 0.3), score="p"),
        "beside": source("items array<string>, p array<double>", ["a", "b", "c"], [0.1, 0.2, 0.3], score="p"),
        "in order": source("items array<struct<item_id:string,score:int>>", structs("score", 3, None, 3)),
        "declined": source("items array<struct<item_id:string,score:int>>", structs("score", 1, 2, 3), score=None),
    }
    result = sparkrec.evaluate(recs, events(spark, {"u": "c"}), metrics="mrr")
    expected = dict.fromkeys(recs, 1) | {"in order": 1 / 3, "declined": 1 / 3}
    assert {model: value_of(result, "mrr", model=model) for model in recs} == pytest.approx(expected)
    assert result.diagnostics["rank"]["rows_without_score"] == 1


@pytest.mark.slow
def test_scores_that_cannot_be_those_of_the_listed_order(spark):
    truth = events(spark, {"u": "a"})
    gathered = [("u", [{"item_id": "a", "score": 1}, {"item_id": "b", "score": 2}])]
    with pytest.raises(InputError, match="not in the order of their 'score'"):
        sparkrec.evaluate(
            frame(spark, "user_id string, items array<struct<item_id:string,score:int>>", gathered), truth
        )
    recs = frame(spark, "user_id string, items array<string>, p array<int>, q int", [("u", ["a", "b"], [1], 1)])
    for name, message in {"p": "has 1 for 2", "q": "not an array with a value for each item"}.items():
        with pytest.raises(InputError, match=message):
            sparkrec.evaluate(recs, truth, columns=Columns(score=name))


PRINTED = [
    "tensor([30, 10])",
    "tensor([[30, 10]], device='cuda:0')",
    "tensor([30., 10.], grad_fn=<TopkBackward0>)",
    "[tensor(30), tensor(10, device='cuda:0')]",
    "array([30,\n       10], dtype=int32)",
    "array(['30', '10'], dtype='<U2')",
    "[np.int64(30), np.int64(10)]",
    "[30. 10.]",
    "Index([30, 10], dtype='int64', name='item')",
    "tf.Tensor([30 10], shape=(2,), dtype=int32)",
    "<tf.Tensor: shape=(2,), dtype=int32, numpy=array([30, 10], dtype=int32)>",
    "c(30, 10)",
]


@pytest.mark.portable
def test_lists_as_array_libraries_print_them(spark):
    expected = {cell: ["30", "10"] for cell in PRINTED} | {
        "tensor([], dtype=torch.int64)": [],
        "['Heat (1995)', 'Up (2009)']": ["Heat (1995)", "Up (2009)"],
        "v1.|1.5": ["v1.", "1.5"],
    }
    given = opened(spark, "user_id string, items string", [(cell, cell) for cell in expected])
    assert {row.user: row["items"] for row in gather(with_order(find_layout(given)), KEYS).collect()} == expected


@pytest.mark.slow
def test_a_split_log_is_asked_about_its_grades_and_the_answer_is_used(spark, cli, tmp_path):
    (tmp_path / "log.csv").write_text(
        "user_id,item_id,timestamp,stars,note\nu,z,2026-01-01,5,x\nu,a,2026-03-01,1,x\nu,b,2026-03-01,5,y\n"
    )
    (tmp_path / "recs.csv").write_text("user_id,items\nu,a b\n")
    command = ("evaluate", "--recs", tmp_path / "recs.csv", "--events", tmp_path / "log.csv", "--cut", "2026-02-01")
    assert "'stars' looks like a grade" in cli(*command)[2]
    assert f"{1 / math.log2(3):.4f}" in cli(*command, "--threshold", 4, "--metrics", "ndcg")[1]


@pytest.mark.slow
def test_recbole_categories_are_apart_by_spaces(spark):
    genres = [("a", "Action Comedy"), ("b", "Action Drama")]
    items = frame(spark, "`item_id:token` string, `category:token_seq` string", genres)
    result = sparkrec.evaluate(lists(spark, {"u": "ab"}), events(spark, {"u": "a"}), items=items, metrics="diversity")
    assert value_of(result, "diversity") == pytest.approx(0.5)
