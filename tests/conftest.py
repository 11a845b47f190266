import pytest
from pyspark.sql import SparkSession

from scripts import comet
from sparkrec.cli.main import main
from sparkrec.engine.session import is_local, start_session
from tests.platforms.servers import QUICK_JVM
from tests.support import REAL_DATA

# Generating and compiling Java for a query takes far longer than interpreting it over a few rows.
INTERPRETED = {"spark.sql.codegen.wholeStage": "false", "spark.sql.codegen.factoryMode": "NO_CODEGEN"}


def pytest_addoption(parser):
    parser.addoption("--codegen", action="store_true", help="compile each query, as Spark does outside the tests")
    parser.addoption("--comet", action="store_true", help="run on Comet, which needs scripts/setup comet")
    parser.addoption("--ansi", help="true or false; by default as the Spark version has it")
    parser.addoption("--serverless", action="store_true", help="refuse caching and session settings")


def _refuse(*_, **__):
    raise RuntimeError("[NOT_SUPPORTED_WITH_SERVERLESS]")


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory):
    """The session of a local run, but in a zone far from UTC, so that a time that depends on it shows."""
    local = {
        "spark.driver.memory": "4g",
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.sql.shuffle.partitions": "2",
        # Spark writes out each plan that it runs, and long expressions make that slow.
        "spark.sql.debug.maxToStringFields": "2",
        "spark.sql.session.timeZone": "Pacific/Auckland",
        "spark.sql.warehouse.dir": tmp_path_factory.mktemp("warehouse").as_uri(),
    }
    if request.config.getoption("comet"):
        local |= comet.settings()
    session = start_session(local if is_local() else {})
    if not request.config.getoption("codegen"):
        for key, value in INTERPRETED.items():
            session.conf.set(key, value)
    if ansi := request.config.getoption("ansi"):
        session.conf.set("spark.sql.ansi.enabled", ansi)
    with pytest.MonkeyPatch.context() as patch:
        if request.config.getoption("serverless"):
            patch.setattr(type(session.range(1)), "persist", _refuse)
            patch.setattr(type(session.conf), "set", _refuse)
        yield session


@pytest.fixture
def codegen(spark):
    """For a test with so many rows that compiling its queries pays."""
    before = {key: spark.conf.get(key) for key in INTERPRETED}
    for key in INTERPRETED:
        spark.conf.unset(key)
    yield
    for key, value in before.items():
        spark.conf.set(key, value)


@pytest.fixture
def caching_refused(spark, monkeypatch):
    monkeypatch.setattr(type(spark.range(1)), "persist", _refuse)


@pytest.fixture(
    params=[("spark.submit.deployMode", "cluster"), ("spark.kubernetes.submitInDriver", "true")],
    ids=["YARN", "Kubernetes"],
)
def cluster_mode(spark, request):
    """The session has the setting by which each cluster marks a driver that it has started."""
    (key, value), guard = request.param, "spark.sql.legacy.setCommandRejectsSparkCoreConfs"
    before = spark.conf.get(key, "false")
    spark.conf.set(guard, "false")
    spark.conf.set(key, value)
    yield
    spark.conf.set(key, before)
    spark.conf.unset(guard)


@pytest.fixture(autouse=True, scope="module")
def _forget_cached_frames():
    """Spark holds every new query against each frame that is still cached."""
    yield
    if session := SparkSession.getActiveSession():
        session.catalog.clearCache()


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, and gives its exit status, stdout and stderr."""

    def run(*arguments):
        try:
            main([str(argument) for argument in arguments])
            status = 0
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def real_data():
    """A folder that is named must be there, so that CI cannot pass by skipping."""
    if REAL_DATA is None:
        pytest.skip("SPARKREC_TEST_DATA names no folder with the Online Retail, TREC and bandit data")
    assert REAL_DATA.is_dir(), f"SPARKREC_TEST_DATA names {REAL_DATA}, which is no folder"
    return REAL_DATA
