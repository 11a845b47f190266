import json
import re
import shlex

import pytest

import sparkrec
from sparkrec import ConfigError, InputError, StoreError
from sparkrec.config import limits
from sparkrec.report.render import as_text
from sparkrec.tasks.evaluate.inspection import Inspection
from sparkrec.tasks.evaluate.sections.inspection import list_sections
from tests.support import SCORED, code_blocks, events, frame, lists, stored

OLD = {"lost": "abc", "few": "xyz", "many": "xyz", "good": "xya", "absent": "xyz"}
# `lost` has its hit beyond k, `good` a repeat, `absent` no list, and `idle` nothing relevant.
NEW = {"lost": "xyza", "few": "xyz", "many": "xyz", "good": "aab", "idle": "c"}
TRUTH = {"lost": "a", "few": "a", "many": "abc", "good": "ab", "absent": "ab"}
ITEMS = "item_id string, title string, model int, tags array<string>, embedding array<float>"
SHOWN = ("model", "user_id", "position", "item_id", "is_relevant", "was_seen")


def rows(inspected, *columns):
    return [tuple(row[name] for name in columns) for row in inspected.collect()]


def users_of(inspected):
    return list(dict.fromkeys(row.user_id for row in inspected.collect()))


def scored(spark, by_user):
    return frame(spark, SCORED, [(u, item, -i) for u, items in by_user.items() for i, item in enumerate(items)][::-1])


@pytest.fixture(scope="module")
def result(spark):
    items = [("a", "Apple ${env:HOME}", 1, ["red"], [0.5]), ("x", "Axe", 2, None, None), ("x", "Axe", 2, None, None)]
    return sparkrec.evaluate(
        {"old": lists(spark, OLD), "new": scored(spark, NEW)},
        events(spark, TRUTH),
        train=events(spark, {"lost": "ay"}),
        items=frame(spark, ITEMS, items),
        k=3,
        metrics="ndcg",
        control="old",
    )


def test_the_worst_lost_most_and_then_had_most_to_find(result):
    inspected = result.inspect(worst=4)
    assert users_of(inspected) == ["lost", "many", "absent", "few"]
    assert inspected.columns == [*SHOWN, "title", "item_model", "tags"]
    assert rows(inspected.where("user_id = 'lost'"), *SHOWN, "title", "item_model", "tags") == [
        ("old", "lost", 1, "a", True, True, "Apple ${env:HOME}", 1, ["red"]),
        ("old", "lost", 2, "b", False, False, None, None, None),
        ("old", "lost", 3, "c", False, False, None, None, None),
        ("new", "lost", 1, "x", False, False, "Axe", 2, None),
        ("new", "lost", 2, "y", False, True, None, None, None),
        ("new", "lost", 3, "z", False, False, None, None, None),
        ("new", "lost", None, "a", True, True, "Apple ${env:HOME}", 1, ["red"]),
    ]


def test_given_users_come_in_their_order_and_an_unknown_one_is_named(result, caplog):
    inspected = result.inspect(users=["idle", "good", "absent", "it's"]).where("model = 'new'")
    assert rows(inspected, "user_id", "position", "item_id", "is_relevant") == [
        ("idle", 1, "c", False),
        ("good", 1, "a", True),
        ("good", 3, "b", True),
        ("absent", None, "a", True),
        ("absent", None, "b", True),
    ]
    assert 'for the user "it\'s"' in caplog.text


def test_what_cannot_be_meant_is_refused(result):
    for arguments, message in [
        ({"model": "nwe"}, "Did you mean 'new'"),
        ({"worst": 0}, "worst must be from 1 to 1,000"),
        ({"worst": 2, "users": ["a"]}, "not both"),
        ({"users": []}, "from 1 to 1,000 users"),
        ({"metric": "ndcg@5"}, "Did you mean 'ndcg@3'"),
    ]:
        with pytest.raises(ConfigError, match=message):
            result.inspect(**arguments)
    with pytest.raises(ConfigError, match="the job has no ranking metric"):
        sparkrec.evaluate("lists", "truth", keep_lists=True, metrics="rmse")
    assert Inspection.parse(None, [7, "7", 8.0], None, None).users == ("7", "8")


def test_lists_print_with_their_titles_first():
    row = dict(zip(SHOWN, ("als", "7", None, "a", True, True), strict=True)) | dict.fromkeys(("p", "q", "r"), 1)
    row |= {"Title": "[red]Apple\x1b"}
    text = as_text(list_sections([row], list(row), []))
    assert re.search(r"User 7\n.*is +Title +p +q\n.*\nals +a +missed, seen +\[red\]Apple\\x1b", text)
    with pytest.raises(ConfigError, match="no column 'colour'"):
        list_sections([row], list(row), ["colour"])


