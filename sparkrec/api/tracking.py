"""Logs a result to MLflow, which is imported only here and only when it is used."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from itertools import count
from urllib.parse import unquote, urlsplit

from pyspark.sql import SparkSession

from sparkrec.config.values import check_name
from sparkrec.engine import paths
from sparkrec.errors import ConfigError, SetupError
from sparkrec.findings import plain
from sparkrec.findings.findings import Findings
from sparkrec.secrets import redact, redact_all
from sparkrec.version import __version__

# With more cut-offs than this, a name for each would bury the run's other metrics.
_MOST_NAMED_CUTOFFS = 10
# What the oldest tracking servers take. settings.json has each value whole.
_LONGEST_PARAM = 500
_ATTEMPT_TAG = "sparkrec.attempt_id"
_DATABASE_SERVERS = ("postgresql", "mysql", "mssql")


def check_tracking(spark: SparkSession, experiment: str | None) -> None:
    """Refuses what MLflow would refuse or lose. It asks no tracking server, so one that is down stops no job."""
    if experiment is not None:
        check_name("The experiment's name", experiment)
    try:
        import mlflow
    except ImportError:  # Logging says so, once the run is stored.
        return
    uri = mlflow.get_tracking_uri()
    if urlsplit(uri).scheme == "databricks" or uri == "databricks":
        if experiment is not None and not experiment.startswith("/"):
            raise ConfigError(
                f"On Databricks, an MLflow experiment is named by its full path in the workspace. In place of "
                f"{experiment!r}, give one such as '/Shared/{experiment}' or '/Users/YOUR_LOGIN/{experiment}'."
            )
        return
    if paths.is_cluster_mode(spark) and (lost := _lost_with_driver(uri, experiment)):
        raise ConfigError(
            f"MLflow would {lost}, which would be lost with the driver, since that runs on the "
            "cluster. Give the driver a tracking server: --conf spark.yarn.appMasterEnv.MLFLOW_TRACKING_URI=URL on "
            "YARN, or --conf spark.kubernetes.driverEnv.MLFLOW_TRACKING_URI=URL on Kubernetes."
            + " Or name an experiment that exists, and whose artifact_location is in durable storage."
            * _is_db(uri)
        )


def log_to_mlflow(findings: Findings, report: str, experiment: str | None, location: str | None) -> str:
    """Returns the id of MLflow's run. `location` is where the result is stored, if it is."""
    try:
        return _log(findings, report, experiment)
    except Exception as error:  # Each of MLflow's stores fails with exceptions of its own.
        cause = f"{type(error).__name__}: {redact(' '.join(str(error).split()))[:400]}"
        if isinstance(error, ImportError):
            cause += ". Install sparkrec[mlflow]"
        if location and findings.run:
            raise SetupError(
                f"The run {findings.run.run_id} is stored in {location}, but it could not be logged to MLflow "
                f"({cause}). To log it later, repeat the job with --reuse and this --run-id, or call "
                "load_run(...).to_mlflow()."
            ) from None
        raise SetupError(f"The result could not be logged to MLflow ({cause}).") from None


def _lost_with_driver(uri: str, experiment: str | None) -> str | None:
    """Says what MLflow would do on the driver's own disk, or returns None if it would do nothing there."""
    import mlflow

    is_default = not mlflow.is_tracking_uri_set()  # type: ignore[no-untyped-call]
    if is_default or urlsplit(uri).scheme.startswith("sqlite") or _is_on_drivers_disk(uri):
        return f"log to {uri}"
    if not _is_db(uri):
        return None
    # A database holds no files. They go where the experiment says, and by default into the working folder.
    try:
        if experiment is None and (active := mlflow.active_run()):
            artifacts = active.info.artifact_uri
        elif name := experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME"):
            found = mlflow.get_experiment_by_name(name)
            artifacts = found.artifact_location if found else "./mlruns"
        else:
            artifacts = mlflow.get_experiment(os.environ.get("MLFLOW_EXPERIMENT_ID", "0")).artifact_location
    except Exception as error:  # Each database driver fails with exceptions of its own.
        return f"keep the report in ./mlruns, for all that its database tells ({type(error).__name__})"
    return f"keep the report in {artifacts}" if _is_on_drivers_disk(artifacts) else None


