"""Files as people save them give the same lists as clean ones, or a message that names the cause."""

import gzip
import io
import json
import zipfile
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

import sparkrec
from sparkrec import Columns, InputError, Source
from sparkrec.data.ids import Keys, id_sql
from sparkrec.data.order import with_order
from sparkrec.data.read import Reader
from sparkrec.data.shape import find_layout
from sparkrec.engine.errors import explaining_spark_errors
from sparkrec.tasks.evaluate.inputs.recommendations import gather
from tests import oracle
from tests.support import SCORED, frame, value_of

RANKED = {"17850": ["030", "사과", "2"], "ผู้ใช้": ["7"]}
ROWS = [("17850", "2", 0.25), ("17850", "030", 10.5), ("17850", "사과", 9.0), ("ผู้ใช้", "7", -1.0)]
CLEAN = "user_id,item_id,score\n" + "".join(f"{user},{item},{score}\n" for user, item, score in ROWS)
RECORDS = [{"user_id": user, "item_id": item, "score": score} for user, item, score in ROWS]
WIDE = ",".join(f"rec_{n}" for n in (1, 10, 2))


def json_lines(records):
    return "\n".join(map(json.dumps, records))


def read_lists(spark, source):
    """Each user's ranking. Rows are grouped here, which spares each file a shuffle."""
    with explaining_spark_errors():
        layout = with_order(find_layout(Reader(spark, None).open("recs", source), is_ranking=True))
        if layout.array:
            lists = gather(layout, Keys("string", "string")).select("user", "items", "scores").collect()
            return {
                user: oracle.by_score(zip(items, scores, strict=True)) if scores else items
                for user, items, scores in lists
                if items
            }
        rows = layout.input.frame.selectExpr(id_sql(layout.user), id_sql(layout.item), layout.sort_key_sql()).collect()
    scored = defaultdict(list)
    for user, item, merit in (row for row in map(tuple, rows) if None not in row):
        scored[user].append((item, merit))
    return {user: oracle.by_score(pairs) for user, pairs in scored.items()}


def saved(folder, name, content):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def zipped(name):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, CLEAN)
    return content.getvalue()


def read_rows(spark, source, **options):
    with explaining_spark_errors():
        given = Reader(spark, None).open("events", Source(source, options=options))
        return sorted(map(tuple, given.frame.collect()), key=str)


SAME = {
    "spreadsheet.csv": "\ufeffRecommendations;;\r\n;;\r\n"
    + CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n;;\r\n").replace("user_id", "User Id"),
    "quoted.csv": '\ufeff"user_id","item_id","score","note"\n'
    + "".join(f'"{user}","{item}","{score}","a ""b"", c\nd"\n' for user, item, score in ROWS),
    "appended to.csv": CLEAN.replace("\n", "\r\n", 2),
    "macintosh.csv": CLEAN.replace("\n", "\r"),
    "tabs and spaces.tsv": CLEAN.replace(",", " \t ") + "\n\n",
    "pandas.csv.gz": gzip.compress(pd.DataFrame(RECORDS).replace("17850", "17850.0").to_csv().encode()),
    "kaggle.csv": "customer_id,prediction\n17850,030 사과 2 \nผู้ใช้,7\nnobody,\n".replace("customer", "user"),
    "printed.csv": "user_id,items\n17850,\"['030', '사과', '2']\"\nผู้ใช้,[7]\nnobody,[]\n",
    "wide.csv": f"user_id,{WIDE}\n17850,030,2,사과\nผู้ใช้,7,,\n",
    "lines.jsonl": json_lines(RECORDS),
    "array.json": json.dumps(RECORDS, indent=2),
    "personalize.json.out": json_lines(
        {"input": {"userId": user}, "output": {"recommendedItems": items, "scores": [0.5] * len(items)}, "error": None}
        for user, items in RANKED.items()
    ),
    "map.json": json_lines({"user_id": u, "scores": {i: s for v, i, s in ROWS if v == u}} for u in RANKED),
    "ranx.json": "\ufeff" + json.dumps({u: {i: s for v, i, s in ROWS if v == u} for u in RANKED}, indent=1),
    "trec [1].run": "# user_id, score and rank\n"
    + "".join(f"{user} Q0 {item} 1 {score}\trun more words\n" for user, item, score in ROWS),
}


@pytest.mark.parametrize("name", SAME)
@pytest.mark.portable
def test_a_file_as_people_save_it(spark, tmp_path, name):
    assert read_lists(spark, saved(tmp_path, name, SAME[name])) == RANKED


