"""What the first screen says, in the report, the Markdown summary and the terminal alike."""

import html
import re

import pytest

from sparkrec.report.headline import headline
from sparkrec.report.html.page import html_report
from sparkrec.report.markdown import markdown_summary
from sparkrec.report.render import as_text
from sparkrec.report.sections.overview import all_sections, shown_sections
from tests.report.runs import made_up


def test_it_is_about_the_judged_model_and_calls_a_baseline_one():
    first = headline(made_up())
    assert first.sentences == (
        "knn passes the gate, so by the job's rules it may ship. It cannot be told apart from als on ndcg@10: "
        "+2.0% (-3.0% to +7.0%), over 1,000 users. The baseline buy_again beats both."
    )
    assert first.concerns == [
        "knn is clearly worse than als on recall_new@10 (-60%).",
        "knn does worst for country: Germany: -42% against als on ndcg@10, over 90 users.",
        "knn has a list for only 60% of the users. The other 400 score 0.",
    ]


@pytest.mark.parametrize(
    ("verdict", "opening", "concern"),
    [
        ("fail", "knn fails the gate, so it may not ship. It cannot", "fails: the reason."),
        ("inconclusive", "The gate is inconclusive for knn, so it may not ship yet. It", "is not settled: the reason."),
        (None, "knn cannot be told apart from als", "recall_new@10 (-60%)."),
    ],
)
def test_every_form_opens_alike(verdict, opening, concern):
    findings = made_up(verdict)
    page = html.unescape(re.sub("<[^>]*>", "", html_report(findings).partition("<header>")[2].partition("<nav")[0]))
    for text in (
        page,
        markdown_summary(findings).replace("**", "").replace("\\", ""),
        as_text(shown_sections(findings)),
    ):
        start = " ".join(text.split())[:600]
        assert opening in start
        assert concern in start


def test_a_small_segment_is_not_called_noise_and_an_overruled_interval_says_so():
    findings = made_up()
    findings.tables["comparisons"][0] |= {"p_value": 0.03, "p_adjusted": 0.06}
    text = as_text(all_sections(findings))
    assert re.search("Malta .* too small to judge", text)
    assert re.search("knn +ndcg@10 +noise after adjusting", text)
    assert "with several models tried" in text
    sizeable, _, small = html_report(findings).partition("Too small to judge: 1 with under 30 users")
    assert ("Germany" in sizeable, "Malta" in sizeable, "Malta" in small) == (True, False, True)


def test_links_within_the_page_lead_somewhere():
    page = html_report(made_up())
    links = set(re.findall('href="#([^"]*)"', page))
    assert {"term-gate", "term-ndcg", "segments"} <= links <= set(re.findall(' id="([^"]*)"', page))