def _is_db(uri: str) -> bool:
    return urlsplit(uri).scheme.partition("+")[0] in _DATABASE_SERVERS


def _is_on_drivers_disk(uri: str) -> bool:
    place = urlsplit(uri)
    return place.scheme in ("", "file") and not paths.is_on_a_volume(unquote(place.path))


def _log(findings: Findings, report: str, experiment: str | None) -> str:
    import mlflow

    active, experiment_id = mlflow.active_run(), None
    if experiment is not None:
        found = mlflow.get_experiment_by_name(experiment)
        experiment_id = found.experiment_id if found else mlflow.create_experiment(experiment)
    if active and experiment_id in (None, active.info.experiment_id):
        return _fill(active.info.run_id, findings, report)
    # A launcher such as `mlflow run` hands over a run of its own, which start_run resumes.
    run = None if "MLFLOW_RUN_ID" in os.environ else findings.run
    if run:
        logged = f"tags.`{_ATTEMPT_TAG}` = '{run.attempt_id}' AND attributes.status = 'FINISHED'"
        for logged_run in mlflow.search_runs([experiment_id] if experiment_id else None, logged, output_format="list"):
            return str(logged_run.info.run_id)
    name = run.run_id if run else None
    with mlflow.start_run(experiment_id=experiment_id, run_name=name, nested=bool(active)) as started:
        return _fill(started.info.run_id, findings, report)


def _fill(run_id: str, findings: Findings, report: str) -> str:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param, RunTag

    client, now = MlflowClient(), int(time.time() * 1000)
    # A param cannot be changed, so each further result in one run gets names of its own.
    taken = client.get_run(run_id).data
    prefixes = ("sparkrec" if n == 1 else f"sparkrec_{n}" for n in count(1))
    prefix = next(prefix for prefix in prefixes if f"{prefix}.version" not in taken.params)
    points = list(_points(findings))
    # MLflow shows only the last value of a metric, so this result's would hide the earlier ones.
    would_hide = {name.casefold() for name, _, _ in points} & set(map(str.casefold, taken.metrics))
    folder = f"{prefix}/" if would_hide else ""
    settings = redact_all({"version": __version__} | findings.config)
    client.log_batch(
        run_id,
        metrics=[Metric(folder + name, value, now, step) for name, value, step in points],
        params=[Param(f"{prefix}.{name}", text) for name, text in _as_params(settings)],
        tags=[RunTag(f"{prefix}.{name}", str(value)) for name, value in _tags(findings).items()],
        synchronous=True,
    )
    record = {"settings": settings, "inputs": redact_all(findings.inputs), "diagnostics": findings.diagnostics}
    client.log_text(run_id, json.dumps(record, indent=2, default=str), f"{prefix}/settings.json")
    client.log_text(run_id, report, f"{prefix}/report.html")
    return run_id


def _points(findings: Findings) -> Iterator[tuple[str, float, int]]:
    """Yields each metric's name, value and step."""
    is_large, named = len(findings.settings.k) > _MOST_NAMED_CUTOFFS, findings.settings.named_k
    for figure in plain.plain_figures(findings):
        if is_large and figure.k is not None:
            yield figure.series, figure.value, figure.k
        if not is_large or figure.k is None or figure.k in named[-_MOST_NAMED_CUTOFFS:]:
            yield figure.name, figure.value, 0


def _as_params(settings: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        if value not in (None, [], {}):
            yield name, (value if isinstance(value, str) else json.dumps(value, default=str))[:_LONGEST_PARAM]


def _tags(findings: Findings) -> dict[str, object]:
    verdict = {"verdict": findings.verdict} if findings.verdict else {}
    return (vars(findings.run) if findings.run else {}) | verdict