@pytest.mark.parametrize(("separator", "encoding"), [("::", "utf-8"), ("\t", "utf-16")])
def test_a_file_without_a_header(spark, tmp_path, separator, encoding):
    file = saved(tmp_path, "ratings.dat", CLEAN.split("\n", 1)[1].replace(",", separator).encode(encoding))
    assert read_lists(spark, Source(file, options={"names": "user_id,item_id,score", "encoding": encoding})) == RANKED


def test_names_lose_no_row_to_a_cell_that_equals_one(spark, tmp_path):
    names, rows = "user_id,event,recommended", [("a", "click", "recommended"), ("b", "click", "recommended")]
    text = "".join(",".join(row) + "\n" for row in rows)
    assert read_rows(spark, saved(tmp_path, "log.csv", "\ufeff" + text), names=names) == rows
    assert read_rows(spark, saved(tmp_path, "head.csv", "userId,event,placement\n" + text), names=names) == rows
    doubtful = saved(tmp_path, "one.csv", "a,click,recommended\n")
    with pytest.raises(InputError, match="--option header=true"):
        read_rows(spark, doubtful, names=names)
    assert read_rows(spark, doubtful, names=names, header=False) == rows[:1]


def test_the_remedies_for_an_open_quote_keep_every_row(spark, tmp_path):
    file = saved(tmp_path, "titles.tsv", 'user_id\ttitle\r\n1\t"Heroes\r\n2\tplain\r\n')
    assert read_rows(spark, file, multiLine=False) == [("1", "Heroes"), ("2", "plain")]
    assert read_rows(spark, file, quote="") == [("1", '"Heroes'), ("2", "plain")]


def test_prose_may_span_lines_and_totals_are_no_row(spark, tmp_path):
    file = saved(tmp_path, "reviews.csv", 'user_id,item_id,text\n#1,2,"Good,\nwell, yes, good"\nTotal,2,\n')
    assert read_rows(spark, file) == [("#1", "2", "Good,\nwell, yes, good")]


@pytest.mark.portable
def test_words_for_a_missing_id_and_ids_with_an_exponent(spark, tmp_path):
    file = saved(tmp_path, "recs.csv", "user_id,items\n1e+05,NULL 1.7850E+04 \\N Nan\nNA,7\n")
    assert read_lists(spark, file) == {"100000": [None, "17850", None, "Nan"]}
    assert read_lists(spark, Source(file, options={"nullValue": "NULL"}))["NA"] == ["7"]


@pytest.mark.parametrize("separator", [" ", ","])
def test_a_user_and_any_number_of_items(spark, tmp_path, separator):
    file = saved(tmp_path, "test.txt", "0 11 12 13\n1 14\n2\n3 15 11 \n".replace(" ", separator))
    expected = {"0": ["11", "12", "13"], "1": ["14"], "3": ["15", "11"]}
    assert read_lists(spark, Source(file, options={"names": "user_id,items"})) == expected


def test_json_whose_objects_differ_in_shape(spark, tmp_path):
    labels = [{"clicks": 8}, {"clicks": 5, "orders": [7, 9]}]
    file = saved(tmp_path, "labels.jsonl", json_lines({"user_id": i, "labels": each} for i, each in enumerate(labels)))
    assert read_lists(spark, Source(file, columns=Columns(items="labels.orders"))) == {"1": ["7", "9"]}


@pytest.mark.slow
@pytest.mark.parametrize("indent", [None, 1])
def test_scores_in_an_object_longer_than_the_first_look(spark, tmp_path, indent):
    scores = {f"q, {q}": {f"d{d}": d for d in range(100)} for q in range(120)}
    file = saved(tmp_path, "run.json.gz", gzip.compress(json.dumps(scores, indent=indent).encode()))
    assert read_lists(spark, file) == {query: list(reversed(documents)) for query, documents in scores.items()}


def test_a_recbole_sequence_is_a_list(spark, tmp_path):
    file = saved(tmp_path, "shop.item", "item_id:token\tclass:token_seq\na\tAction Comedy\n")
    assert read_rows(spark, file) == [("a", ["Action", "Comedy"])]


