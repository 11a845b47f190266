"""Columns and files that could be misread: the question, and the figure that its answer gives."""

import json

import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_file

import sparkrec
from sparkrec import Columns, InputError, Source
from sparkrec.data.read import Reader
from sparkrec.tasks.evaluate.config.calls import EvaluateConfig
from sparkrec.tasks.evaluate.inputs.opening import open_sources
from tests.support import frame


def question(spark, *inputs, **settings):
    """What is asked before anything is scored; empty if nothing is."""
    config = EvaluateConfig(*inputs, **settings)
    try:
        open_sources(Reader(spark, config.columns), config.sources, config)
    except InputError as error:
        return str(error)
    return ""


def rows(spark, columns):
    return spark.sql(f"SELECT id AS user_id, {columns} FROM range(40)")


def written(folder, name, lines):
    (folder / name).write_text("\n".join(lines) + "\n")
    return str(folder / name)


@pytest.mark.parametrize(
    ("column", "is_asked"),
    [
        ("id % 3 AS num_clicks", True),
        ("id % 3 + 1 AS num_clicks", False),
        ("if(id % 4 = 0, 'cancelled', 'paid') AS status", True),
        ("'paid' AS status", False),
    ],
)
def test_a_count_or_a_status_that_may_mark_rows_as_no_hits(spark, column, is_asked):
    asked = question(spark, rows(spark, "array(1) AS items"), rows(spark, f"1 AS item_id, {column}"))
    assert (repr(column.split()[-1]) in asked) == is_asked


@pytest.mark.parametrize(
    ("of_lists", "of_truth", "is_asked"),
    [
        ("'2026-03-01 14:00:00' AS served_at", "now() AS timestamp", True),
        ("now() AS timestamp", "1772373600 AS event_time", True),
        ("12.5 AS response_time", "now() AS timestamp", False),
        ("now() AS timestamp", "now() AS release_date", False),
    ],
)
def test_times_under_other_names_ask_for_a_window(spark, of_lists, of_truth, is_asked):
    lists, truth = rows(spark, f"id request_id, array(1) items, {of_lists}"), rows(spark, f"1 item_id, {of_truth}")
    assert ("Give a window" in question(spark, lists, truth)) == is_asked
    assert not question(spark, Source(lists, columns=Columns(timestamp=None)), truth)


@pytest.mark.parametrize(
    ("categories", "separator"),
    [
        (["Pizza, Bars", "Bars, Pizza", "Cafes"], ","),
        (["Pizza;Bars", "Bars", "Cafes"], ";"),
        (["Home, Garden & Tools", "Home, Garden & Tools|Toys", "Toys"], None),
    ],
)
def test_categories_that_seem_joined(spark, categories, separator):
    items = frame(spark, "item_id int, category string", [(i, categories[i % 3]) for i in range(30)])
    inputs = rows(spark, "array(0, 1) AS items"), rows(spark, "1 AS item_id")
    asked = question(spark, *inputs, items=items, metrics="diversity")
    assert f"'category_sep': {separator!r}" in asked if separator else not asked


@pytest.mark.slow
@pytest.mark.parametrize(("separator", "diversity"), [(",", 0), ("|", 1)])
def test_the_separator_of_categories_is_used(spark, separator, diversity):
    items = frame(spark, "item_id int, category string", [(0, "Pizza, Bars"), (1, "Bars,Pizza")])
    inputs = rows(spark, "array(0, 1) AS items"), rows(spark, "1 AS item_id")
    result = sparkrec.evaluate(*inputs, items=Source(items, options={"category_sep": separator}), metrics="diversity")
    assert result.value("diversity@10") == pytest.approx(diversity)


@pytest.mark.parametrize("form", ["arrays", pytest.param("csv", marks=pytest.mark.slow)])
def test_scores_beside_the_items_that_contradict_their_order(spark, tmp_path, form):
    lists, truth = rows(spark, "array(4, 5) AS items, array(0.2D, 0.8D) AS scores"), rows(spark, "5 AS item_id")
    if form == "csv":
        lists = written(tmp_path, "a.csv", ["user_id,items,scores", *(f'{u},"[4, 5]","[0.2, 0.8]"' for u in range(40))])
    with pytest.raises(InputError, match="not in the order of their 'scores'"):
        sparkrec.evaluate(lists, truth, metrics="mrr")
    models = {name: Source(lists, columns=Columns(score=score)) for name, score in (("by", "scores"), ("as_is", None))}
    assert sparkrec.evaluate(models, truth, metrics="mrr").to_dict() == {"by/mrr_at_10": 1, "as_is/mrr_at_10": 0.5}


@pytest.mark.portable
def test_a_file_in_the_order_of_its_lines(spark, tmp_path):
    path = written(tmp_path, "a.csv", ["user_id,item_id", *(f"{u},{item}" for u in range(40) for item in (2, 0, 4))])
    truth = rows(spark, "0 AS item_id")
    assert "--option recs.row_number=rank" in question(spark, path, truth)
    assert sparkrec.evaluate(Source(path, options={"row_number": "rank"}), truth, metrics="mrr").value("mrr@10") == 0.5


@pytest.mark.slow
def test_svmlight_is_named_and_the_remedy_works(spark, tmp_path):
    lines = [f"{grade} qid:{q} 1:0.{j} 2:0.5 #docid = {j}" for q in range(1, 41) for j, grade in enumerate((0, 2, 1))]
    path = written(tmp_path, "test.txt", lines)
    assert "SVMlight" in question(spark, path)
    _, label, qid = load_svmlight_file(path, query_id=True)
    table = pd.DataFrame({"qid": qid, "label": label, "score": [0.9, 0.8, 0.7] * 40})
    assert sparkrec.evaluate(table, metrics="mrr").value("mrr@10") == 0.5


@pytest.mark.portable
def test_text_in_json_is_trimmed_as_in_csv(spark, tmp_path):
    record = {"user_id": " u ", "items": ["a ", None], "nested": [{"id": "\tb", "n": 1}, None]}
    given = Reader(spark, None).open("recs", written(tmp_path, "a.jsonl", [json.dumps(record)]))
    assert given.as_given(given.frame).first().asDict(recursive=True) == {
        "user_id": "u",
        "items": ["a", None],
        "nested": [{"id": "b", "n": 1}, None],
    }
    scores = Reader(spark, None).open("recs", written(tmp_path, "b.json", [json.dumps({"q ": {" d": 1}})]))
    assert tuple(scores.frame.first()) == ("q", {"d": "1"})


@pytest.mark.slow
def test_a_stray_padded_id_in_a_frame_is_counted(spark):
    lists = rows(spark, "array(if(id = 0, 'a ', 'a'), 'b') AS items")
    result = sparkrec.evaluate({"m": lists}, rows(spark, "'a' AS item_id"), metrics="mrr")
    assert result.diagnostics["m"]["item_ids_nearly_matching"] == 1


def test_a_csv_file_without_ids_has_its_header_in_the_first_line(spark, tmp_path):
    given = Reader(spark, Columns(user=None)).open("events", written(tmp_path, "a.csv", ["group;spend", "a;1,5"]))
    assert [field.name for field in given.fields] == ["group", "spend"]
