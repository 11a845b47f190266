"""Text, Markdown and the page have one order, and show what any task brings."""

import html
import re
from typing import Annotated, TypedDict

import pytest

from sparkrec.api.task import TASKS, task
from sparkrec.config.common import TaskConfig
from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import RESULTS
from sparkrec.findings.table import Table
from sparkrec.report.html.page import html_report
from sparkrec.report.markdown import markdown_summary
from sparkrec.report.overview import all_sections
from sparkrec.report.parts import TASK_REPORTS, Part, Place, TaskReport, task_reports
from sparkrec.report.render import as_text
from sparkrec.report.section import Section
from tests.report.runs import gate_row, made_up


class VisitRow(TypedDict):
    shop: Annotated[str, "The shop"]
    visits: Annotated[float | None, "Visits per user"]


VISITS = Table("visits", "Visits by shop", VisitRow, ("shop",))


class VisitsConfig(TaskConfig):
    """Counts visits."""

    @classmethod
    def task_name(cls):
        return "visits"


@pytest.fixture
def add_task():
    yield lambda report=None: task(VisitsConfig, tables=[VISITS], report=report)(lambda *_: None)
    del TASKS["visits"], RESULTS["visits"], TASK_REPORTS["visits"]


def with_visits(findings, shops=("<b>north</b>",)):
    return findings | Findings({"visits": [{"shop": shop, "visits": 2.5} for shop in shops]}, config={"visits": {}})


def forms(findings):
    """The words of the text, of the Markdown, and of the page without its list of contents."""
    page = re.sub("(?s)<nav.*</nav>|<style.*</style>|<script.*</script>", "", html_report(findings))
    return (
        " ".join(as_text(all_sections(findings)).split()),
        markdown_summary(findings).replace("\\", ""),
        html.unescape(re.sub("<[^>]*>", "", page)),
    )


def test_the_three_forms_have_one_order(add_task):
    parts = [Part(place, lambda _, name=place.name: [Section(f"({name})", notes=["A note."])]) for place in Place]
    add_task(TaskReport(parts[::-1]))
    # A task that was registered earlier comes first within a place.
    marks = ["\\(WARNINGS", "The gate: the rules", "\\(GATE", "Scores over 1,000", "\\(SCORES", "\\(SINCE_LAST_RUN"]
    marks += ["Against als|Differences from als", "\\(DIFFERENCES", "\\(TREND", "Who (and what )?was counted"]
    for text in forms(with_visits(made_up())):
        assert re.findall(r"\(([A-Z_]+)\)", text) == [place.name for place in Place]
        starts = [re.search(mark, text).start() for mark in marks]
        assert starts == sorted(starts)


@pytest.mark.parametrize("beside", [Findings, made_up])
def test_a_tasks_own_section_and_opening_show_in_every_form_of_its_runs_alone(add_task, beside):
    def busiest(findings):
        return [Section("The busiest shop", ["shop"], [[row["shop"]] for row in findings.rows(VISITS)])]

    add_task(TaskReport([Part(Place.OTHER_RESULTS, busiest)], opening=lambda _: "Visits are up."))
    for text in forms(with_visits(beside())):
        assert text.index("Visits are up.") < text.index("The busiest shop") < text.index("<b>north</b>")
    assert not any("Visits are up" in text for text in forms(beside()))


@pytest.mark.parametrize(("verdict", "word", "tone"), [("pass", "no loss proven", "neutral"), ("fail", "fail", "fail")])
def test_the_gate_of_a_running_test_can_stop_it_and_never_looks_won(add_task, verdict, word, tone):
    add_task(TaskReport([], verdict=lambda _: "It goes on.", is_running=lambda _: True))
    findings = with_visits(Findings({"gates": [gate_row("new: visits@10 >= 0.9 x old", verdict)]}))
    assert f'class="verdict {tone}"' in html_report(findings)
    for text in forms(findings):
        assert re.search(f"(?s)the rules for stopping the test early.*everyone[ |]*{word}", text)
        assert "shipping" not in text


def test_a_task_that_brings_no_report_has_its_tables_printed(add_task):
    add_task()
    for text in forms(with_visits(Findings(), [f"shop {n}" for n in range(23)])):
        assert re.search("(?s)Visits by shop.*shop 19[ |]*2.5000.*3 more are in the table `?visits", text)
        assert "shop 20" not in text


def test_an_older_off_policy_run_with_an_evaluations_settings_is_no_evaluation():
    findings = made_up() | Findings(details={"off_policy": {}})
    assert task_reports(findings) == [TASK_REPORTS["off_policy"]]


@pytest.mark.parametrize(
    ("models", "control", "rules", "expected"),
    [
        (["live", "new", "newer", "popular"], "live", [], ["new", "newer"]),
        (["live", "new", "newer", "popular"], "live", ["newer"], ["newer"]),
        (["live", "new", "newer", "popular"], "live", ["popular", None], ["new", "newer", "popular"]),
        (["live", "popular"], "live", [], ["live"]),
        (["popular", "random"], "popular", [], ["random"]),
        (["popular"], "popular", [], ["popular"]),
    ],
)
def test_the_models_under_test(models, control, rules, expected):
    config = {"models": models, "control": control, "baselines": [{"name": "popular"}, {"name": "random"}]}
    assert Findings(config=config | {"gate": [{"model": model} for model in rules]}).under_test == expected
