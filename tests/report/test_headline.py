"""What the first screen says, in the report, the Markdown summary and the terminal alike."""

import html
import re

import pytest

from sparkrec.report.headline import headline
from sparkrec.report.html.page import html_report
from sparkrec.report.markdown import markdown_summary
from sparkrec.report.overview import all_sections, shown_sections
from sparkrec.report.render import as_text
from tests.report.runs import gate_row, made_up, twenty_models, with_row


def test_it_is_about_the_judged_model_and_calls_a_baseline_one():
    first = headline(made_up())
    assert first.sentences == (
        "knn passes the gate, so by the job's rules it may ship. It cannot be told apart from als on ndcg@10: "
        "+2.0% (-3.0% to +7.0%), over 1,000 users. The baseline buy_again beats both. "
        "It scores 0.300, which is 0.096 (47%) above the 0.204 of knn."
    )
    assert first.concerns == [
        "knn is clearly worse than als on recall_new@10 (-60%).",
        "knn does worst for country: Germany. It scores 0.116 on ndcg@10 where als scores 0.200 (-42.0%), "
        "over 90 users.",
        "knn has a list for 600 of the 1,000 users (60%); als for all 1,000 users. Those without a list score 0.",
    ]


@pytest.mark.parametrize(
    ("verdict", "opening", "concern"),
    [
        ("fail", "knn fails the gate, so it may not ship. The rule", "fails: the reason."),
        (
            "inconclusive",
            "The gate is inconclusive for knn, so it may not ship yet. The rule",
            "is not settled: the reason.",
        ),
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
    assert re.search("Malta .* too few users to tell", text)
    assert re.search("knn +ndcg@10 +noise after adjusting", text)
    assert "with several models tried" in text
    sizeable, _, small = html_report(findings).partition("1 segment with under 30 users")
    assert ("Germany" in sizeable, "Malta" in sizeable, "Malta" in small) == (True, False, True)


def test_the_rule_that_failed_comes_before_any_other_comparison_and_only_once():
    findings = made_up("pass")
    failed = {"rule": "knn: recall_new@10 >= als", "metric": "recall_new", "verdict": "fail", "reason_code": "missed"}
    in_france = failed | {"segment": "country", "segment_value": "France"}
    findings.tables["gates"] += [findings.tables["gates"][0] | changes for changes in (in_france, failed)]
    first = headline(findings)
    assert first.paragraphs[0].endswith('may not ship. The rule "knn: recall_new@10 >= als" fails: the reason.')
    assert first.paragraphs[1].startswith("knn cannot be told apart from als on ndcg@10")
    assert [concern for concern in first.concerns if "The rule" in concern] == [
        'The rule "knn: recall_new@10 >= als" fails for country: France: the reason.'
    ]


@pytest.mark.parametrize(
    ("knn", "als", "expected"),
    [
        (190, 190, "knn and als each have a list for 810 of the 1,000 users (81%)."),
        (0, 190, "knn has a list for all 1,000 users; als for 810 of the 1,000 users (81%)."),
    ],
)
def test_missing_lists_stand_beside_the_controls(knn, als, expected):
    findings = made_up()
    findings.diagnostics["knn"]["users_without_list"], findings.diagnostics["als"]["users_without_list"] = knn, als
    assert headline(findings).concerns[-1].startswith(expected)


def test_a_segment_that_scores_0_has_both_scores_and_is_not_called_noise():
    place = {"model": "knn", "metric": "ndcg", "segment_value": "Germany"}
    findings = with_row(made_up(), "summary", {"value": 0.0, "ci_low": 0.0, "ci_high": 0.3}, **place)
    vague = {"difference": -0.2, "lift": -1.0, "lift_ci_low": -1.0, "lift_ci_high": 0.4, "p_adjusted": 0.2}
    with_row(findings, "comparisons", vague, **place)
    assert re.search(
        r"Germany +knn +90 +0.00 \(0.00 to 0.30\) +0.200 .* too few users", as_text(all_sections(findings))
    )
    assert re.search("Germany.*0.00 against 0.200, 90 users.*too few users to tell", html_report(findings))
    assert re.search("France .* noise", as_text(all_sections(with_row(findings, "comparisons", {"p_adjusted": 0.2}))))


def test_links_within_the_page_lead_somewhere():
    page = html_report(made_up())
    links = set(re.findall('href="#([^"]*)"', page))
    assert {"term-gate", "term-ndcg", "segments"} <= links <= set(re.findall(' id="([^"]*)"', page))


@pytest.mark.parametrize("meets_limit", [True, False])
def test_a_pass_without_proof_is_a_concern_only_if_the_figure_misses_the_limit(meets_limit):
    findings = with_row(made_up(), "gates", {"reason_code": "passed_unsure", "meets_limit": meets_limit})
    assert any("passes without proof" in concern for concern in headline(findings).concerns) != meets_limit


@pytest.mark.parametrize(
    ("verdict", "changes", "step"),
    [
        ("pass", {}, "The rules let you ship knn. These scores show no gain from it."),
        ("fail", {}, "Hold knn back, and find out why its ndcg@10 misses the rule."),
        ("inconclusive", {"users_needed": 4_000}, "Hold knn back for now, and run this again with about 4,000 users."),
        ("skipped", {"segment": "country"}, "Run this again with more users in each segment"),
        (None, {}, "These scores give no reason to prefer knn to als."),
    ],
)
def test_the_next_step_follows_from_the_verdict(verdict, changes, step):
    findings = with_row(made_up(verdict), "gates", changes)
    assert f"What to do:</strong> {step}" in html_report(findings)
    assert f"What to do:** {step}" in markdown_summary(findings).replace("\u200b", "")


@pytest.mark.parametrize(("bound", "is_said"), [(0.9, True), (0.01, False)])
def test_a_fixed_limit_that_the_control_misses_too_is_questioned(bound, is_said):
    findings = with_row(made_up("fail"), "gates", {"value": 0.001, "bound": bound, "control_value": None})
    assert ("als misses the limit too" in headline(findings).next_step) == is_said


@pytest.mark.parametrize("verdict", ["pass", "fail"])
def test_advice_to_ship_points_to_what_speaks_against_the_model(verdict):
    assert headline(made_up(verdict)).next_step.endswith("accept the points below.") == (verdict == "pass")


def test_of_many_judged_models_the_one_that_fails_is_named_and_the_others_are_counted():
    findings = twenty_models()
    _, *judged = findings.models
    findings.tables["gates"] += [gate_row(f"{m}: ndcg@10 >= 0.1", "fail" if m == judged[3] else "pass") for m in judged]
    first = headline(findings)
    assert first.verdict == f"{judged[3]} fails the gate, so it may not ship."
    assert first.standing.endswith("The gate passes 18 of the 18 other models.")
    assert first.next_step.startswith("Choose among the models that pass")
