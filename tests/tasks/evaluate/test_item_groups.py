import random
from collections import Counter, defaultdict

import numpy as np
import pytest
from scipy import stats

import sparkrec
from sparkrec import ConfigError, InputError
from sparkrec.config import limits
from sparkrec.findings.rows import ITEM_GROUPS
from sparkrec.tasks.evaluate.sections.scores import item_group_sections
from tests.support import events, frame, lists, row_of

draw = random.Random(3).sample
ITEMS = [f"i{n}" for n in range(20)]
# Item n was had by 15 - n users, so four items are the head and five are cold. `new` is in no catalogue.
TRAIN = {f"t{u}": ITEMS[: u + 1] for u in range(15)}
GENRES = {item: [["odd"], ["even"], ["odd", "<b>"], []][n % 4] for n, item in enumerate(ITEMS)}
GROUPS = {
    "popularity": {item: ["head" if n < 4 else "long_tail" if n < 15 else "cold"] for n, item in enumerate(ITEMS)},
    "category": {item: genres or ["unknown"] for item, genres in GENRES.items()},
}
OTHERWISE = {"popularity": ["unknown"], "category": ["unknown"]}


def catalogue(spark):
    rows = [(item, "|".join(GENRES[item]), max(15 - n, 0), GENRES[item]) for n, item in enumerate(ITEMS)]
    return frame(spark, "item_id string, category string, popularity int, tags array<string>", rows)


def sums_by_user(shown, truth, grouping, group, k):
    """For each metric, each user's numerator and denominator. The keys of the dicts are (user, request)."""
    sums = {"recall": defaultdict(lambda: np.zeros(2)), "exposure_share": defaultdict(lambda: np.zeros(2))}
    members = {item for item in (*ITEMS, "new") if group in GROUPS[grouping].get(item, OTHERWISE[grouping])}
    for unit, relevant in truth.items():
        top = set(shown.get(unit, [])[:k])
        if wanted := members & set(relevant):
            sums["recall"][unit[0]] += (len(wanted & top) / len(wanted), 1)
        if top:
            sums["exposure_share"][unit[0]] += (len(members & top), len(top))
    return {metric: np.array(list(by_user.values())) for metric, by_user in sums.items()}


def assert_ratio(row, sums):
    """The ratio estimator of survey sampling, with the user as the cluster."""
    top, bottom = sums.T
    ratio, users = top.sum() / bottom.sum(), len(sums)
    margin = stats.t.ppf(0.975, users - 1) * stats.sem(top - ratio * bottom) / bottom.mean()
    assert row["users"] == users
    assert (row["value"], row["ci_low"], row["ci_high"]) == pytest.approx((ratio, ratio - margin, ratio + margin))


@pytest.mark.portable
def test_recall_and_exposure_of_each_group_match_their_formulas(spark):
    pool = [*ITEMS, "new"]
    shown = {(f"u{u}", 0): [*draw(pool, 1), *draw(pool, 3 + u % 6)] for u in range(10, 420)}
    truth = {(f"u{u}", 0): draw(pool, 2 + u % 5) for u in range(400)}
    result = sparkrec.evaluate(
        {"als": lists(spark, {user: items for (user, _), items in shown.items()})},
        events(spark, {user: items for (user, _), items in truth.items()}),
        train=events(spark, TRAIN),
        items=catalogue(spark),
        k=[4, 7],
        metrics="recall",
        baselines=[sparkrec.Baseline("fixed", items=["i0"])],
        item_groups=["popularity", "Category"],
    )
    rows = result.findings.rows(ITEM_GROUPS, model="als")
    assert len(rows) == (4 + 4) * 2 * 2
    for row in rows:
        sums = sums_by_user(shown, truth, row["grouped_by"], row["item_group"], row["k"])[row["metric"]]
        if (row["grouped_by"], row["item_group"], row["metric"]) == ("popularity", "unknown", "recall"):
            # Fewer than 30 users find this group's one item, so its interval is widened.
            assert row["value"] == pytest.approx(sums[:, 0].sum() / sums[:, 1].sum())
        else:
            assert_ratio(row, sums)
        sizes = Counter(group for groups in GROUPS[row["grouped_by"]].values() for group in groups)
        assert row["items"] == sizes[row["item_group"]]

    never = row_of(result, "item_groups", model="fixed", item_group="cold", metric="exposure_share", k=4)
    wilson = stats.binomtest(0, 400).proportion_ci(method="wilson")
    assert (never["value"], never["ci_low"], never["ci_high"]) == pytest.approx((0, 0, wilson.high))
    _, exposure, by_category, _ = item_group_sections(result.findings)
    assert exposure.title == "Share of the top 4 by the items' popularity"
    assert [(group, items, fixed[:6]) for group, items, _, fixed in exposure.rows] == [
        ("head", "4", "1.0000"),
        ("long_tail", "11", "0.0000"),
        ("cold", "5", "0.0000"),
        ("unknown", "0", "0.0000"),
    ]
    assert by_category.rows[0][0] == "odd"


@pytest.mark.slow
@pytest.mark.parametrize("average", ["request", "user"])
def test_with_requests_the_user_is_the_unit(spark, average):
    units = [(f"u{u}", 10 * u + r) for u in range(200) for r in range(1 + u % 4)]
    shown, truth = ({unit: draw(ITEMS, 3 + unit[1] % 4) for unit in units} for _ in range(2))
    schema = "user_id string, request_id int, items array<string>"
    result = sparkrec.evaluate(
        *(frame(spark, schema, [(*unit, items) for unit, items in each.items()]) for each in (shown, truth)),
        items=catalogue(spark),
        k="all",
        metrics="recall",
        average=average,
        item_groups="popularity,tags",
    )
    rows = result.table("item_groups").collect()
    assert len(rows) == (3 + 4) * 2
    for row in rows:
        grouping = row.grouped_by.replace("tags", "category")
        sums = sums_by_user(shown, truth, grouping, row.item_group, row.k)[row.metric]
        assert_ratio(row, sums / sums[:, 1:] if average == "user" else sums)


def test_groups_that_cannot_be_made_are_refused(spark, monkeypatch):
    with pytest.raises(ConfigError, match="Grouping items by 'brand' needs the input `items`"):
        sparkrec.evaluate("lists", "truth", train="train", item_groups="popularity,brand")
    monkeypatch.setattr(limits, "MAX_ITEM_GROUPS", 3)
    given, items = lists(spark, {"u": ["i0"]}), catalogue(spark).drop("popularity")
    for name, message in {
        "brand": "the columns of items",
        "popularity": "needs `train`",
        "tags": "than 3 groups",
    }.items():
        with pytest.raises(InputError, match=message):
            sparkrec.evaluate(given, given, items=items, item_groups=name)
