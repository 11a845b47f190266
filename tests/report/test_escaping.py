"""Markup in every name that a user can give stays text, in every kind of report."""

import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

import sparkrec
from sparkrec import Columns, Rule, Source
from sparkrec.report.html.blocks import anchor_of
from sparkrec.report.html.svg import Axis, Series, Style, line_chart
from sparkrec.report.render import table_html
from sparkrec.report.section import Section


def name(what):
    """It leaves an attribute with either quote, opens a tag, and is a link and a table's cell in Markdown."""
    return f"{what}\"' evil=1><evil> [a](evil) {{0}} | &lt"


class Page(HTMLParser):
    """The names of a page's tags and attributes, the targets of its links, and its text."""

    def __init__(self, html):
        super().__init__()
        self.names, self.links, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.names |= {tag, *(key for key, _ in attributes)}
        self.links |= {value for key, value in attributes if key in ("href", "src")}

    def handle_data(self, data):
        self.text += data


def check_is_text(html):
    page = Page(html)
    assert [each for each in page.names if "evil" in each or not re.fullmatch(r"[\w-]+", each)] == []
    assert all(re.fullmatch(r"#[\w.-]+", link) for link in page.links)
    return page.text


def test_each_piece_of_a_page_escapes_all_that_it_is_given():
    text = name("a")
    axis = Axis(text, show=lambda _: text, where=lambda _: text)
    assert text in check_is_text(line_chart([Series("<evil>", Style.nth(0), [(0, 0), (1, 1)])], axis, axis))
    table = Section(text, [text, text], [[text, text]], [text])
    assert check_is_text(table_html(table, {text: anchor_of(text)})).count(text) == 5
    assert "evil" not in Page(table_html(table, {text: text})).names


def named(frame, *columns):
    return frame.withColumnsRenamed({column: name(column) for column in columns})


def literal(what):
    return f"string(X'{name(what).encode().hex()}')"


def either(what, condition="id % 2 = 0"):
    return f"if({condition}, {literal(what + '1')}, {literal(what + '2')})"


def evaluation(spark, _):
    users, user = spark.range(80), Columns(user=name("user"))
    lists = users.selectExpr("id AS user", f"array({literal('item1')}, {either('item')} || 'b') AS items")
    truth = users.selectExpr("id AS user", f"{either('item')} AS item_id", "1 AS unread")
    kinds = spark.range(2).selectExpr(f"{either('item')} AS item_id", f"{either('kind')} AS kind")
    return sparkrec.evaluate(
        {name(model): named(lists, "user") for model in ("new", "old")},
        Source(named(truth, "user", "unread"), where=f"`{name('unread')}` = 1"),
        columns=user,
        k="1..2",
        metrics=["ndcg", sparkrec.Metric("own", name("meaning"), per_user="hits")],
        control=name("old"),
        segments=named(users.selectExpr("id AS user", f"{either('value')} AS segment"), "user", "segment"),
        items=named(kinds, "kind"),
        item_groups=name("kind"),
        gate=Rule("ndcg@2", at_least=0.9, model=name("new"), segments=name("segment")),
    )


def stored_monitor(spark, folder):
    lists = {name("model"): spark.range(80).selectExpr("id AS user_id", "array(id) AS items")}
    result = sparkrec.monitor(lists, k=2, metrics="fill_rate", gate=Rule("fill_rate@2", at_least=0.9))
    for day in (1, 2):
        saved = result.save(folder, name=name("job"), run_id=name(day), as_of=f"2026-09-0{day}", per_user_k=[])
    for shown in (sparkrec.history(spark, folder), saved.since_last_run()):
        check_is_text(shown._repr_html_())
    return saved


def ab_test(spark, _):
    columns = [f"{either('arm')} AS arm", "id % 7 AS outcome", f"{either('value', 'id % 3 = 0')} AS segment"]
    users = named(spark.range(400).selectExpr("id AS user_id", *columns), "outcome", "segment")
    return sparkrec.impact(users, outcomes=[name("outcome")], control_arm=name("arm1"), segment_by=name("segment"))


def backtest(spark, _):
    day = "date_add(DATE '2026-09-01', int(id DIV 40)) AS timestamp"
    log = spark.range(40 * 21).selectExpr("id % 40 AS user_id", "id % 5 AS item_id", day)
    lists = spark.range(40).selectExpr("id AS user_id", "array(id % 3) AS items")
    models = {name("model"): lambda *_: lists}
    return sparkrec.backtest(log, models, cuts=["2026-09-07", "2026-09-14"], horizon="7d", metrics="ndcg")


def off_policy(spark, _):
    columns = [f"{either('item')} AS item_id", "0.5D AS propensity", "int(id % 3 = 0) AS reward"]
    log = named(spark.range(400).selectExpr("id AS user_id", *columns), "reward")
    lists = spark.range(400).selectExpr("id AS user_id", f"array({literal('item1')}) AS items")
    return sparkrec.off_policy(log, {name("policy"): lists}, columns=Columns(reward=name("reward")))


@pytest.mark.slow
@pytest.mark.parametrize("make", [evaluation, stored_monitor, ab_test, backtest, off_policy])
def test_names_stay_text(spark, tmp_path, make):
    result = make(spark, tmp_path)
    markdown = MarkdownIt().enable("table").render(result.to_markdown())
    for html in (result.to_html(), result._repr_html_(), markdown):
        assert name("") in check_is_text(html)
