"""Logs to a real local store, and reads back with MLflow's own client."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from pyspark.ml.recommendation import ALS
from pyspark.ml.tuning import ParamGridBuilder, TrainValidationSplit

import sparkrec
from sparkrec.api.tracking import check_tracking, log_to_mlflow
from sparkrec.config.identity import Run
from sparkrec.findings.findings import Findings
from sparkrec.findings.plain import plain_names
from sparkrec.ml import Evaluator, TopK
from tests.support import events, frame, lists, stored

AWKWARD = ["a@b", "a:b", "a_b", "A_B", "a/b", "..", "../x", "모델 ✓", " ", "x" * 300, "x" * 301, "a\nb"]
AWKWARD.append(plain_names(["a@b"])["a@b"])


def findings_of(models, cutoffs=(10,), **more):
    rows = [
        {"model": model, "segment": "all", "metric": "ndcg", "k": k, "value": i + k / 100}
        for i, model in enumerate(models)
        for k in cutoffs
    ]
    return Findings({"summary": rows}, config={"k": list(cutoffs), "named_k": [cutoffs[-1]]} | more)


def artifact(mlflow, run_id, name):
    return Path(mlflow.artifacts.download_artifacts(run_id=run_id, artifact_path=name)).read_text("utf-8")


def test_any_model_name_logs_and_no_two_collide(mlflow):
    logged = mlflow.get_run(log_to_mlflow(findings_of(AWKWARD), "", None, None)).data.metrics
    assert sorted(logged.values()) == [i + 0.1 for i in range(len(AWKWARD))]
    assert len({name.casefold() for name in logged}) == len(AWKWARD)
    assert mlflow.active_run() is None


def test_a_large_sweep_has_k_as_the_step(mlflow):
    run_id = log_to_mlflow(findings_of(["als"], range(1, 51)), "", None, None)
    assert set(mlflow.get_run(run_id).data.metrics) == {"als/ndcg", "als/ndcg_at_50"}
    history = mlflow.MlflowClient().get_metric_history(run_id, "als/ndcg")
    assert {point.step: point.value for point in history} == {k: k / 100 for k in range(1, 51)}


@pytest.mark.slow
def test_several_results_join_the_active_run_and_leave_it_open(spark, mlflow):
    with sparkrec.evaluate({"als": lists(spark, {"u": "ab"})}, events(spark, {"u": "b"}), metrics="mrr") as result:
        with mlflow.start_run() as run:
            mlflow.log_param("k", "the user's own")
            assert result.to_mlflow() == log_to_mlflow(findings_of(["knn"], [5]), "", None, None) == run.info.run_id
            assert result.to_mlflow(experiment="elsewhere") != run.info.run_id
            assert mlflow.active_run().info.run_id == run.info.run_id
        assert artifact(mlflow, run.info.run_id, "sparkrec/report.html") == result.to_html()
    data = mlflow.get_run(run.info.run_id).data
    assert data.metrics == {"als/mrr_at_10": 0.5, "knn/ndcg_at_5": 0.05}
    assert [data.params[name] for name in ("k", "sparkrec.k", "sparkrec_2.k")] == ["the user's own", "[10]", "[5]"]


def test_a_second_result_with_the_same_model_hides_nothing_of_the_first(mlflow):
    first = replace(findings_of(["als"]), run=Run.new_attempt("job", None, "first"))
    second = replace(findings_of(["knn", "als"]), run=Run.new_attempt("job", None, "second"))
    with mlflow.start_run() as run:
        for findings in (first, second):
            log_to_mlflow(findings, "", None, None)
    data = mlflow.get_run(run.info.run_id).data
    assert data.metrics == {"als/ndcg_at_10": 0.1, "sparkrec_2/knn/ndcg_at_10": 0.1, "sparkrec_2/als/ndcg_at_10": 1.1}
    assert (data.tags["sparkrec.run_id"], data.tags["sparkrec_2.run_id"]) == ("first", "second")


JOB = ("evaluate", "--recs", "a.csv", "--truth", "b.csv", "--mlflow", "nightly")


@pytest.mark.parametrize("store", ["", "mlruns", "file:///mlruns", "sqlite:////dev/mlflow.db"])
def test_in_cluster_mode_a_store_on_the_driver_is_refused_before_the_work(
    mlflow, cli, cluster_mode, monkeypatch, store
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
    status, _, message = cli(*JOB)
    assert (status, "lost with the driver" in message, "Reading" in message) == (2, True, False), message


def test_in_cluster_mode_a_result_is_logged_only_to_a_store_that_lasts(spark, mlflow, cluster_mode, monkeypatch):
    with pytest.raises(sparkrec.ConfigError, match="MLFLOW_TRACKING_URI"):
        sparkrec.Result(spark, findings_of(["als"])).to_mlflow()
    for store in ("http://127.0.0.1:5000", "file:///dev/mlruns"):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
        check_tracking(spark, "nightly")


@pytest.mark.parametrize("store", ["databricks", "databricks://profile"])
def test_on_databricks_an_experiment_needs_its_full_path(spark, mlflow, cli, monkeypatch, store):
    """The check makes no request."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
    status, _, message = cli(*JOB)
    assert (status, "'/Shared/nightly'" in message, "Reading" in message) == (2, True, False), message
    check_tracking(spark, "/Shared/nightly")


