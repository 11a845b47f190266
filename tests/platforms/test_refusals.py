"""What platforms refuse. Those that cannot run here are imitated by the errors that their manuals give."""

import errno
import fcntl
import re
from contextlib import nullcontext
from pathlib import Path

import pytest
from pyspark.errors import AnalysisException

import sparkrec
from sparkrec.engine import documents, paths
from sparkrec.engine.session import check_pair
from sparkrec.engine.settings import setting
from sparkrec.errors import SetupError
from sparkrec.store import guards
from sparkrec.store.location import Location
from tests.store.support import small_result
from tests.support import events, lists


def refuse_sql(monkeypatch, spark, pattern, message):
    real = type(spark).sql

    def sql(self, statement):
        if re.search(pattern, statement):
            raise AnalysisException(message)
        return real(self, statement)

    monkeypatch.setattr(type(spark), "sql", sql)


@pytest.fixture
def schema(spark):
    spark.sql("CREATE SCHEMA theirs")
    yield "spark_catalog.theirs"
    spark.sql("DROP SCHEMA theirs CASCADE")


@pytest.mark.parametrize(
    ("pyspark", "delta", "remedy"),
    [
        ("4.2.0", "4.1.0", "'pyspark==4.2.*' 'delta-spark==4.4.*'"),
        ("4.1.1", "4.0.0", "'pyspark==4.1.*' 'delta-spark==4.4.*'"),
        ("3.5.10", "4.0.1", "'pyspark==3.5.*,>=3.5.3' 'delta-spark==3.3.*'"),
        ("3.5.2", "3.2.0", "'pyspark==3.5.*,>=3.5.3' 'delta-spark==3.3.*'"),
        ("4.3.0", "4.1.0", "'pyspark==4.2.*' 'delta-spark==4.4.*'"),
    ],
)
def test_a_pair_that_cannot_start_is_named_with_one_that_can(pyspark, delta, remedy):
    with pytest.raises(SetupError, match=f"{pyspark} and delta-spark {delta}.*{re.escape(remedy)}"):
        check_pair(pyspark, delta)
    check_pair(*re.findall(r"==([\d.*]+)", remedy))


def test_a_log_store_that_is_set_too_late_does_not_pass_the_s3_guard(spark):
    """The guard makes no request, and this Spark has no S3 client to make one."""
    key, store = "spark.delta.logStore.s3a.impl", "io.delta.storage.S3DynamoDBLogStore"
    spark.conf.set(key, store)
    try:
        with pytest.raises(sparkrec.StoreError, match=f"delta-storage-s3-dynamodb.*{key}.*no effect"):
            guards.check_safe(Location.open(spark, "s3a://bucket/evaluations"), single_writer=False)
        assert spark.conf.get(key) == store
    finally:
        spark.conf.unset(key)


def test_prune_has_the_s3_guard_too(spark, cli):
    status, _, message = cli("prune", "s3://bucket/evaluations", "--user", "u", "--yes")
    assert (status, "spark.delta.logStore.s3.impl" in message) == (2, True)


