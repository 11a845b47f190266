import hashlib

import pytest

import sparkrec
from sparkrec import ConfigError, Source
from sparkrec.config.filter_masking import masked, masked_in_message
from sparkrec.config.identity import Run
from sparkrec.findings.findings import Findings
from sparkrec.secrets import redact, redact_options
from sparkrec.store.differences import of_sources
from sparkrec.store.redaction import without_secrets
from tests.support import events, frame, stored


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("url = 'https://ann:hunter2@host/a?token=hunter2' AND n > 1", "url = 'https://***@host/a?***' AND n > 1"),
        ("s3a://KEY:hunter2/x+y@bucket/a", "s3a://***@bucket/a"),
        ("postgresql://ann:p@hunter2@host:5432/db", "postgresql://***@host:5432/db"),
        ("HTTPS://hunter2@host and ftp://hunter2@host", "HTTPS://***@host and ftp://***@host"),
        ("https://host/a#access_token=hunter2", "https://host/a#***"),
        ("https://host/a?hunter2", "https://host/a?***"),
        ("jdbc:sqlserver://host:1433;password=hunter2", "jdbc:sqlserver://host:1433;***"),
        ("cut short at https://ann:hunter2", "cut short at https://***"),
        ("api_key = 'hunter2' OR `Password` LIKE \"hun'ter2\"", "api_key = '***' OR `Password` LIKE \"***\""),
    ],
)
def test_credentials_are_hidden(text, shown):
    assert redact(text) == redact(shown) == shown


@pytest.mark.parametrize(
    "text",
    [
        "abfss://container@account.dfs.core.windows.net/a",
        "hdfs://namenode:8020/a/part-?.csv",
        "http://[::1]:80/a",
        "site = 'https://shop' AND mail = 'a@b.c'",
        "file:///a/b",
    ],
)
def test_other_text_stays(text):
    assert redact(text) == text


def test_only_the_options_that_say_how_to_read_are_shown():
    assert redact_options({"nullValue": "NA", "anything": "hunter2"}) == {"nullValue": "NA", "anything": "***"}


def test_no_part_of_a_runs_record_keeps_a_secret():
    url = "https://ann:hunter2@host/?sig=hunter2"
    findings = Findings(
        config={"rules": {"truth_filter": url}, "exclude": {"items": (url,)}, "impact": {"arm_shares": {url: 1}}},
        details={"impact": {"unmapped_names": [url]}},
        inputs=[{"where": f"page = '{url}'"}],
    )
    assert "hunter2" not in repr(without_secrets(findings))


@pytest.mark.parametrize(("name", "run_id"), [("https://ann:hunter2@host", "a"), ("a", "https://host?sig=hunter2")])
def test_a_run_is_not_named_after_a_secret(name, run_id):
    with pytest.raises(ConfigError, match="a login or a token") as refusal:
        Run.new_attempt(name, None, run_id)
    assert "hunter2" not in str(refusal.value)


def test_a_model_is_not_named_after_a_secret():
    with pytest.raises(ConfigError, match="a login or a token") as refusal:
        sparkrec.evaluate({"https://ann:hunter2@host/model": "lists"}, "truth", k=0)
    assert "hunter2" not in f"{refusal.value}{refusal.value.faults}"


@pytest.mark.parametrize(
    ("where", "shown"),
    [
        ("api_key IN ('a', 'b') AND n > 1", "api_key IN (?, ?) AND n > 1"),
        ("n > 1 and (dt = '2026-09-01' or 'a' <> User_Id)", "n > 1 and (dt = '2026-09-01' or ? <> User_Id)"),
        ("NOT (user_id BETWEEN 17 AND 2.5e3 OR n = 2)", "NOT (user_id BETWEEN ? AND ? OR n = 2)"),
        (
            "not array_contains(array('a', 'b'), lower(`who am I`))",
            "not array_contains(array(?, ?), lower(`who am I`))",
        ),
        ("user_id/10L = 4 AND top10 = 1", "user_id/? = ? AND top10 = 1"),
        ("CASE user_id WHEN 'a' THEN n > 1 AND m = 'b' END", "CASE user_id WHEN ? THEN n > ? AND m = ? END"),
        ("(n = 1 AND m = 'a') = (user_id = 'b')", "(n = ? AND m = ?) = (user_id = ?)"),
        ("end > 3 AND (user_id, end) != ('a', 1)", "end > 3 AND (user_id, end) != (?, ?)"),
        (r"user_id != 'o\'b AND c' AND m = 'user_id'", "user_id != ? AND m = 'user_id'"),
        (r"password RLIKE r'a\' OR secret = X'61' OR n = 1", "password RLIKE ? OR secret = ? OR n = 1"),
        ("params['token'] = 'a' AND kind = 'token'", "params[?] = ? AND kind = 'token'"),
        ("get_json_object(body, '$.auth.apiKey') <=> 'a'", "get_json_object(body, ?) <=> ?"),
        ("user_id != 'a' -- it's ann\nAND n = 1", "user_id != ? /* *** */\nAND n = 1"),
        ("dt > '{as_of-7d}' AND source.user_id != 'cut short", "dt > '{as_of-7d}' AND source.user_id != ?"),
        ("identifier('user_id') <> 'a' AND `authorization` <> 'b'", "identifier(?) <> ? AND `authorization` <> ?"),
        ("""body NOT LIKE '%"password":"a"%' AND n = 1""", "body NOT LIKE ? AND n = 1"),
        ("users_seen > 3 AND item_id = 'a'", "users_seen > 3 AND item_id = 'a'"),
    ],
)
def test_each_literal_of_a_condition_on_a_secret_or_on_the_user_is_masked(where, shown):
    shown = shown.replace("?", "'***'")
    assert masked(where, ["Who am I"]) == masked(shown, ["Who am I"]) == shown


