import os
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

import sparkrec
from sparkrec.report.html.page import html_report
from tests.report.runs import made_up, with_trend
from tests.support import events, frame, lists

HOSTILE = "<img src=x onerror=\"document.title='run'\">[red]\x1b[2J|*b*"
CHROMIUM = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
CHROMIUM += ["--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def small(spark):
    segments = frame(spark, "user_id string, country string", [("u", HOSTILE), ("v", "대한민국"), ("w", "ไทย")])
    recs = {HOSTILE: lists(spark, {"u": "ab", "v": "ba"})}
    return sparkrec.evaluate(recs, events(spark, dict.fromkeys("uvw", "a")), metrics="mrr", segments=segments)


@pytest.fixture(scope="module")
def large(spark):
    """12 models and 300 segments."""
    users = spark.range(12_000).selectExpr("id AS user_id")
    models = users.selectExpr("user_id", "explode(sequence(1, 12)) AS n").selectExpr(
        "user_id",
        "concat('two-tower with a rather long name, variant ', n) AS model",
        "array(pmod(hash(user_id, n), n + 2), 20, 21 + n) AS items",
    )
    return sparkrec.evaluate(
        models,
        users.selectExpr("user_id", "array(0, 20 + user_id % 9) AS items"),
        k="1..3",
        metrics="ndcg,recall",
        control="two-tower with a rather long name, variant 4",
        segments=users.selectExpr("user_id", "concat('city ', user_id % 300) AS city"),
    )


def test_a_section_without_data_is_absent(small):
    assert re.findall("<h2 id=[^>]*>([^<:]*)", small.to_html()) == [
        "Leaderboard",
        "The spread over users",
        "Segments, worst first",
        "Who was counted",
        "Glossary",
    ]


def test_users_text_stays_text(small):
    for page in (small.to_html(), small._repr_html_()):
        assert "<img" not in page
        assert "&lt;img" in page
    assert "[red]\\x1b[2J" in str(small)
    assert "\\<img" in small.to_markdown()
    assert "\\|\\*b\\*" in small.to_markdown()
    assert "\x1b" not in f"{small}{small.to_markdown()}{small.to_html()}"


@pytest.fixture(scope="module")
def backtest(spark):
    """Each user buys an item of their own every day, so buy_again is perfect."""
    log = spark.range(40 * 21).selectExpr(
        "id % 40 AS user_id", "id % 40 AS item_id", "date_add(DATE '2026-09-01', int(id DIV 40)) AS timestamp"
    )
    options = {"baselines": ["popular", "buy_again"], "control": "popular", "metrics": "ndcg"}
    return sparkrec.backtest(log, {}, cuts=["2026-09-07", "2026-09-14"], horizon="7d", **options)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which(os.environ.get("SPARKREC_TEST_CHROMIUM", "chromium"))
    if not chromium:
        pytest.skip("There is no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM)


MADE_UP = {
    "winning-baseline": made_up,
    "failing": lambda: made_up("fail"),
    "inconclusive": lambda: made_up("inconclusive"),
    "trend": lambda: with_trend(made_up()),
    "requests": lambda: made_up(requests=5_000, window="30m"),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "models", "words"),
    [
        ("small", 1, "대한민국"),
        ("large", 12, "city 1"),
        ("backtest", 2, "2 of 2"),
        ("winning-baseline", 3, "The baseline buy_again beats both"),
        ("failing", 3, "may not ship."),
        ("inconclusive", 3, "may not ship yet"),
        ("trend", 3, "The trend"),
        ("requests", 3, "5,000 requests of 1,000 users"),
    ],
)
def test_in_chromium_on_a_phone_and_in_print(request, browser, tmp_path, case, models, words):
    file, fetched = tmp_path / "report.html", []
    findings = MADE_UP[case]() if case in MADE_UP else request.getfixturevalue(case).findings
    file.write_text(html_report(findings), "utf-8")
    assert file.stat().st_size < 1_000_000
    page = browser.new_page()
    page.on("request", lambda sent: fetched.append(sent.url))
    page.goto(file.as_uri())
    assert words in page.inner_text("body")
    for media, width in (("screen", 1100), ("screen", 360), ("print", 700)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        if media == "screen":
            assert not page.eval_on_selector_all(".wide", "all => all.some(e => e.scrollWidth > e.clientWidth)")
            assert page.evaluate("document.querySelector('.verdict').getBoundingClientRect().bottom") < 800
        page.screenshot(path=tmp_path / f"{media}-{width}.png", full_page=case != "large")
    assert (fetched, page.title()) == ([file.as_uri()], "Recommender evaluation")
    colours = page.eval_on_selector_all(
        "section:first-of-type .label, .legend span",
        "all => all.map(e => [e.textContent.replace(' (baseline)', ''), e.querySelector('path').getAttribute('fill')])",
    )
    assert len(set(map(tuple, colours))) == len({colour for _, colour in colours}) == models