def write_lists(spark, path, items):
    """In a file of the same size, and behind Spark's back."""
    path.write_text("user_id,item_id,score\n" + "".join(f"1,{item},{9 - i}\n" for i, item in enumerate(items)))
    return spark.read.schema("user_id int, item_id int, score double").csv(str(path), header=True)


@pytest.mark.portable
def test_a_list_that_is_no_longer_the_one_scored_is_refused(spark, tmp_path):
    truth = frame(spark, "user_id int, item_id int", [(1, 7)])
    result = sparkrec.evaluate(write_lists(spark, tmp_path / "lists.csv", [7, 8]), truth, metrics="mrr")
    with pytest.raises(InputError, match="nothing relevant for the user '01'"):
        result.inspect(users="01")
    write_lists(spark, tmp_path / "lists.csv", [8, 7])
    with pytest.raises(InputError, match="the list of the user '1' is no longer the one that was scored"):
        result.inspect(users=[1])


@pytest.mark.slow
def test_changed_lists_are_not_stored_unless_they_were_kept(spark, tmp_path, monkeypatch):
    truth = frame(spark, "user_id int, item_id int", [(1, 7)])
    source = write_lists(spark, tmp_path / "lists.csv", [7, 8])
    read_again, kept = (sparkrec.evaluate(source, truth, metrics="mrr", keep_lists=keep) for keep in (False, True))
    write_lists(spark, tmp_path / "lists.csv", [8, 7])
    assert rows(kept.inspect(), "item_id", "position") == [("7", 1), ("8", 2)]
    with pytest.raises(InputError, match="no longer the one that was scored"):
        read_again.save(tmp_path / "runs", keep_lists=True, per_user_k=[])
    monkeypatch.setattr(limits, "MAX_INSPECTED_ROWS", 1)
    with pytest.raises(ConfigError, match="more than 1 rows"):
        kept.inspect()
    # Without the cache, the hits change along with the lists, and only the summary still tells.
    kept.release()
    with pytest.raises(InputError, match="no longer add up to the summary"):
        kept.inspect(users=[1])


@pytest.mark.slow
def test_each_request_has_its_own_rows(spark):
    logged = [("u", 1, ["a", "b"]), ("u", 2, ["c"]), ("v", 3, ["a"])]
    chosen = [("u", 1, "b"), ("u", 2, "a"), ("u", 9, "a"), ("v", 3, "a")]
    result = sparkrec.evaluate(
        frame(spark, "user_id string, request_id int, items array<string>", logged),
        frame(spark, "user_id string, request_id int, item_id string", chosen),
        k="all",
        metrics="recall",
    )
    assert rows(result.inspect(worst=1), "user_id", "request_id", "position", "item_id", "is_relevant", "was_seen") == [
        ("u", "1", 1, "a", False, None),
        ("u", "1", 2, "b", True, None),
        ("u", "2", 1, "c", False, None),
        ("u", "2", None, "a", True, None),
        ("u", "9", None, "a", True, None),  # No model answered this request, so it scores 0.
    ]


@pytest.mark.slow
def test_a_loaded_run_shows_the_same_lists_only_if_they_were_kept(spark, result, tmp_path):
    result.save(tmp_path, keep_lists=True)
    loaded, expected = sparkrec.load_run(spark, tmp_path).inspect(worst=9), result.inspect(worst=9)
    assert (loaded.schema, loaded.collect()) == (expected.schema, expected.collect())
    with pytest.raises(StoreError, match="stored without its lists"):
        sparkrec.load_run(spark, "tests/store/format_1").inspect()


@pytest.fixture
def shop(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "purchases.csv": "user_id,item_id\n1,a\n2,b\n",
        "champion.csv": "user_id,items\n1,a b\n2,a b\n",
        "candidate.csv": "user_id,items\n1,b\n2,b a\n",
        "products.csv": "item_id,title,brand\na,Apple,Acme\nb,Bread,Bakers\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.slow
def test_the_manual_in_python(shop, capsys):
    exec(code_blocks("docs/inspecting.md", "python")[0], {})
    assert re.search("Bakers.*Apple", capsys.readouterr().out, re.DOTALL)


@pytest.mark.slow
def test_the_manual_from_the_shell_and_pruning(shop, cli):
    evaluate, inspect = (shlex.split(line)[1:] for line in code_blocks("docs/inspecting.md", "sh")[0].splitlines())
    assert cli(*evaluate)[0] == 0
    (shop / "products.csv").unlink()
    assert re.search(r"User 1\n.*a +missed +Apple +Acme\n+User 2", cli(*inspect)[1], re.DOTALL)
    assert cli("prune", "./evaluations", "--user", "1", "--yes")[0] == 0
    assert {row["user_id"] for row in stored("evaluations", "lists")} == {"2"}
    left = json.loads(cli("inspect", "./evaluations", "--json")[1])
    assert [(row["position"], row["title"], row["was_seen"]) for row in left] == [
        (1, "Bread", None),
        (2, "Apple", None),
    ]