def test_an_erased_id_is_masked_in_any_condition():
    assert masked(r"referrer IN ('o\'b', 'c') AND n < 7", [], "o'b") == "referrer IN ('***', 'c') AND n < 7"


def test_a_message_about_a_filter_lacks_its_masked_literals():
    said = masked_in_message("Cannot resolve (user_id IN (ann, 17)) in 170 rows", "user_id IN ('ann', 17)", [])
    assert said == "Cannot resolve (user_id IN (***, ***)) in 170 rows"


def test_filters_that_read_alike_once_masked_are_told_apart():
    def inputs(where, **more):
        source = Source("lists", where=where).describe() | {"role": "truth"} | more
        return without_secrets(Findings(inputs=[source])).inputs

    def short_mark(where):
        return hashlib.sha256(where.encode()).hexdigest()[:3]

    first, *others = (f"api_key = '{n}'" for n in range(50_000))
    twin = next(other for other in others if short_mark(other) == short_mark(first))
    assert [each.later for each in of_sources(inputs(first), inputs(twin))] == ["another in its hidden part"]
    as_once_stored = inputs("api_key = '***'", where_mark=short_mark(first))
    assert of_sources(as_once_stored, inputs(first)) == of_sources(inputs(first), inputs(f" {first}")) == []


@pytest.mark.slow
def test_no_file_and_no_report_has_a_filters_secret_or_user(spark, tmp_path):
    rows = [(user, "a", "hunter2", day) for user in "uv" for day in ("2026-08-01", "2026-09-01")]
    log = frame(spark, "customer string, item_id string, api_key string, timestamp date", rows)
    columns, served = sparkrec.Columns(user="customer"), events(spark, dict.fromkeys("uv", "a"))

    def source(gone):
        return Source(log, where=f"api_key IN ('hunter2') AND customer NOT IN ('{gone}')", columns=columns)

    def evaluated(truth):
        return sparkrec.evaluate(served.selectExpr("user_id", "array(item_id) AS items"), truth, metrics="mrr")

    first, second = (evaluated(source(gone)) for gone in ("gone@example.org", "gone@example.com"))
    saved = first.save(tmp_path / "out", run_id="one", per_user_k=[])
    parts = sparkrec.split(source("gone@example.org"), cut="2026-08-15", columns=columns)
    texts = [stored(tmp_path / "out", "runs"), saved.to_html(), saved.to_text(), parts.test.schema.json()]
    assert "customer NOT IN ('***')" in texts[0][0]["inputs"]
    assert not any(word in str(texts) for word in ("hunter2", "gone@"))
    assert first.findings.settings.rules_id != second.findings.settings.rules_id
    assert first.save(tmp_path / "out", run_id="one", per_user_k=[], reuse=True).run == saved.run
    with pytest.raises(sparkrec.RunExistsError, match="another in its hidden part"):
        second.save(tmp_path / "out", run_id="one", per_user_k=[], reuse=True)


def test_a_filter_that_is_refused_is_quoted_without_its_secret_and_its_user(spark):
    lists = Source(events(spark, {"u": "a"}), where="user_id NOT IN ('gone@a.org') AND tokn IN ('x') OR pwd > 4711")
    with pytest.raises(sparkrec.InputError, match=r"user_id NOT IN \('[*]+'\) AND tokn IN \('x'\)") as refusal:
        sparkrec.monitor(lists, k=1)
    assert not any(word in str(refusal.value) for word in ("gone@", "4711"))
