"""A job finds the runs that version 0.2 stored for it, although its `rules_id` has changed since."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from sparkrec.api.job_file import parse_job
from sparkrec.config.dates import filled
from sparkrec.config.identity import Run, row_filter_rule, source_rule
from sparkrec.run_history.same_rules import other_rules
from sparkrec.tasks.split.config import split_rule
from tests.run_history.nights import night

SCORES = np.linspace(0, 1, 50)


def of_version_0_2(rules, role="truth", data="truth.csv", where=None, **config):
    run = night(SCORES, rules=rules, inputs=[{"role": role, "data": data, "where": where}])
    return replace(run, config=run.config | config, run=Run.new_attempt("home", "2026-09-08", None))


def record(data="truth.csv", where=None):
    document = {"as_of": "2026-09-09", "recs": "recs.csv", "truth": {"data": data, "where": where}}
    return parse_job(document, "job").tasks[0].truth.describe()


@pytest.mark.parametrize(
    ("where", "rule", "tonight", "is_same"),
    [
        ("dt = '2026-09-07'", "dt = 'DATE'", "dt = '{as_of-1d}'", True),
        ("dt = '2026-09-07'", "dt = 'DATE'", "dt = '{as_of-7d}'", False),
        ("dt = '07Sep'", "dt = '07Sep'", "dt = '{as_of-1d:%d%b}'", True),
        ("d > 20260901 AND d < 20260908", "d > DATE AND d < DATE", "d > 20260902 AND d < 20260909", True),
        ("d > 20260901 AND d < 20260908", "d > DATE AND d < DATE", "d > 20260902 AND d < 20260930", False),
        ("hour < 6", "hour < DATE", "hour < 6", True),
        ("hour < 6", "hour < DATE", "hour < 23", False),
        (None, "hour < DATE", None, True),
    ],
)
def test_a_filter_is_told_by_its_own_text(where, rule, tonight, is_same):
    """In the last case the filter was that of the events which `split` made the truth from."""
    source = record(where=tonight) | {"role": "truth"}
    later = night(SCORES, rules={"truth_filter": row_filter_rule(source) or "hour < 6"}, inputs=[source])
    assert (other_rules(of_version_0_2({"truth_filter": rule}, where=where), later) is None) == is_same


def test_a_population_is_told_by_its_path_and_another_rule_still_counts():
    earlier = of_version_0_2({"population_of": ["/users/DATE", None]}, "population", "/users/2026-09-08")
    source = record("/users/{as_of}") | {"role": "population"}
    rules = {"population_of": source_rule(source)}
    assert other_rules(earlier, night(SCORES, rules=rules, inputs=[source])) is None
    stricter = night(SCORES, rules=rules | {"threshold": 4}, inputs=[source])
    assert other_rules(earlier, stricter) == "threshold was not set, and is now 4"


def test_candidates_at_the_same_path_that_were_sampled_otherwise_are_a_change():
    earlier = of_version_0_2({"candidates": [{"negatives": 99}, None]}, "candidates", "/sampled")
    source = record("/sampled") | {"role": "candidates"}
    assert "candidates was" in other_rules(
        earlier, night(SCORES, rules={"candidates": [{"negatives": 9}, None]}, inputs=[source])
    )


@pytest.mark.parametrize(("cut", "is_same"), [("{as_of-7d}", True), ("{as_of-28d}", False)])
def test_a_split_without_an_end_is_told_by_its_cut(cut, is_same):
    earlier = of_version_0_2({"split": {"by_time": True}}, split={"cut": "2026-09-01"})
    later = night(SCORES, rules={"split": split_rule({"cut": filled(cut, date(2026, 9, 9)), "end": None})})
    assert (other_rules(earlier, later) is None) == is_same


@pytest.mark.parametrize(("requests", "is_same"), [(50, True), (80, False)])
def test_one_request_for_each_user_is_scored_as_one_list_for_each(requests, is_same):
    later = night(SCORES, rules={"requests": ["request_id"], "average": "request"})
    later.tables["summary"][0]["requests"] = requests
    earlier = of_version_0_2({"requests": None, "average": None})
    assert (other_rules(earlier, later) is None) == is_same
    assert "requests was not set" in other_rules(night(SCORES), later)
