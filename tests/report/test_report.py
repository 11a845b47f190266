"""What a report's tables, titles and glossary hold."""

import html
import re

import pytest

from sparkrec.report.html.page import html_report
from sparkrec.report.markdown import markdown_summary
from sparkrec.report.overview import all_sections, shown_sections
from sparkrec.report.render import as_text
from sparkrec.report.section import Section
from tests.report.runs import (
    MADE_UP,
    backtest,
    failed_gate,
    gate_row,
    made_up,
    ninety_nights,
    twenty_models,
    with_row,
)
from tests.report.terms import unexplained


def words_of(page):
    return html.unescape(re.sub("<[^>]*>", "", page.partition("<body>")[2].partition("<script>")[0]))


def test_a_section_without_data_is_absent(small):
    assert re.findall("<h2 id=[^>]*>([^<:]*)", small.to_html()) == [
        "Leaderboard",
        "Scores over 3 users",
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


def test_a_backtest_says_so_at_the_top_and_calls_no_sum_over_cuts_users():
    findings, kind = backtest(), "A backtest with 5 cuts (from 2026-09-01 to 2026-09-29) and a horizon of 7d."
    for text in (as_text(all_sections(findings)), markdown_summary(findings), words_of(html_report(findings))):
        opening = " ".join(text.split()).partition("To be aware of")[0].partition("Scores over")[0]
        assert opening.index(kind) < opening.index("over 3,000 cases of 1,000 users")
        assert "It is ahead of als at 3 of 5 cuts, and tied at 1." in opening
        assert "request" not in text


def test_the_glossary_has_the_pages_terms_and_no_others(small):
    for findings in (small.findings, *(make() for make in MADE_UP.values())):
        assert unexplained(html_report(findings), findings) == []
    assert "term-horizon" in html_report(backtest())
    assert "term-horizon" not in small.to_html()
    without_lift = re.sub('<dt id="term-lift">.*?</dd>', "", html_report(made_up()))
    assert unexplained(without_lift, made_up()) == ["lift"]


def test_each_kind_of_page_has_its_own_title():
    titles = [re.search("<title>(.*)</title>", html_report(make()))[1] for make in (made_up, backtest, ninety_nights)]
    assert titles == ["Offline evaluation", "Backtest", "homepage_lists, 2026-11-29: List check"]


def test_a_print_counts_the_segments_that_pass_and_names_those_too_small_to_judge():
    findings = failed_gate()
    findings.tables["gates"].append(gate_row("knn: ndcg@10 >= 0.1", "skipped", segment="history", segment_value="1-4"))
    printed, full = (
        re.search("(?s)The gate: .*Scores over", as_text(sections(findings)))[0]
        for sections in (shown_sections, all_sections)
    )
    assert re.search("(?s)Germany +fail.*everyone +pass.*also has 1 segment check: 1 pass", printed)
    assert ("France" in printed, "France" in full) == (False, True)
    assert "Too few users to judge: country: Malta; users with 1-4 earlier items." in printed


def test_a_difference_that_leaves_out_the_users_without_a_list_says_so():
    findings = made_up(None, metrics=["ndcg", "novelty"])
    for table in ("summary", "comparisons"):
        with_row(findings, table, {"metric": "novelty"}, metric="recall_new")
        with_row(findings, table, {"users": 600}, metric="novelty", model="knn", segment="all")
    page = words_of(html_report(findings))
    for text in (page, " ".join(as_text(all_sections(findings)).split())):
        assert "Those without a list score 0, but are left out of novelty." in text
        assert re.findall("The difference in (.*?) is over the (.*?) whom both", text) == [("novelty", "600 users")]
    assert "whom both" not in html_report(made_up())


def test_a_count_of_0_is_said_to_have_been_made():
    assert "Every other count was made too, and is 0." in as_text(all_sections(made_up()))
    assert "0 relevant items whose place in a list was decided by a tie" in words_of(html_report(made_up()))


def test_backticks_become_code_in_a_sentence_and_stay_in_a_row_filter():
    findings = with_row(made_up("fail"), "gates", {"reason": "give `population`, not `<b>`"})
    findings.inputs.append({"role": "truth", "data": "t", "format": "csv", "version": None, "where": "`my day` > 1"})
    assert html_report(findings).count("give <code>population</code>, not `&lt;b&gt;`") == 2
    assert "`my day` &gt; 1" in html_report(findings)
    assert markdown_summary(findings).count(r"give `population`, not \`\<b\>\`") == 2


def test_a_terminal_breaks_none_of_20_long_names():
    findings = twenty_models()
    text = as_text(all_sections(findings))
    assert max(map(len, text.splitlines())) <= 120
    assert set(re.findall(r"\btwo\w*", text)) == set(findings.models)
    assert re.search(r"\ntwo_tower_hard_negatives_dim256_v0 +0.200 ±0.010 +0.100 ±0.010\n", text)


@pytest.mark.parametrize(
    ("models", "length", "figures"), [(2, 5, 3), (9, 5, 3), (20, 40, 3), (20, 40, 30), (3, 200, 9)]
)
def test_slices_keep_every_cell_under_its_model_and_figure(models, length, figures):
    names = [f"m{n}".ljust(length, "x") for n in range(models)]
    rows = [[f"f{i}", *(f"{i}/{n}" for n in range(models))] for i in range(figures)]
    found = {
        cell: {part.header[column], row[0]}
        for part in Section("Scores", ["metric", *names], rows).in_slices()
        for row in part.rows
        for column, cell in enumerate(row[1:], 1)
    }
    assert found == {f"{i}/{n}": {f"f{i}", names[n]} for i in range(figures) for n in range(models)}


@pytest.mark.parametrize(("role", "noun"), [("user", "users"), (None, "baskets")])
def test_baskets_without_a_user_are_counted_as_baskets(role, noun):
    findings = made_up(requests=5_000)
    for name, column in (("als", "anchor"), ("truth", role)):
        findings.inputs.append({"reading": [{"input": name, "column": "id", "role": column, "named": True}]})
    text = as_text(all_sections(findings))
    assert f"Scores over 5,000 requests of 1,000 {noun}" in text
    assert "Each item of a basket is a request" in text
