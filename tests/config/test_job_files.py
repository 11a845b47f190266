"""What is checked before Spark starts."""

import re
import subprocess
import sys
from datetime import date, timedelta
from zoneinfo import ZoneInfo

import pytest

import sparkrec
from sparkrec import ConfigError, Metric
from sparkrec.api.job_file import parse_job
from sparkrec.api.runner import previous_data
from sparkrec.api.task import TASKS
from sparkrec.cli.main import build_parser
from sparkrec.cli.task_verb import TaskVerb
from sparkrec.config.document import apply_setting, read_document
from sparkrec.tasks.evaluate.config.calls import EvaluateConfig
from sparkrec.tasks.evaluate.config.settings import Settings
from tests.support import ROOT

SMALLEST = "recs: {new: new.csv, old: old.csv}\ntruth: truth.csv\n"


def job_from(folder, text, *settings):
    (folder / "job.yaml").write_bytes(text.encode())
    document = read_document(folder / "job.yaml")
    for setting in settings:
        apply_setting(document, setting)
    return parse_job(document, "job.yaml")


@pytest.mark.parametrize("file", sorted((ROOT / "conf").glob("*.yaml")), ids=lambda file: file.name)
def test_the_shipped_job_files_are_valid(cli, file):
    assert cli("run", file, "--check")[0] == 0


def test_all_faults_come_at_once(cli, tmp_path):
    faulty = "metrcs: [map]\nk: ten\ncontrol: olde\nexclude: {sean: true}\ngate: [{metric: auc, at_least: 0.5}]\n"
    (tmp_path / "job.yaml").write_text(SMALLEST + faulty)
    status, out, err = cli("run", tmp_path / "job.yaml")
    assert (status, out) == (2, "")
    for words in (
        "5 faults",
        "Did you mean 'metrics'?",
        "not 'ten'",
        "'old'?",
        "'seen'?",
        "metric that the job does not compute",
    ):
        assert words in err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gate: [{metric: ndcg@20, at_least: 0.1}]", "k = 20, which the job does not have"),
        ("gate: [{metric: ndcg, model: newer, at_least: 0.1}]", "no such model"),
        ("gate: [{metric: ndcg, max_drop: 1%}]", "needs a `control`"),
        (
            "gate: [{metric: ndcg, at_least: 0.1, segments: [country]}]",
            "segment 'country', which the job does not have",
        ),
        ("gate: [{metric: ndcg, max_drop: 1%, against: previous}]", "needs the `output` that holds it"),
        ("truth: other.csv", "line 3: the key 'truth' appears twice"),
        ("split: {events: log.csv, cut: 2026-01-01}", "cannot have those too"),
        ("replace: true\nreuse: true", "cannot be used together"),
        ("run_id: a${env:HOME}", "Spark would expand"),
        ("run_id: __HIVE_DEFAULT_PARTITION__", "missing partition value"),
        (f"run_id: {'x' * 250}", "too long"),
        ("run_id: ' '", "not blank"),
        ("output: out/${env:HOME}", "cannot be used"),
        ("as_of: 01/09/2026", "a date like 2026-09-01"),
        ("output: out/{as_of-1y}", "is not like"),
    ],
)
def test_a_fault_is_named(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message):
        job_from(tmp_path, SMALLEST + text)


def test_dates_settings_and_ids_that_yaml_would_retype(tmp_path):
    text = (
        "\ufeffname: home\r\nrecs: {new: {data: x, where: \"day = '{as_of-1d}'\"}}\r\n"
        "split: {events: log, cut: {as_of-1w}}\r\nexclude: {items: [007, NO]}\r\n"
    )
    job = job_from(tmp_path, text, "as_of=2026-09-01", "recs.new=lists/{as_of:%Y/%m}", "k=[5, 20]")
    assert (job.run.run_id, job.run.as_of) == ("home-2026-09-01", date(2026, 9, 1))
    [task] = job.tasks
    [(_, lists)] = task.recommendations
    assert (lists.data, lists.where) == ("lists/2026/09", "day = '2026-08-31'")
    assert (task.split.cut, task.k.all) == ("2026-08-25", (5, 20))
    assert task.exclude.items == ["007", "NO"]


def test_without_a_date_each_run_is_a_new_one(tmp_path):
    assert job_from(tmp_path, SMALLEST).run.run_id != job_from(tmp_path, SMALLEST).run.run_id


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        ("map@10", ["S / min(k, r)", "better higher", "per-user column ap"]),
        ("RMSE", ["sqrt(mse)", "better lower", "ratings in the truth"]),
        ("coverage", ["needs train or items"]),
    ],
)
def test_a_metric_explains_itself(cli, name, facts):
    explained = " ".join(cli("metrics", name)[1].split())
    assert [fact for fact in facts if fact not in explained] == []


