"""Which model a log is taken to be of, and which verdicts that rules out."""

import re
from dataclasses import replace

import pytest

from sparkrec import Rule
from sparkrec.metrics.registry import METRICS
from sparkrec.stats.contrasts import Contrast
from sparkrec.stats.gate import Evidence, Judge
from sparkrec.stats.log_bias import LogMatch, Sign, Unsupported, cautions, find_favours, pooled_matches, unsupported

SHOWN = LogMatch(lists=100, judged=100, misses=900, relevant=100, relevant_held=100, logs=1, requests=100, shown=100)
IN_ORDER = replace(SHOWN, placed=1000, in_place=1000, by_chance=3000, is_impressions=1)
CLICKS = LogMatch(
    lists=100, judged=10, placed=100, in_place=100, by_chance=300, relevant=100, relevant_held=100, logs=1
)
UNPLACED = LogMatch(relevant=100, relevant_held=100, logs=1, hides_order=1)
ALL_CLICKS = replace(CLICKS, requests=100, shown=10)


def at(closeness, match=IN_ORDER, **changes):
    return replace(match, displacement=(1 - closeness) * match.by_chance, **changes)


@pytest.mark.parametrize(
    ("old", "new", "sign"),
    [
        (IN_ORDER, at(0.99), Sign.ORDER),
        (IN_ORDER, IN_ORDER, None),
        (at(0.7), at(0.2), Sign.ORDER),
        (at(0.3), at(0.1), Sign.ORDER),
        (at(0.3, placed=10**6), at(0.26, placed=10**6), None),
        (at(0.3, placed=20), at(0.1, placed=20), None),
        (at(0.7, CLICKS), at(0.1, CLICKS), Sign.ORDER),
        (at(0.7, CLICKS, relevant_held=94), at(0.1, CLICKS, relevant_held=50), None),
        (CLICKS, replace(CLICKS, relevant_held=70), Sign.HELD),
        (replace(SHOWN, judged=95), replace(SHOWN, judged=85), Sign.JUDGED),
        (replace(SHOWN, judged=94), replace(SHOWN, judged=50), None),
        (at(0.5, judged=80), at(0.5, judged=50), Sign.JUDGED),
        (SHOWN, replace(SHOWN, judged=91), None),
        (replace(SHOWN, misses=0), replace(SHOWN, misses=0, judged=50), None),
        (SHOWN, replace(SHOWN, relevant_held=90), Sign.HELD),
        (replace(SHOWN, logs=0), replace(SHOWN, relevant_held=50), None),
        (SHOWN, LogMatch(), None),
    ],
)
def test_the_signs(old, new, sign):
    matches = pooled_matches([{10: {"old": old, "new": new}}] * 2)
    for pair in (("new", "old"), ("old", "new")):
        favours = find_favours(matches, 10, *pair)
        assert [(each.sign, each.logger) for each in favours] == ([(sign, "old")] if sign else [])


@pytest.mark.parametrize(
    ("by_model", "favoured"),
    [
        ({"a": at(0.1), "live": at(0.8), "b": at(0.4)}, ["live over a", "live over b"]),
        ({"a": UNPLACED, "b": UNPLACED}, ["whichever of a and b was shown"]),
        ({"a": at(0.4), "b": at(0.4)}, []),
    ],
)
def test_the_cautions_without_a_control(by_model, favoured):
    found = cautions({10: by_model}, [METRICS["ndcg"]], None)
    assert [re.search(r"favour (.*?)[.]", each)[1] for each in found] == favoured


@pytest.mark.parametrize(
    ("rule", "old", "new", "ruled_out"),
    [
        (Rule("hit_rate@10", max_drop=0), SHOWN, replace(SHOWN, judged=50), (False, True)),
        (Rule("serendipity@10", max_drop=0), replace(SHOWN, judged=50), SHOWN, (True, False)),
        (Rule("ndcg@10", max_drop=0), at(0.7), at(1, judged=50), (True, True)),
        (Rule("novelty@10", max_drop=0), SHOWN, replace(SHOWN, judged=50), (False, False)),
        (Rule("judged@10", max_drop=0), SHOWN, replace(SHOWN, judged=50), (False, False)),
        (Rule("ndcg@10", at_least=0.1), SHOWN, replace(SHOWN, judged=50), (False, False)),
        (Rule("bpref@10", max_drop=0), IN_ORDER, replace(IN_ORDER, judged=50), (False, True)),
        (Rule("bpref@10", max_drop=0), SHOWN, replace(SHOWN, judged=50), (False, True)),
        (Rule("bpref@all", max_drop=0), SHOWN, replace(SHOWN, judged=50), (False, False)),
        (Rule("bpref@all", max_drop=0), SHOWN, replace(SHOWN, judged=50, relevant_held=50), (False, True)),
        (Rule("ndcg@10", max_drop=0), UNPLACED, UNPLACED, (False, True)),
        (Rule("ndcg@10", max_drop=0), replace(UNPLACED, relevant_held=94), UNPLACED, (True, False)),
        (Rule("ndcg@10", max_drop=0), replace(UNPLACED, hides_order=0), replace(UNPLACED, logs=0), (False, False)),
        (Rule("expected_clicks@10", max_drop=0), ALL_CLICKS, replace(ALL_CLICKS, in_place=20), (False, True)),
        (Rule("expected_clicks@10", max_drop=0), replace(ALL_CLICKS, in_place=70), ALL_CLICKS, (True, False)),
        (Rule("expected_clicks@10", max_drop=0), replace(SHOWN, shown=94), SHOWN, (True, False)),
        (Rule("expected_clicks@10", max_drop=0), SHOWN, replace(SHOWN, shown=95), (False, False)),
        (Rule("expected_clicks@10", max_drop=0), SHOWN, replace(SHOWN, clicks=9, uncapped_clicks=10), (False, True)),
        (Rule("expected_clicks@10", at_least=1), replace(SHOWN, shown=0), replace(SHOWN, shown=94), (False, True)),
    ],
)
def test_what_a_log_cannot_support(rule, old, new, ruled_out):
    found = unsupported({k: {"old": old, "new": new} for k in (10, None)}, rule, METRICS[rule.metric], "new", "old")
    assert tuple(map(bool, found)) == ruled_out


@pytest.mark.parametrize(
    ("ruled_out", "if_unsure", "expected"),
    [
        (Unsupported(failing="no"), "inconclusive", ["biased_log", "biased_log", "unsure", "met"]),
        (Unsupported(failing="no"), "pass", ["biased_log", "passed_unsure", "passed_unsure", "met"]),
        (Unsupported(passing="no"), "inconclusive", ["missed", "unsure", "biased_log", "biased_log"]),
        (Unsupported(passing="no"), "pass", ["missed", "biased_log", "biased_log", "biased_log"]),
    ],
)
def test_if_unsure_never_brings_a_verdict_in_the_loggers_favour(ruled_out, if_unsure, expected):
    judge = Judge(
        Rule("ndcg@10", max_drop=0, if_unsure=if_unsure), METRICS["ndcg"], "new", "old", unsupported=ruled_out
    )
    contrasts = [Contrast(gap, 0.5, 0.01**2, 0.01**2, degrees=999) for gap in (-0.1, -0.001, 0.001, 0.1)]
    rows = judge.rows([Evidence("all", "all", 1000, contrast) for contrast in contrasts])
    assert [row["reason_code"] for row in rows] == expected
    assert {row["verdict"] for row in rows if row["reason_code"] == "biased_log"} == {"inconclusive"}
