"""How labels are given and checked. Their stored rows are tested beside the other tables', in test_runs.py."""

from datetime import date

import pytest

from sparkrec import ConfigError
from sparkrec.api.job_file import parse_job
from sparkrec.cli.main import build_parser
from sparkrec.cli.verbs import run
from sparkrec.config.identity import parse_labels


def test_labels_become_text_without_their_secrets():
    given = {"version": 8, "trained": date(2026, 9, 1), "unset": None, "tokenizer": "bpe"}
    given |= {"hf_token": "hunter2", "model": "https://ann:hunter2@host/m?sig=hunter2"}
    assert parse_labels(given) == {
        "version": "8",
        "trained": "2026-09-01",
        "tokenizer": "bpe",
        "hf_token": "***",
        "model": "https://***@host/m?***",
    }


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("password=hunter2", "must be a dict"),
        ({"": "v8"}, "name must be text"),
        ({8: "v8"}, "name must be text"),
        ({"https://ann:hunter2@host": "v8"}, "holds a login"),
        ({"version": " "}, "not blank"),
        ({"version": ["hunter2"]}, "must be text, a number or a date, not a list"),
    ],
)
def test_bad_labels_are_refused(given, said):
    with pytest.raises(ConfigError, match=said) as refusal:
        parse_labels(given)
    assert "hunter2" not in str(refusal.value)


def test_flags_add_to_a_job_files_labels(tmp_path, monkeypatch):
    file, jobs = tmp_path / "job.yaml", []
    file.write_text("recs: a.csv\ntruth: b.csv\nlabels: {version: 1.10, team: a, night: '{as_of}', gone: x}\n")
    monkeypatch.setattr(run, "parse_job", lambda *given: jobs.append(parse_job(*given)))
    flags = "--check --as-of 2026-09-01 --labels team=b,query=a=b --labels commit=007 --set labels.gone="
    run.run(build_parser().parse_args(["run", str(file), *flags.split()]))
    assert jobs[0].keys.labels == {
        "version": "1.10",
        "team": "b",
        "night": "2026-09-01",
        "query": "a=b",
        "commit": "007",
    }