@pytest.mark.portable
def test_parquet_files_whose_columns_differ_in_folders_that_look_like_numbers(spark, tmp_path):
    for model, columns in (("1.1", {"user_id": [1]}), ("1.10", {"user_id": [2], "relevance": [0]})):
        (tmp_path / f"model={model}/day=7").mkdir(parents=True)
        pd.DataFrame(columns).to_parquet(tmp_path / f"model={model}/day=7/rows.parquet")
    expected = [(1, None, "1.1", 7), (2, 0, "1.10", 7)]
    assert read_rows(spark, tmp_path) == read_rows(spark, tmp_path / "model=1.*") == expected
    pd.DataFrame({"user_id": [3], "relevance": ["no"]}).to_parquet(tmp_path / "model=1.1/day=7/more.parquet")
    with pytest.raises(InputError, match="different types in different files"):
        read_rows(spark, tmp_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.csv", "user_id,item_id\nu,i\n"), ("a.json", '{"item_id": "u", "user_id": "i"}'), ("a.run", "u Q0 i 1 1 x")],
)
def test_text_files_in_folders_that_look_like_numbers(spark, tmp_path, name, text):
    for model in ("07", "7"):
        saved(tmp_path, f"model={model}/{name}", text)
    assert [(*row[:2], row[-1]) for row in read_rows(spark, tmp_path)] == [("u", "i", "07"), ("u", "i", "7")]


def test_a_folder_and_a_pattern(spark, tmp_path):
    header, *lines = CLEAN.splitlines(keepends=True)
    saved(tmp_path, "a.csv", header + lines[0])
    saved(tmp_path, "more/b.csv", header + "".join(lines[1:]))
    assert read_lists(spark, tmp_path) == RANKED
    assert read_lists(spark, tmp_path / "*.csv") == {"17850": ["2"]}


def test_a_large_file_is_split_between_tasks(spark, tmp_path, monkeypatch):
    monkeypatch.setattr("sparkrec.data.files.csv._SMALL_FILE_BYTES", 0)
    file = saved(tmp_path, "large.csv", SAME["spreadsheet.csv"])
    before = spark.conf.get("spark.sql.files.maxPartitionBytes")
    spark.conf.set("spark.sql.files.maxPartitionBytes", 50)
    try:
        assert Reader(spark, None).open("recs", file).frame.rdd.getNumPartitions() > 1
        assert read_lists(spark, file) == RANKED
    finally:
        spark.conf.set("spark.sql.files.maxPartitionBytes", before)


@pytest.mark.portable
def test_pandas_frames(spark):
    rows = pd.DataFrame([*RECORDS, {"user_id": None, "item_id": "x", "score": np.nan}])
    arrays = pd.DataFrame(
        {"items": [np.array(items) for items in RANKED.values()]}, index=pd.Index(RANKED, name="user_id")
    )
    assert read_lists(spark, rows) == read_lists(spark, arrays) == RANKED


def test_orc_a_catalog_table_and_a_map(spark, tmp_path):
    rows = frame(spark, SCORED, ROWS)
    rows.write.option("path", str(tmp_path / "orc")).saveAsTable("recs_in_orc", format="orc")
    maps = frame(spark, "user_id string, items map<string,double>", [("u", {"a": 1, "b": 2})])
    assert read_lists(spark, tmp_path / "orc") == read_lists(spark, "default.recs_in_orc") == RANKED
    assert read_lists(spark, maps) == {"u": ["b", "a"]}


def test_a_delta_table_is_read_at_one_version_and_without_its_removed_rows(spark, tmp_path):
    path = str(tmp_path / "recs")
    frame(spark, SCORED, [("old", "a", 1)]).write.format("delta").save(path)
    opened = Reader(spark, None).open("recs", path)
    frame(spark, SCORED, ROWS).write.format("delta").mode("overwrite").save(path)
    assert (opened.record["version"], opened.frame.count()) == (0, 1)
    assert read_lists(spark, path) == RANKED
    with pytest.raises(InputError, match="inside a Delta table"):
        read_lists(spark, f"{path}/*.parquet")


def test_a_filter_compares_numbers_and_dates_as_such(spark, tmp_path):
    text = "user_id,item_id,score,day\nu,007,0.85,25/12/2010\nu,b,0,25/12/2010\nu,c,1,02/11/2011\n"
    source = Source(saved(tmp_path, "recs.csv", text), where="score > 0 AND day < '2011-11-01'")
    assert read_lists(spark, source) == {"u": ["007"]}


