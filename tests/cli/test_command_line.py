import json

import pytest

from tests.support import stored, versions


@pytest.fixture
def files(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    days = {"a": "2026-08-01", "b": "2026-08-30"}
    log = [f"{user},{item}{user % 2},{day}\n" for user in range(40) for item, day in days.items()]
    (tmp_path / "log.csv").write_text("customer,article,day\n" + "".join(log))
    (tmp_path / "new.csv").write_text("customer,prediction\n" + "".join(f"{user},b0 a0\n" for user in range(40)))
    return tmp_path


EVALUATE = (
    "evaluate --recs new.csv --events log.csv --cut 2026-08-15 --columns user=customer,item=article,timestamp=day"
)


@pytest.mark.slow
def test_a_failed_gate_is_stored_and_its_retry_reuses_it(cli, files):
    command = f"{EVALUATE} --metrics recall --gate metric=recall,at_least=0.9 --output out --as-of 2026-09-01".split()
    status, out, err = cli(*command, "--json", "--report", "report.html")
    first = json.loads(out)
    assert (status, first["run_id"], first["verdict"], first["comparisons"]) == (3, "sparkrec-2026-09-01", "fail", [])
    assert (first["summary"][0]["value"], first["diagnostics"]["new"]["users"]) == (0.5, 40)
    assert "Writing runs" in err
    assert "fails the gate" in (files / "report.html").read_text()
    assert [row["verdict"] for row in stored("out", "gates")] == ["fail"]

    before = versions("out")
    (files / "log.csv").unlink()
    status, out, err = cli(*command)
    assert (status, out, "has already finished" in err, "Reading" in err) == (2, "", True, False)
    status, out, _ = cli(*command, "--json", "--reuse")
    assert (status, json.loads(out)) == (3, first)
    assert versions("out") == before

    assert "new recall@10 0.50" in " ".join(cli("history", "out")[1].split())
    assert "Did you mean 'sparkrec'?" in cli("prune", "out", "--user", 1, "--name", "sparkrc")[2]
    assert "| recall@10 | 0.50" in cli("report", "out", "--markdown")[1]


def test_bad_input_exits_with_two_and_leaves_only_its_failure(cli, files):
    with (files / "log.csv").open("a") as log:
        log.write("1,a,soon\n")
    status, out, err = cli(*EVALUATE.split(), "--output", "out", "--quiet")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "log.csv): the column 'day' holds 'soon'" in err
    assert versions(files / "out") == {"failures": 1}


def test_impact_from_the_command_line(cli, files):
    (files / "clicks.csv").write_text(
        "user_id,event,slot\n1,seen,carousel\n1,seen,search\n1,tap,carousel\n2,seen,carousel\n"
    )
    arguments = "--event impression=seen --event click=tap --columns recommended=slot --recommended-values carousel"
    status, out, _ = cli("impact", "clicks.csv", *arguments.split(), "--json")
    rates = {row["comparison"]: row["value"] for row in json.loads(out)["impact"]}
    assert (status, rates) == (0, {"overall": pytest.approx(1 / 3), "placement": 0.5})


def test_credentials_reach_no_message(cli, files):
    _, _, err = cli("evaluate", "--recs", "nosuchfs://me:hunter2@bucket/recs?sig=hunter2", "--truth", "log.csv")
    assert "nosuchfs://***@bucket/recs?***" in err
    assert "hunter2" not in err
