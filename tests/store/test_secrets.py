import pytest

import sparkrec
from sparkrec import ConfigError
from sparkrec.config.identity import Run
from sparkrec.findings.findings import Findings
from sparkrec.secrets import redact, redact_options
from sparkrec.store.redaction import without_secrets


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
