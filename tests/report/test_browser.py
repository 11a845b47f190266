"""The pages in Chromium: on a laptop, on a phone and in print, by mouse, touch and keyboard."""

import os
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

import sparkrec
from sparkrec.report.html.charts import styles_of
from sparkrec.report.html.page import html_report
from tests.report.runs import HOSTILE, MADE_UP, made_up, ninety_nights, twenty_models, with_trend

pytestmark = pytest.mark.slow

CHROMIUM = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
CHROMIUM += ["--disable-component-update", "--disable-sync"]
LAPTOP, PHONE, HEIGHT = 1100, 360, 740
# The layout changes above 480, 640 and 960 pixels.
WIDTHS = (LAPTOP, 961, 900, 833, 641, 481, PHONE)
TREND = "#trend ~ .figures"

# A word that takes up two lines has two boxes.
BROKEN_WORDS = r"""() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = new Range(), broken = [];
  while (walker.nextNode()) {
    if (walker.currentNode.parentElement.closest("svg, script, details:not([open])")) continue;
    for (const word of walker.currentNode.data.matchAll(/\w{4,}/g)) {
      range.setStart(walker.currentNode, word.index);
      range.setEnd(walker.currentNode, word.index + word[0].length);
      if (range.getClientRects().length > 1) broken.push(word[0]);
    }
  }
  const isTall = (name) => name.offsetHeight > 1.5 * parseFloat(getComputedStyle(name).lineHeight);
  const names = innerWidth > 480 ? [...document.querySelectorAll(".long")].filter(isTall) : [];
  return [...broken, ...names.map((name) => name.textContent)];
}"""
# The size of each text in a chart, and whether it lies within the window.
CHART_TEXTS = """all => all.filter(e => e.getClientRects().length).map(e => [
  parseFloat(getComputedStyle(e).fontSize) * e.getScreenCTM().a,
  e.getBoundingClientRect().left >= 0 && e.getBoundingClientRect().right <= innerWidth])"""