def test_all_three_ways_in_give_the_same_settings(tmp_path):
    own = "{name: top, per_hit: 'if(position = 1, 1, 0)', bounds: [0, 1]}"
    in_file = job_from(tmp_path, f"{SMALLEST}k: [5, all]\nwindow: 30m\ntrust_ids: yes\nmetrics: [mrr, {own}]")
    flags = ["evaluate", "--recs=a", "--truth=b", "-k=5,all", "--window=30m", "--trust-ids", f"--metrics=[mrr, {own}]"]
    by_flags = parse_job(TaskVerb(TASKS["evaluate"]).document(build_parser().parse_args(flags)), "The arguments")
    top = Metric("top", per_hit="if(position = 1, 1, 0)", bounds=(0, 1))
    given = {"k": [5, "all"], "window": timedelta(minutes=30), "trust_ids": True, "metrics": ["mrr", top]}
    assert in_file.tasks[0].describe() == by_flags.tasks[0].describe() == Settings(**given).describe()


def test_the_library_names_every_faulty_setting():
    given = {"trust_ids": "no", "treshold": 3, "k": "all", "metrics": "precision", "window": 30}
    with pytest.raises(ConfigError) as raised:
        sparkrec.evaluate("lists", "truth", **given)
    for words in ("4 faults", "True or False, not 'no'", "mean 'threshold'?", "no value at k='all'", "like 90s, 30m"):
        assert words in str(raised.value)


@pytest.mark.parametrize("arguments", [["--help"], ["metrics"], ["run", "conf/retail.yaml", "--check"]])
def test_pyspark_is_not_imported(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "sparkrec", *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "sparkrec.cli" in done.stderr
    assert "pyspark" not in done.stderr


def test_missing_java_is_one_sentence(tmp_path):
    command = [sys.executable, "-m", "sparkrec", "evaluate", "--recs", "a.csv", "--truth", "b.csv"]
    done = subprocess.run(command, cwd=ROOT, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 1
    assert re.fullmatch(r"sparkrec: Spark \d[.]\d needs Java 17.*, and there is none on the PATH[.]\n", done.stderr)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("impact: {events: log.csv}\nmetrics: ndcg", "There is no `truth`"),
        ("off_policy: {log: a, policies: {new: b}}\nbacktest: {events: c}", "`backtest` cannot have `off_policy` too"),
        (
            "backtest: {events: c, cuts: [2026-09-01], horizon: 7d}\nrecs: {new: b}\noutput: ./out\n"
            "gate: [{metric: ndcg, max_drop: 1%, against: previous, segments: [cut]}]",
            "the previous run has other cuts",
        ),
        (
            "off_policy: {log: a, policies: {new: b}, gate: [{metric: ips, at_least: 0}]}\n"
            "gate: [{metric: snips, at_least: 0.9}]",
            "off_policy: `gate` belongs at the top",
        ),
        ("backtest: {events: c, cuts: [2026-09-01], horizon: 7d, k: 5}\nrecs: b", "backtest: `k` belongs at the top"),
        ("impact: {events: e, timezone: UTC}\ntimezone: Asia/Seoul", "Give it once"),
        ("impact: {events: e}\nmarkdown: true", "must be a file's path"),
        ("impact: {events: e, segment_by: a}\nsegment_by: b", "Give it once"),
        (SMALLEST + "impact: {events: e}\ngate: [{metric: buyer_share, at_least: 0}]", "job's `impact` block"),
        ("impact: {events: e, gate: [{metric: ndcg, at_least: 0}]}", "no measure 'ndcg'"),
        ("impact: {events: e, primary: unit_share}", "not compared between arms"),
        ("impact: {events: e, outcomes: buyer_share}", "name of a built-in measure"),
        ("impact: {events: e, gate: [{metric: buyer_share, max_drop: 0, against: previous}]}", "Leave `against` out"),
        ("impact: {}", "impact: `events` is missing"),
    ],
)
def test_a_key_that_would_do_nothing_is_refused(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message):
        job_from(tmp_path, text)


def test_a_key_at_the_top_goes_to_the_task_that_has_no_other_place_for_it(tmp_path):
    top = "gate: [{metric: buyer_share, at_least: 0.1}]\nsegments: users.csv\n"
    [alone] = job_from(tmp_path, "impact: {events: e}\n" + top).tasks
    assert (alone.gate[0].metric, alone.segments.location) == ("buyer_share", "users.csv")
    block = "impact: {events: e, gate: [{metric: buyer_share, max_drop: 0}]}\ntimezone: Asia/Seoul\n"
    test, scores = job_from(tmp_path, SMALLEST + block + top.replace("buyer_share", "ndcg")).tasks
    assert [(task.gate[0].metric, task.has("segments"), task.timezone) for task in (test, scores)] == [
        ("buyer_share", False, "Asia/Seoul"),
        ("ndcg", True, "Asia/Seoul"),
    ]


def test_what_asks_for_nothing_is_accepted(tmp_path):
    [task] = job_from(tmp_path, "impact: {events: e, timezone: Asia/Seoul}\nper_user_k: none").tasks
    assert task.timezone == Settings(timezone=ZoneInfo("Asia/Seoul")).timezone == "Asia/Seoul"
    assert previous_data(EvaluateConfig("lists", "truth", previous=[])) is None