HEADER = "user_id,item_id,score\n"
REFUSED = {
    "word.csv": (HEADER + "u,a,high\n", "'score' holds 'high', which is not a number"),
    "java.csv": (HEADER + "u,a,7D\n", "'7D', which is not a number"),
    "doubtful.csv": (HEADER + 'u,a,"1,234"\n', "'1,234'.*--option decimal="),
    "long.csv": (HEADER + "u,a,1\nu,b,1,5\n", "the row 'u,b,1,5' in long.csv does not have 3 cells"),
    "short.csv": (HEADER + "u,a,1\nu,b\n", "the row 'u,b' in short.csv"),
    "latin.csv": ((HEADER + "u,café,1\n").encode("cp1252"), "'caf.*--option encoding="),
    "two users.csv": ("userId,user_id,item_id,score\n1,2,a,1\n", "'userId', 'user_id' could each be"),
    "cut.json": (json_lines(RECORDS)[:-5], "cannot be read"),
    "empty.csv": ("", "empty"),
    "no items.csv": ("user_id,score\nu,0.5\n", "no item column"),
    "text.parquet": (CLEAN, "another format than its name says"),
    "open quote.csv": ('user_id,item_id,score,query\n1,2,3,"red\n1,3,4,x\n', "row '1,2,3,red' .* opens a quote"),
    "two quotes.csv": ('user_id,q,item_id,score\n1,"a,2,3\n1,b",3,4\n', "row '1,a,2,3' .* opens a quote"),
    "rounded.csv": (HEADER + "u,8.80123E+12,1\n", r"'8.80123E\+12', an id that has lost digits"),
    "rounded list.csv": ("user_id,items\nu,7 8.8E+12\n", r"'8.8E\+12', an id that has lost digits"),
    "no header.tsv": ("101\t7001\t1\n", "--option names="),
    "sorted.csv": (f"1,2,3\n{HEADER}9,2,3\n", "'1,2,3' looks like data"),
    "two headers.csv": (HEADER + "1,2,3\nitem_id,user_id,rank\n2,1,1\n", "header 'item_id,user_id,rank'"),
    "book.xlsx": (zipped("[Content_Types].xml"), "is a workbook. Save the sheet as CSV"),
    "recs.csv.zip": (zipped("recs.csv"), "is a ZIP archive"),
    "unicode.txt": (CLEAN.encode("utf-16"), "--option encoding=UTF-16"),
    "firehose.json": ("".join(map(json.dumps, RECORDS)), "followed by another"),
    "cut scores.json": ('{"q": {"a": -Infinity, "b": 1}, "r": {"a": 1,', "is cut short"),
    "latin.json": ('{"q": {"café": 1}}'.encode("cp1252"), "'.*caf.*--option encoding="),
    "columns.json": (pd.DataFrame(RECORDS).to_json(), "orient='records'"),
    "shortened.csv": ('user_id,items\nu,"[1, 2, ..., 9]"\n', "not a whole, plain list"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_an_unreadable_file_is_named_with_the_cause(spark, tmp_path, name):
    content, message = REFUSED[name]
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_lists(spark, saved(tmp_path, name, content))


def test_a_missing_source(spark, tmp_path):
    for source, message in ((tmp_path / "nothing.csv", "no such file"), ("prod.nothing", "no such table")):
        with pytest.raises(InputError, match=message):
            read_lists(spark, source)


@pytest.mark.slow
def test_words_for_a_missing_value_match_nothing_but_stay_segments(spark, tmp_path):
    recs = saved(tmp_path, "recs.csv", "user_id,rec_1,rec_2\n1,5,NULL\n2,6,NULL\n")
    truth = saved(tmp_path, "truth.csv", "user_id,item_id\n1,5\n2,8\n2,NULL\nNULL,5\n")
    segments = saved(tmp_path, "users.csv", "user_id,country\n1,NA\n2,KR\n")
    result = sparkrec.evaluate(recs, truth, metrics="hit_rate", segments=segments, spark=spark)
    assert value_of(result, "hit_rate") == 0.5
    assert value_of(result, "hit_rate", segment_value="NA") == 1


def test_movielens_ratings_as_truth(spark, tmp_path):
    ratings = saved(
        tmp_path, "ratings.csv", "userId,movieId,rating,timestamp\n1,30,2.5,964982703\n1,10,4.0,964981247\n"
    )
    recs = saved(tmp_path, "recs.csv", 'userId,items\n1,"[30, 10]"\n')
    result = sparkrec.evaluate(recs, ratings, columns=Columns(item="movieId"), threshold=4, metrics="mrr", spark=spark)
    assert value_of(result, "mrr", model="recs") == 0.5