MARKS = """all => all.map(e => [e.textContent.replace(" (baseline)", ""),
  ["fill", "d"].map(key => e.querySelector("path").getAttribute(key)).join()])"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which(os.environ.get("SPARKREC_TEST_CHROMIUM", "chromium"))
    if not chromium:
        pytest.skip("There is no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM)


@pytest.fixture(scope="module")
def page(browser):
    return browser.new_context(has_touch=True).new_page()


def show(page, findings, width=LAPTOP):
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": width, "height": HEIGHT})
    page.set_content(html_report(findings))


def ab_test(spark, *, share=50, rate=20, **options):
    """Of 4,000 users, `share` percent get new, of whom `rate` percent buy. In the control, 20 percent do."""
    is_new = f"id % 100 < {share}"
    users = spark.range(4_000).selectExpr(
        "id AS user_id",
        f"if({is_new}, 'new', 'control') AS arm",
        f"int(id DIV 100 * 2.5 < if({is_new}, {rate}, 20)) AS bought",
    )
    return sparkrec.impact(users, outcomes=["bought"], gate=sparkrec.Rule("bought", max_drop=0.02), **options)


def funnel(spark):
    """Each user wants the items 0 to 3. Retrieval lacks one of them, and the filters take away two more."""
    stages = {"retrieval": "array(1, 2, 3, 4)", "filters": "array(3, 4)", "ranker": "array(4, 3)"}
    users = spark.range(40).toDF("user_id")
    lists = {stage: users.selectExpr("user_id", f"{items} AS items") for stage, items in stages.items()}
    return sparkrec.funnel(lists, users.selectExpr("user_id", "array(0, 1, 2, 3) AS items"), k=2)


ON_SPARK = {
    "funnel": funnel,
    "untrusted-test": lambda spark: ab_test(spark, share=40),
    "running-test": lambda spark: ab_test(spark, running=True),
    "lost-running-test": lambda spark: ab_test(spark, rate=10, running=True),
}


@pytest.mark.parametrize(
    ("case", "tone", "first_words"),
    [
        ("small", "neutral", "scores 0.5"),
        ("winning-baseline", "pass", "The baseline buy_again beats both"),
        ("failed-gate", "fail", "misses the rule for country: Germany"),
        ("inconclusive", "inconclusive", "may not ship yet"),
        ("requests", "pass", "5,000 requests of 1,000 users"),
        ("backtest", "neutral", "at 3 of 5 cuts"),
        ("twenty-models", "neutral", "The control is clearly beaten by 7 of the 18 other models"),
        ("ninety-nights", "fail", "40 have no list, and 160 have a list of fewer than 10 items"),
        ("funnel", "neutral", "filters loses most: 50.0%"),
        ("untrusted-test", "fail|inconclusive", "cannot be trusted"),
        ("running-test", "neutral|inconclusive", "Too early to ship"),
        ("lost-running-test", "fail", "new is lower than control"),
    ],
)
def test_a_page_fits_every_width_with_its_answer_on_the_first_screen(request, page, tmp_path, case, tone, first_words):
    if case in MADE_UP:
        findings = MADE_UP[case]()
    else:
        spark = request.getfixturevalue("spark")
        findings = (ON_SPARK[case](spark) if case in ON_SPARK else request.getfixturevalue(case)).findings
    file, fetched = tmp_path / "report.html", []
    file.write_text(html_report(findings), "utf-8")
    assert file.stat().st_size < 1_000_000
    page.on("request", listener := lambda sent: fetched.append(sent.url))
    page.emulate_media(media="screen")
    page.goto(file.as_uri())
    assert page.title() == page.inner_text("h1")
    assert re.fullmatch(f"verdict ({tone})", page.get_attribute(".verdict", "class"))
    assert first_words in page.inner_text(".verdict")
    assert "`" not in page.inner_text("body")
    assert ("rules for shipping" in page.inner_text("body")) == (bool(findings.verdict) and "running" not in case)
    for width in WIDTHS:
        page.set_viewport_size({"width": width, "height": HEIGHT})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.eval_on_selector(".next", "e => e.getBoundingClientRect().bottom") < HEIGHT
        assert page.evaluate(BROKEN_WORDS) == [], width
        texts = page.eval_on_selector_all(".chart text", CHART_TEXTS)
        assert all(size >= 11.5 and is_within for size, is_within in texts), width
        if width in (LAPTOP, PHONE):
            assert not page.eval_on_selector_all(".wide", "all => all.some(e => e.scrollWidth > e.clientWidth)")
    marks = page.eval_on_selector_all("#leaderboard ~ .bars .label, #differences ~ * .label, .legend > span", MARKS)
    assert len(set(map(tuple, marks))) == len({mark for _, mark in marks}) == len(dict(marks))
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": HEIGHT})
    assert page.evaluate("document.documentElement.scrollWidth") <= 700
    page.remove_listener("request", listener)
    assert fetched == [file.as_uri()]
    page.goto("about:blank")


def told(page):
    return page.inner_text(f"{TREND} .readout").splitlines()[0]


def test_a_chart_tells_the_nearest_point_by_mouse_touch_and_keyboard(page):
    """On the first day, als's mark at 0.200 lies half under knn's at 0.204."""
    findings = with_trend(made_up())
    show(page, findings)
    chart = page.locator(f"{TREND} .chart")
    chart.scroll_into_view_if_needed()

    def beside(model, day, down):
        box = chart.locator(f"path[fill='{styles_of(findings)[model].colour}']").nth(day).bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2 + down

    page.mouse.move(*beside("als", 0, 1))
    assert told(page) == "als: ndcg 0.200 (0.190 to 0.210) on 2026-09-01"
    page.mouse.move(*beside("knn", 0, -1))
    assert told(page).startswith("knn: ndcg 0.204")
    page.touchscreen.tap(*beside("buy_again", 2, 15))
    assert told(page) == "buy_again: ndcg 0.300 (0.290 to 0.310) on 2026-09-03"
    chart.press("ArrowRight")
    chart.press("ArrowUp")
    assert told(page) == "knn: ndcg 0.204 (0.194 to 0.214) on 2026-09-04"


@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_by_keyboard_the_value_is_in_view_and_up_and_down_keep_the_day(page, width):
    """The second model's first day is the nearest point to the first model's second."""
    findings = twenty_models()
    findings.trend[1] |= {"value": 0.2}
    findings.trend[21] |= {"value": 0.9}
    show(page, findings, width)
    page.focus("#segments ~ details:last-of-type summary")
    for key in ("Tab", "ArrowRight", "ArrowDown"):
        page.keyboard.press(key)
        box = page.locator(f"{TREND} .readout").bounding_box()
        assert 0 <= box["y"] <= HEIGHT - box["height"]
    assert re.fullmatch(r"\w+_v1: ndcg 0.900 .* on 2026-09-02", told(page))


def test_a_trend_of_90_nights_shows_the_limit_and_the_stopped_nights(page):
    show(page, ninety_nights())
    assert "The gate stopped 8 of the last 90 nights" in page.inner_text("header")
    points = [tuple(map(float, point.split(","))) for point in page.get_attribute("polyline", "points").split()]
    limit = page.eval_on_selector("path.limit", "e => e.getBBox().y")
    bands = page.eval_on_selector_all(".flag", "all => all.map(e => e.getBBox().x + e.getBBox().width / 2)")
    assert (len(points), len(bands)) == (90, 8)
    assert sorted(bands) == pytest.approx([x for x, y in points if y > limit], abs=0.2)
    page.locator(f"{TREND} .chart").press("ArrowLeft")
    assert told(page).endswith("on 2026-11-29, stopped by the gate")


def test_a_models_name_stays_text_in_a_chart_and_small_segments_keep_their_heading_in_print(page):
    name = HOSTILE.replace("\x1b", "") + "</script>'"
    findings = with_trend(made_up(None))
    findings.config["models"].append(name)
    findings.diagnostics[name] = {}
    findings.trend.append(findings.trend[0] | {"model": name})
    show(page, findings)
    page.locator(f"{TREND} .chart").press("ArrowUp")
    assert told(page).startswith(f"{name}: ndcg")
    assert (page.title(), page.locator("img").count()) == ("Offline evaluation", 0)
    page.emulate_media(media="print")
    assert re.search("1 segment with under 30 users.*\n+country: Malta", page.inner_text("body"))
