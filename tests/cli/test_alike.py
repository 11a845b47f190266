"""What every task and verb has in common."""

import inspect
import logging
import subprocess
import sys

import pytest

import sparkrec
from sparkrec import errors
from sparkrec.report.section import shown_in_a_notebook
from tests.support import ROOT

CALLS = ["evaluate", "monitor", "backtest", "impact", "off_policy", "split", "baseline", "sample_candidates"]


@pytest.mark.parametrize("name", CALLS)
def test_help_shows_and_explains_every_parameter(name):
    call = getattr(sparkrec, name)
    parameters = inspect.signature(call).parameters.values()
    assert [each for each in parameters if each.kind is each.VAR_KEYWORD] == []
    assert [each for each in parameters if f"\n    {each.name}: " not in call.__doc__] == []


@pytest.mark.slow
def test_a_type_checker_sees_the_arguments_and_the_result_of_evaluate(tmp_path):
    """This takes two seconds once mypy has its cache of the package, as it has in CI."""
    program = tmp_path / "program.py"
    program.write_text("import sparkrec; reveal_type(sparkrec.evaluate('a', 'b', k=1.5, metrcs='ndcg'))")
    command = [sys.executable, "-m", "mypy", program]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert 'Revealed type is "sparkrec.api.result.Result"' in said
    assert 'Argument "k" to "evaluate" has incompatible type "float"' in said
    assert 'Unexpected keyword argument "metrcs"' in said


@pytest.mark.parametrize("name", ["evaluate", "backtest", "impact", "split", "baseline"])
def test_whatever_reads_a_time_has_a_timezone(name):
    assert inspect.signature(getattr(sparkrec, name)).parameters["timezone"].default == "UTC"


def test_every_error_is_exported():
    raised = {name for name, each in vars(errors).items() if inspect.isclass(each) and issubclass(each, Exception)}
    assert len(raised) > 1
    assert raised <= set(sparkrec.__all__)


@pytest.mark.parametrize("verb", ["evaluate", "run", "backtest", "impact", "off-policy", "report"])
def test_reports_are_asked_for_alike(cli, verb):
    usage = " ".join(cli(verb, "--help")[1].split())
    assert "[--report FILE] [--markdown [FILE]]" in usage
    assert "--output FILE" not in usage


@pytest.mark.parametrize(("arguments", "status"), [(["metrics"], 0), (["metrics", "ndgc"], 2)])
def test_a_closed_pipe_leaves_the_exit_status_alone(arguments, status):
    command = [sys.executable, "-m", "sparkrec", *arguments]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
    assert process.returncode == status


def test_a_notebook_shows_progress_and_a_script_does_not(monkeypatch, capsys):
    log = logging.getLogger("sparkrec.tasks.backtest.steps")
    with shown_in_a_notebook(log):
        log.info("in a script")
    monkeypatch.setitem(sys.modules, "ipykernel", sys)
    with shown_in_a_notebook(log):
        log.info("in a notebook")
    log.info("afterwards")
    assert [line.partition("] ")[2] for line in capsys.readouterr().out.splitlines()] == ["in a notebook"]
