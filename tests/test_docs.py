"""Runs the manual's examples."""

import json
import re
import shlex

import pytest

from scripts import build_reference_page
from scripts.build_metrics_page import PAGE, with_tables
from sparkrec.api.job_file import all_keys
from sparkrec.cli.demo import write_demo
from sparkrec.metrics.registry import METRICS
from tests.support import ROOT, code_blocks

PAGES = [
    "README.md",
    "CONTRIBUTING.md",
    "CHANGELOG.md",
    *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md")),
]


@pytest.fixture
def files(spark, tmp_path, monkeypatch):
    """Each user buys a and then b. The champion has b second, and the candidate has it first."""
    monkeypatch.chdir(tmp_path)
    rows = {
        "purchases.csv": ("user_id,item_id,timestamp", "{0},a,2026-08-01\n{0},b,2026-08-20"),
        "champion.csv": ("user_id,items", "{0},a b"),
        "candidate.csv": ("user_id,items", "{0},b a"),
        "clicks.csv": ("user_id,event,arm", "{0},impression,old\n{0},tap,old\nn{0},impression,new"),
        "served.csv": ("user_id,request_id,timestamp,items,page", "{0},1,2026-09-01 10:00,a b,home"),
        "taps.csv": ("user_id,item_id,timestamp", "{0},b,2026-09-01 10:05\n{0},c,2026-09-01 11:00"),
        "submission.csv": ("customer_id,prediction", "{0},0706016001 0372860001 "),
        "transactions.csv": ("t_dat,customer_id,article_id", "2020-09-01,{0},0706016001\n2020-09-20,{0},0372860001"),
    }
    for name, (header, row) in rows.items():
        (tmp_path / name).write_text("\n".join([header, *map(row.format, range(40))]))
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/business.md",
        "docs/tables.md",
        "docs/requests.md",
        "docs/metrics.md",
    ],
)
def test_the_python_example_runs_and_prints_a_table(files, capsys, page):
    [example] = code_blocks(page, "python")
    exec(example, {})
    assert re.search("ndcg|click_through_rate", capsys.readouterr().out)


@pytest.fixture(scope="module")
def demo_folder(spark, tmp_path_factory):
    """A folder in which `sparkrec demo` has left its data."""
    folder = tmp_path_factory.mktemp("guides")
    (folder / "sparkrec-demo").mkdir()
    write_demo(spark, folder / "sparkrec-demo")
    return folder


def assert_shows(page, printed):
    """Each stretch of the page's output, up to a line `...`, is printed as it stands and in that order."""
    [shown] = code_blocks(page, "text")
    stretches = (re.escape(stretch.strip("\n")) for stretch in re.split(r"^[.]{3}$", shown, flags=re.MULTILINE))
    assert re.search(".*".join(stretches), printed, re.DOTALL), f"{page} should show lines of this:\n{printed}"


@pytest.mark.slow
@pytest.mark.usefixtures("codegen")
@pytest.mark.parametrize("guide", ["choosing", "monitoring", "ab-tests", "score-moved", "click-logs"])
def test_a_guide_shows_what_its_example_prints(demo_folder, monkeypatch, capsys, guide):
    monkeypatch.chdir(demo_folder)
    exec(code_blocks(f"docs/{guide}.md", "python")[0], {})
    assert_shows(f"docs/{guide}.md", capsys.readouterr().out)


@pytest.mark.slow
def test_the_guide_to_gates_shows_what_its_job_prints(demo_folder, monkeypatch, cli):
    monkeypatch.chdir(demo_folder)
    (demo_folder / "release.yaml").write_text(code_blocks("docs/gating.md", "yaml")[0])
    status, printed, errors = cli(*shlex.split(code_blocks("docs/gating.md", "sh")[0])[1:])
    assert status == 3, errors
    assert_shows("docs/gating.md", printed)


@pytest.mark.slow
def test_a_kaggle_submission_becomes_a_report_in_one_command(files, cli):
    [command] = [block for block in code_blocks("README.md", "sh") if "submission.csv" in block]
    assert cli(*shlex.split(command.replace("\\\n", " "))[1:])[0] == 0
    assert re.search("scores 0.50+ on map@12", (files / "report.html").read_text("utf-8"))


@pytest.mark.slow
def test_the_tutorial_runs_to_its_verdict(spark, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cells, names = json.loads((ROOT / "docs/tutorial.ipynb").read_text("utf-8"))["cells"], {}
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        exec("".join(cell["source"]), names)
    shown = capsys.readouterr().out
    assert re.search(r"^pass 0[.]\d+$", shown, re.MULTILINE)
    assert "Taste" in shown
    assert "als passes the gate" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("guide", ["gating", "monitoring", "ab-tests"])
def test_a_guides_job_files_are_valid(tmp_path, cli, guide):
    for job in code_blocks(f"docs/{guide}.md", "yaml"):
        (tmp_path / "job.yaml").write_text(job)
        status, _, errors = cli("run", tmp_path / "job.yaml", "--as-of", "2026-09-01", "--check")
        assert status == 0, errors


def test_the_reference_is_up_to_date():
    assert build_reference_page.PAGE.read_text("utf-8") == build_reference_page.reference()


def test_the_metrics_page_is_up_to_date():
    page = PAGE.read_text("utf-8")
    assert with_tables(page) == page
    assert all(f"| `{name}`" in page for name in METRICS)


def test_every_key_of_a_job_file_is_documented():
    page = (ROOT / "docs/job-files.md").read_text("utf-8")
    assert [key for key in all_keys() if f"`{key}`" not in page] == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text("utf-8")):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists()
        assert not heading or f"# {heading.replace('-', ' ')}\n" in target.read_text("utf-8").lower()