@pytest.mark.slow
def test_autologging_records_each_trial_of_a_tuner(spark, mlflow):
    bought = frame(
        spark, "user int, item int, rating double", [(u, (u + i) % 9, 1) for u in range(9) for i in range(4)]
    )
    als = ALS(implicitPrefs=True, maxIter=1, numUserBlocks=1, numItemBlocks=1)
    grid = ParamGridBuilder().addGrid(als.rank, [1, 2]).build()
    tuner = TrainValidationSplit(
        estimator=TopK(als, k=3), estimatorParamMaps=grid, evaluator=Evaluator("ndcg@3"), seed=1
    )
    mlflow.pyspark.ml.autolog()
    try:
        with mlflow.start_run() as run:
            scores = tuner.fit(bought).validationMetrics
    finally:
        mlflow.pyspark.ml.autolog(disable=True)
    trials = mlflow.search_runs(None, f"tags.mlflow.parentRunId = '{run.info.run_id}'", output_format="list")
    by_rank = {trial.data.params["ALS.rank"]: trial.data.metrics["ndcg_at_3"] for trial in trials}
    assert by_rank == {"1": scores[0], "2": scores[1]}
    assert "best_ALS.rank" in mlflow.get_run(run.info.run_id).data.params


def test_no_secret_is_logged_and_a_stored_run_is_logged_once(mlflow):
    address = "https://me:hunter2@host/lists?sig=hunter2"
    findings = replace(findings_of([address], rules={"filter": [address]}), run=Run.new_attempt("job", None, "r1"))
    run_id = log_to_mlflow(findings, "", "nightly", None)
    run, settings = mlflow.get_run(run_id), artifact(mlflow, run_id, "sparkrec/settings.json")
    assert "hunter2" not in f"{run.to_dictionary()} {settings}"
    assert json.loads(settings)["settings"]["k"] == [10]
    assert (run.info.run_name, mlflow.get_experiment(run.info.experiment_id).name) == ("r1", "nightly")
    assert log_to_mlflow(findings, "", "nightly", None) == run_id


@pytest.mark.slow
def test_a_job_whose_tracking_fails_is_stored_and_can_be_logged_later(spark, mlflow, cli, tmp_path):
    Path("lists.csv").write_text("user_id,items\nu,a b")
    Path("truth.csv").write_text("user_id,item_id\nu,b")
    Path("job.yaml").write_text(
        "recs: {als: {data: lists.csv, options: {token: hunter2}}}\ntruth: truth.csv\nmetrics: mrr\n"
        f"output: {tmp_path}/out\nrun_id: r1\nper_user_k: none\nmlflow: {{experiment: deleted}}"
    )
    mlflow.delete_experiment(mlflow.create_experiment("deleted"))
    status, printed, message = cli("run", "job.yaml")
    assert status == 1
    assert f"The run r1 is stored in {tmp_path}/out, but it could not be logged to MLflow" in message
    assert "0.50" in printed
    assert [row["run_id"] for row in stored(tmp_path / "out", "runs")] == ["r1"]

    assert cli("run", "job.yaml", "--reuse", "--mlflow", "second try")[0] == 0
    [run] = mlflow.search_runs(experiment_names=["second try"], output_format="list")
    assert run.data.metrics == {"als/mrr_at_10": 0.5}
    files = [artifact(mlflow, run.info.run_id, f"sparkrec/{name}") for name in ("settings.json", "report.html")]
    assert "hunter2" not in f"{run.to_dictionary()} {files}"


@pytest.mark.parametrize("database", ["postgresql://127.0.0.1/runs", "mysql+pymysql://127.0.0.1/runs"])
def test_in_cluster_mode_a_database_needs_an_experiment_with_a_lasting_place(
    spark, mlflow, cluster_mode, monkeypatch, tmp_path, database
):
    """MLflow has one store for every SQL database, so the test's own file answers in place of the server."""
    plain, lasting = str(tmp_path / "plain"), str(tmp_path / "lasting")
    mlflow.create_experiment(plain)
    mlflow.create_experiment(lasting, artifact_location="hdfs:///artifacts")
    monkeypatch.setattr(mlflow, "get_tracking_uri", lambda: database)
    for experiment in (None, "new", plain):
        with pytest.raises(sparkrec.ConfigError, match=r"keep the report in \S+, which would be lost"):
            check_tracking(spark, experiment)
    check_tracking(spark, lasting)
