import pytest


@pytest.fixture(scope="session")
def _mlflow_store(tmp_path_factory):
    return f"sqlite:///{tmp_path_factory.mktemp('mlflow') / 'mlflow.db'}"


@pytest.fixture
def mlflow(_mlflow_store, tmp_path, monkeypatch):
    """MLflow itself, on a SQLite store, with its artifacts in the test's folder."""
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", _mlflow_store)
    monkeypatch.chdir(tmp_path)
    return pytest.importorskip("mlflow")