def test_a_disk_without_locks_needs_the_promise_and_gets_no_marker_file(spark, tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", flock)
    location = Location.open(spark, tmp_path)
    with pytest.raises(sparkrec.StoreError, match=r"without locks.*single_writer"):
        guards.check_safe(location, single_writer=False)
    guards.check_safe(location, single_writer=True)
    with location.locked():
        assert not list(tmp_path.iterdir())


def test_a_setting_that_serverless_hides_counts_as_not_set(spark, monkeypatch):
    def get(*_):
        raise AnalysisException("[CONFIG_NOT_AVAILABLE] Configuration is not available.")

    monkeypatch.setattr(type(spark.conf), "get", get)
    assert setting(spark, "spark.sql.catalogImplementation") is None


@pytest.mark.parametrize("flag", ["--report", "--output"])
@pytest.mark.parametrize("path", ["./results", "/results/nightly"])
def test_in_cluster_mode_a_place_on_the_drivers_disk_is_refused_before_the_work(cli, cluster_mode, flag, path):
    status, _, message = cli("evaluate", "--recs", "a.csv", "--truth", "b.csv", flag, path)
    assert (status, "lost with the driver" in message, "Reading" in message) == (2, True, False), message


@pytest.mark.parametrize("name", ["theirs", "to_come"])
def test_in_cluster_mode_a_schema_on_the_drivers_disk_is_refused(spark, schema, cluster_mode, monkeypatch, name):
    monkeypatch.setattr("os.path.ismount", lambda _: False)
    with pytest.raises(sparkrec.StoreError, match=r"lost with the driver.*CREATE SCHEMA name LOCATION"):
        guards.check_writable(Location.open(spark, f"spark_catalog.{name}"))
    assert not spark.catalog.databaseExists("to_come")


def test_in_cluster_mode_a_mounted_volume_or_a_file_url_takes_a_report(spark, cluster_mode):
    assert documents.report_destination(spark, "/dev/report.html") == Path("/dev/report.html")
    assert documents.report_destination(spark, "file:/results/report.html") == Path("/results/report.html")


def test_a_file_url_is_a_plain_file_for_a_report_and_for_a_job(spark, cli, tmp_path):
    url = f"file://{tmp_path}/new/job.yaml"
    documents.write_report(spark, "recs: a.csv\ntruth: b.csv\n", url)
    assert (tmp_path / "new/job.yaml").read_text() == "recs: a.csv\ntruth: b.csv\n"
    assert "is a valid job" in cli("run", url, "--check")[1]


@pytest.fixture
def glue(spark):
    """EMR's setting. Only a Hive catalog would act on it, so this session's catalog goes on working."""
    key = "hive.metastore.client.factory.class"
    spark.conf.set(key, "com.amazonaws.glue.catalog.metastore.AWSGlueDataCatalogHiveClientFactory")
    yield
    spark.conf.unset(key)


@pytest.mark.parametrize("name", ["theirs", "to_come"])
def test_with_glue_a_schema_on_the_clusters_disks_is_refused_before_the_work(spark, cli, schema, glue, name):
    status, _, message = cli("evaluate", "--recs", "a.csv", "--truth", "b.csv", "--output", f"spark_catalog.{name}")
    assert (status, "Reading" in message) == (2, False)
    assert re.search(r"kept in file:\S+, and be lost with this cluster.*LOCATION 's3://", message)
    assert not spark.catalog.databaseExists("to_come")
    assert spark.sql("SHOW TABLES IN theirs").where("NOT isTemporary").isEmpty()


@pytest.mark.parametrize(
    ("storage", "is_refused"), [("hdfs:///user/spark/warehouse", True), (None, True), ("s3://bucket/eval", False)]
)
def test_with_glue_only_an_object_store_outlives_the_cluster(spark, schema, glue, monkeypatch, storage, is_refused):
    """The check reads only the path's scheme, and makes no request."""
    monkeypatch.setattr(Location, "storage", lambda _: storage)
    with pytest.raises(sparkrec.StoreError, match="lost with this cluster") if is_refused else nullcontext():
        guards.check_outlives_cluster(Location.open(spark, schema))


@pytest.mark.slow
def test_a_user_who_may_not_create_schemas_or_views_stores_a_run(spark, schema, monkeypatch, caplog):
    refuse_sql(monkeypatch, spark, "CREATE SCHEMA|VIEW", "PERMISSION_DENIED: User does not have the privilege")
    saved = small_result(spark).save(schema, per_user_k=[])
    assert sparkrec.load_run(spark, schema).run == saved.run
    assert "views in spark_catalog.theirs were not made" in caplog.text


@pytest.mark.slow
def test_a_catalog_that_requires_deletion_vectors_is_refused_with_a_remedy(spark, schema, monkeypatch):
    refuse_sql(
        monkeypatch, spark, "'delta.enableDeletionVectors' = 'false'", "delta.enableDeletionVectors must be true"
    )
    with pytest.raises(sparkrec.StoreError, match=r"must be true.*at a path"):
        small_result(spark).save(schema)


@pytest.mark.slow
def test_a_table_that_the_catalog_never_heard_of_is_taken_over(spark, schema):
    """As a driver leaves it that is killed within CREATE TABLE."""
    result, elsewhere = small_result(spark), Location.open(spark, schema).storage()
    result.save(elsewhere, run_id="first", per_user_k=[])
    result.save(schema, run_id="second", per_user_k=[])
    assert sorted(row.run_id for row in spark.table(f"{schema}.summary").collect()) == ["first", "second"]


@pytest.mark.slow
def test_a_table_with_a_row_filter_is_read_unpinned_and_watched(spark, schema, tmp_path, monkeypatch, caching_refused):
    real, table = type(spark.read).option, f"{schema}.lists"

    def option(self, key, value):
        if key == "versionAsOf":
            raise AnalysisException("[ROW_LEVEL_SECURITY_FEATURE_NOT_SUPPORTED.TIME_TRAVEL] Not supported.")
        return real(self, key, value)

    lists(spark, {"u": "ab"}).write.format("delta").saveAsTable(table)
    monkeypatch.setattr(type(spark.read), "option", option)
    result = sparkrec.evaluate(table, events(spark, {"u": "b"}), metrics="mrr")
    assert (result.value("mrr@10"), result.findings.inputs[0]["version"]) == (0.5, None)
    assert Location.open(spark, schema).read("lists", version=0).count() == 1
    lists(spark, {"v": "a"}).write.format("delta").mode("append").saveAsTable(table)
    with pytest.raises(sparkrec.InputError, match="changed"):
        result.save(tmp_path)


def test_on_fabric_a_relative_path_is_refused_with_its_full_form(spark):
    """The refusal comes before any request."""
    root, session = "abfss://workspace@onelake.dfs.fabric.microsoft.com", spark.newSession()
    session.conf.set("fs.defaultFS", f"{root}/")
    session.conf.set("trident.lakehouse.id", "lakehouse")
    for use in (paths.qualify, Location.open, documents.report_destination):
        with pytest.raises(sparkrec.ConfigError, match=f"{root}/lakehouse/Files/lists$"):
            use(session, "Files/lists")
    assert paths.qualify(spark, "Files/lists") == str(Path.cwd() / "Files/lists")
