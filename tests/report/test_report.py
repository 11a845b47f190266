import os
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

import sparkrec
from sparkrec.report.html.charts import styles_of
from sparkrec.report.html.page import html_report
from tests.report.runs import made_up, with_trend
from tests.report.terms import unexplained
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
    # Interpreting the means over so many rows would take minutes.
    mode = "spark.sql.codegen.factoryMode"
    before = spark.conf.get(mode)
    spark.conf.set(mode, "FALLBACK")
    try:
        return sparkrec.evaluate(
            models,
            users.selectExpr("user_id", "array(0, 20 + user_id % 9) AS items"),
            k="1..3",
            metrics="ndcg,recall",
            control="two-tower with a rather long name, variant 4",
            segments=users.selectExpr("user_id", "concat('city ', user_id % 300) AS city"),
        )
    finally:
        spark.conf.set(mode, before)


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


def test_a_backtest_says_so_at_the_top_and_calls_no_sum_over_cuts_users(backtest):
    kind = "A backtest with 2 cuts (2026-09-07 and 2026-09-14) and a horizon of 7d."
    for text in (str(backtest), backtest.to_markdown(), backtest.to_html()):
        assert text.index(kind) < text.index("over 80 cases of 40 users")
        assert "request" not in text


def test_the_glossary_has_the_pages_terms_and_no_others(small, large, backtest):
    for findings in (small.findings, large.findings, backtest.findings, *(make() for make in MADE_UP.values())):
        assert unexplained(html_report(findings), findings) == []
    assert "term-horizon" in backtest.to_html()
    assert "term-horizon" not in small.to_html()
    without_lift = re.sub('<dt id="term-lift">.*?</dd>', "", html_report(made_up()))
    assert unexplained(without_lift, made_up()) == ["lift"]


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


@pytest.mark.slow
def test_a_chart_tells_the_nearest_point_by_mouse_touch_and_keyboard(browser):
    """On the first day, als's mark at 0.200 lies half under knn's at 0.204."""
    findings = with_trend(made_up())
    page = browser.new_context(has_touch=True).new_page()
    page.set_content(html_report(findings))
    chart = page.locator("#trend ~ .figures .chart")
    chart.scroll_into_view_if_needed()

    def told():
        return page.inner_text("#trend ~ .figures .readout").splitlines()[0]

    def beside(model, day, down):
        box = chart.locator(f"path[fill='{styles_of(findings)[model].colour}']").nth(day).bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2 + down

    page.mouse.move(*beside("als", 0, 1))
    assert told() == "als: ndcg 0.200 (0.190 to 0.210) on 2026-09-01"
    page.mouse.move(*beside("knn", 0, -1))
    assert told().startswith("knn: ndcg 0.204")
    page.touchscreen.tap(*beside("buy_again", 2, 15))
    assert told() == "buy_again: ndcg 0.300 (0.290 to 0.310) on 2026-09-03"
    chart.press("ArrowRight")
    chart.press("ArrowUp")
    assert told() == "knn: ndcg 0.204 (0.194 to 0.214) on 2026-09-04"


@pytest.mark.slow
def test_a_models_name_stays_text_in_a_chart_and_small_segments_keep_their_heading_in_print(browser):
    name = HOSTILE.replace("\x1b", "") + "</script>'"
    findings = with_trend(made_up(None))
    findings.config["models"].append(name)
    findings.diagnostics[name] = {}
    findings.trend.append(findings.trend[0] | {"model": name})
    page = browser.new_page()
    page.set_content(html_report(findings))
    page.locator("#trend ~ .figures .chart").press("ArrowUp")
    assert page.inner_text("#trend ~ .figures .readout").startswith(f"{name}: ndcg")
    assert (page.title(), page.locator("img").count()) == ("Recommender evaluation", 0)
    page.emulate_media(media="print")
    assert re.search("1 segment with under 30 users.*\n+country: Malta", page.inner_text("body"))
