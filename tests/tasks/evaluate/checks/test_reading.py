"""Columns and settings decide how input is read. Ordinary input is scored, and doubtful input is asked about."""

import math
import random
import re
from dataclasses import dataclass, field

import pytest

import sparkrec
from sparkrec import Columns, InputError, Source
from sparkrec.data.log_end import end_of_log
from sparkrec.data.read import Reader
from sparkrec.data.times import MICROS_PER_DAY
from sparkrec.engine.errors import explaining_spark_errors
from sparkrec.tasks.evaluate.config.calls import EvaluateConfig
from sparkrec.tasks.evaluate.inputs.opening import open_sources
from tests import oracle
from tests.support import frame

USERS = range(24)
PAIR, RANKED, SCORED = (
    "user_id int, item_id int",
    "user_id int, item_id int, rank int",
    "user_id int, item_id int, score double",
)
ARRAYS, TIMED = "user_id int, items array<int>", "user_id int, item_id int, timestamp string"
# Everyone is shown the items 1 to 6 in that order, and takes the second.
LISTS, TRUTH = (ARRAYS, [(u, [1, 2, 3, 4, 5, 6]) for u in USERS]), (PAIR, [(u, 2) for u in USERS])


def shown(schema, *further):
    """Everyone's six rows. Each of the `further` columns is a function of the user and the item."""
    return f"{PAIR}, {schema}", [(u, i, *(value(u, i) for value in further)) for u in USERS for i in range(1, 7)]


def falling(_, item):
    return 1 / item


def rising(_, item):
    return item


def is_taken(_, item):
    return int(item == 2)


def kind(_, item):
    return "buy" if item == 2 else "view"


def half(_, item):
    return "first" if item <= 3 else "second"


def own_half(user, item):
    return f"{user}-{half(user, item)}"


@dataclass
class Case:
    """`lists` and `truth` are a schema and its rows, and perhaps the further arguments of their `Source`."""

    lists: tuple = LISTS
    truth: tuple | None = TRUTH
    settings: dict = field(default_factory=dict)

    def sources(self, spark):
        return [each and Source(frame(spark, *each[:2]), **dict(*each[2:])) for each in (self.lists, self.truth)]

    def evaluate(self, spark):
        return sparkrec.evaluate(*self.sources(spark), **{"metrics": "mrr"} | self.settings)

    def roles(self, spark):
        """The reading alone, which takes no pass over the lists."""
        lists, truth = self.sources(spark)
        config = EvaluateConfig(lists, truth, **{"metrics": "mrr"} | self.settings)
        reader = Reader(spark, config.columns)
        with explaining_spark_errors():
            open_sources(reader, config.sources, config)
        return {(row["input"], row["column"]): row["role"] for given in reader.records for row in given["reading"]}


def lists_are(schema, *further, **settings):
    return Case(shown(schema, *further), settings=settings)


def truth_is(schema, *further, **settings):
    return Case(truth=shown(schema, *further), settings=settings)


def labelled(schema, *further, **settings):
    return Case(shown(schema, *further), None, settings)


TWO_SCORES = shown("score double, prediction double", rising, falling)
RECS = "recommendations"
# A case, and the role that it must give a column.
READ = {
    "a name for the relevance is not the default score": (
        Case(TWO_SCORES, shown("score int", is_taken), {"columns": Columns(relevance="score")}),
        {(RECS, "score"): None, (RECS, "prediction"): "score", ("truth", "score"): "relevance"},
    ),
    "nor where only the truth's source gave it": (
        Case(TWO_SCORES, (*shown("score int", is_taken), {"columns": Columns(relevance="score")})),
        {(RECS, "score"): None, (RECS, "prediction"): "score"},
    ),
    "unless the lists have no other number": (
        Case(shown("score double", falling), (*shown("score int", is_taken), {"columns": Columns(relevance="score")})),
        {(RECS, "score"): "score"},
    ),
    "a rank wins over unnamed scores": (
        lists_are("rank int, score int, final_score int", rising, rising, rising),
        {(RECS, "rank"): "rank", (RECS, "score"): None},
    ),
    "a named score wins over a rank": (
        lists_are("rank int, p double", rising, falling, columns=Columns(score="p")),
        {(RECS, "rank"): None, (RECS, "p"): "score"},
    ),
    "a request is one though each user has one": (
        lists_are("rank int, request_id int, session_id string", rising, lambda u, i: u, own_half),
        {(RECS, "request_id"): "request", (RECS, "session_id"): None},
    ),
    "a declined request settles sessions": (
        lists_are("rank int, session_id string", rising, own_half, columns=Columns(request=None)),
        {(RECS, "session_id"): None},
    ),
    "a threshold reads the grade beside a score": (
        truth_is("score double, label int", falling, is_taken, threshold=1),
        {("truth", "label"): "relevance", ("truth", "score"): None},
    ),
    "so does rating error": (
        Case(shown("score double", falling), shown("score double, label int", falling, is_taken), {"metrics": "rmse"}),
        {("truth", "label"): "relevance"},
    ),
    "gains read the kind of event": (
        truth_is("event_type string", kind, gains={"buy": 1, "view": 0}),
        {("truth", "event_type"): "relevance"},
    ),
    "a declined relevance settles grades": (
        truth_is("label int", is_taken, columns=Columns(relevance=None)),
        {("truth", "label"): None},
    ),
    "one value, a filter or words raise no question": (
        Case(
            truth=(
                *shown("rating int, action string, label string, quantity int", lambda u, i: 5, kind, half, rising),
                {"where": "action != 'hover'"},
            )
        ),
        dict.fromkeys(("truth", name) for name in ("rating", "action", "label", "quantity")),
    ),
}


@pytest.mark.parametrize("name", READ)
def test_how_columns_are_read(spark, name):
    case, roles = READ[name]
    assert case.roles(spark).items() >= roles.items()


ONE_ODD_LIST = [(0, 1, 1, True), (0, 9, 1, False), (0, 8, 2, True), (0, 7, 2, False)]
LETTERS = [f"{a}{b}" for a in "abcdefghijABCDEFGHIJ" for b in "abcdefghijABCDEFGHIJ"]
random.Random(0).shuffle(LETTERS)
# A case, its MRR, and the counts that show what was odd.
SCORED_CASES = {
    "a blend of two sources": (lists_are("score double, source string", falling, half), 1 / 2, {}),
    "one list whose ranks start again": (
        Case((f"{RANKED}, is_advert boolean", [(u, i, i, False) for u in USERS[1:] for i in (1, 2)] + ONE_ODD_LIST)),
        23 / 2 / 24,
        {"lists_starting_again": 1},
    ),
    "one user with two lists, and one with a negative id twice": (
        Case((ARRAYS, [*LISTS[1][1:], (1, [0, 2]), (0, [1, 2, -1, -1])])),
        1 / 2,
        {"extra_lists": 1, "repeated_items": 1},
    ),
    "one list that the prediction would reorder": (
        lists_are("rank int, prediction double", rising, lambda u, i: i if u == 0 else -i),
        1 / 2,
        {"lists_out_of_order": 1},
    ),
    "ids that differ by letter case": (
        Case(
            ("user_id int, items array<string>", [(u, LETTERS[6 * u : 6 * u + 6]) for u in USERS]),
            ("user_id int, item_id string", [(u, LETTERS[n]) for u in USERS for n in (6 * u + 1, -u - 1, -u - 50)]),
        ),
        1 / 2,
        {},
    ),
    "predictions for the truth's own rows": (
        Case(
            shown("prediction double, timestamp string", falling, lambda u, i: f"2026-01-0{1 + (i > 1 + u % 2)}"),
            shown("quantity int, country string, timestamp int", rising, lambda u, i: f"c{u % 2}", rising),
        ),
        1,
        {},
    ),
    "an order id on the bought rows of a labelled table": (
        labelled("score double, label int, order_id int", falling, is_taken, lambda u, i: u if i == 2 else None),
        1 / 2,
        {},
    ),
    "kinds of event with their gains": (
        truth_is("event_type string", kind, gains={"buy": 1, "view": 0}, columns=Columns(relevance="event_type")),
        1 / 2,
        {"truth_not_relevant": 5 * 24},
    ),
}


def as_models(spark, lists):
    """One evaluation of several `lists`, by name, against the usual truth."""
    models = {name: frame(spark, *each) for name, each in lists.items()}
    return sparkrec.evaluate(models, frame(spark, *TRUTH), metrics="mrr")


@pytest.fixture(scope="module")
def with_usual_truth(spark):
    cases = {name: case for name, (case, _, _) in SCORED_CASES.items() if case == Case(case.lists)}
    with as_models(spark, {name: case.lists for name, case in cases.items()}) as result:
        return result


@pytest.mark.parametrize("name", SCORED_CASES)
def test_ordinary_input_is_scored(spark, with_usual_truth, name):
    case, mrr, counts = SCORED_CASES[name]
    result, model = (
        (with_usual_truth, name) if name in with_usual_truth.diagnostics else (case.evaluate(spark), "model")
    )
    with result:
        assert result.value("mrr", model) == pytest.approx(mrr)
        assert result.diagnostics[model].items() >= counts.items()


RESTARTING = [(0, item, item % 2 + 1, "mon" if item < 2 else "tue", "r", f"title {item}") for item in range(4)]
# Lists whose rows contradict how they were read, and what the message must say of them.
CONTRADICTED = {
    "two models under another name": (shown("score double, model_name string", falling, half), "model=model_name"),
    "two days": (shown("score double, dt string", falling, half), "'dt' seems to tell several lists apart"),
    "a prediction against the rank": (
        shown("rank int, prediction int", rising, rising),
        "order 24 of the lists differently.*score=prediction.*rank=rank",
    ),
    "ranks that start again": (
        (f"{RANKED}, dt string, page string, title string", RESTARTING),
        r"the column 'dt' seems to tell several.*Columns\(request='dt'\)",
    ),
    "two arrays": ((ARRAYS, [(0, [1]), (0, [2])]), "1 of the users have more than one list"),
    "two arrays and their days": (
        (f"{ARRAYS}, site string, dt string", [(0, [1], "s", "mon"), (0, [2], "s", "tue")]),
        "more than one list, which differ in 'dt'.*request=dt",
    ),
    "a log of requests": (
        (SCORED, [(u, item, score) for u in range(100) for score, item in enumerate((1, 2, 1))]),
        "for 24 of the 24 users, an item comes again",  # Only those with truth are looked at.
    ),
    "a filler": ((ARRAYS, [(1, [2, 36, -1, -1])]), "'-1' appears several times in 1 .*filler.*--exclude-items=-1"),
}


@pytest.fixture(scope="module")
def contradictions(spark):
    """One message has a line about each model."""
    with pytest.raises(InputError) as refused:
        as_models(spark, {name: lists for name, (lists, _) in CONTRADICTED.items()})
    return str(refused.value)


@pytest.mark.parametrize("name", CONTRADICTED)
def test_lists_that_contradict_their_reading_are_asked_about(contradictions, name):
    assert re.search(f"- {name}: .*{CONTRADICTED[name][1]}", contradictions)


IN_STRUCTS = "user_id int, items array<struct<item_id:int,grade:int>>"
AT_TEN = (f"{ARRAYS}, timestamp timestamp_ntz", [(u, [1, 2], "2026-09-01T10:00:00") for u in USERS])
BY_MODEL = [
    (model, 1, score, label)
    for model, labels in (("a", "10"), ("b", "11"))
    for score, label in enumerate(map(int, labels))
]
# A case, and what its message must say.
ASKED = {
    "two scores": (Case(TWO_SCORES), "'score', 'prediction' could each be the score.*--columns score=prediction"),
    "a further score": (lists_are("score int, final_score double", rising, falling), "score='final_score'"),
    "two requests": (
        lists_are("rank int, request_id int, qid int", rising, rising, rising),
        "could each be the request",
    ),
    "the only score is named as the relevance": (
        Case(shown("score int", rising), shown("score int", rising), {"columns": Columns(relevance="score")}),
        "'score' is named as the relevance, so it is not used as the score unless.*--columns score=score",
    ),
    "sessions": (lists_are("score double, session_id string", falling, own_half), "request='session_id'.*request=None"),
    "a label": (truth_is("score double, label int", falling, is_taken), "'label' looks like a grade.*relevance=label"),
    "a label as text": (truth_is("label string", lambda u, i: str(i % 2)), "'label' looks like a grade"),
    "a score in the truth": (truth_is("score string", lambda u, i: str(i)), "truth.relevance=score"),
    "a flag that is often missing": (truth_is("clicked boolean", lambda u, i: i == 2 or None), "relevance=clicked"),
    "a flag that is never set": (truth_is("is_purchase int", lambda u, i: 0), "relevance=is_purchase"),
    "a grade in structs": (Case(truth=(IN_STRUCTS, [(1, [{"item_id": 1, "grade": 0}])])), "relevance=grade"),
    "grades in an array beside the items": (
        Case(truth=(f"{ARRAYS}, labels array<int>", [(u, [1, 2], [0, 1]) for u in USERS])),
        "relevance=labels",
    ),
    "a label in letters": (truth_is("esci_label string", lambda u, i: "EI"[i % 2]), "relevance=esci_label"),
    "a filter that only drops missing grades": (
        Case(truth=(*shown("rating int", rising), {"where": "rating IS NOT NULL"})),
        "relevance=rating",
    ),
    "a labelled table's score against its rank": (
        labelled("score int, rank int, label int", rising, rising, is_taken),
        "'score' and 'rank' order 24 of the lists differently",
    ),
    "two grades": (truth_is("stars int, label int", rising, is_taken, threshold=1), "could each be the relevance"),
    "kinds of event": (truth_is("event_type string", kind), "kind of event.*gains=.*`where`.*relevance=None"),
    "a rank in the truth": (
        Case(truth=(*shown("place int", rising), {"columns": Columns(rank="place")})),
        "'place' is named as the rank.*ordered_truth",
    ),
    "a relevance in an ordered truth": (
        truth_is("score int, stars int", rising, rising, columns=Columns(relevance="stars"), ordered_truth=True),
        "'stars' is named as the relevance",
    ),
    "embeddings": (Case(("user_id int, features array<double>", [(1, [0.5])])), "^(?!.*trust_ids).*an embedding"),
    "every open point at once": (
        Case(
            shown("score int, prediction int, session_id string", rising, rising, own_half), shown("event string", kind)
        ),
        "(?s)3 things.*could each be the score.*looks like a session.*kind of event",
    ),
    "grades in letters": (labelled("score double, label string", falling, half), "not a number.*gains="),
    "a value without a gain": (
        truth_is("event string", kind, gains={"buy": 1}),
        "'view', which is not among the gains",
    ),
    "all hits but one, beside an unread column": (
        Case((ARRAYS, [*LISTS[1][1:], (0, [1, 77])]), shown("quantity int, outcome string", rising, kind)),
        "is a hit.*not read: 'outcome'[.] .*relevance=None",
    ),
    "a key in a labelled table": (
        labelled("score double, label int, basket string", falling, is_taken, lambda u, i: f"{u}-{i > 2}"),
        "'basket' seems to tell several lists apart.*belongs to one user",
    ),
    "a request id for each row": (
        lists_are("rank int, request_id int", rising, lambda u, i: 10 * u + i),
        "one row, while 'rank' keeps counting.*request=None",
    ),
    "a request id that hides the users without a list": (
        Case((f"{ARRAYS}, request_id int", [(u, [1, 2], u) for u in USERS[:5]])),
        "19 users in truth have none.*request=None",
    ),
    "models with their own rows and no items": (
        Case(("model string, qid int, score int, label int", BY_MODEL), None),
        "the models have different labels",
    ),
    "dates in a window that starts within the day": (
        Case(
            AT_TEN, (TIMED, [(u, 2, "2026-09-05") for u in USERS] + [(0, 1, "2026-09-04 12:00:00")]), {"window": "1d"}
        ),
        "only a date",
    ),
    "a window that only an event years ahead ends": (
        Case(
            AT_TEN, (TIMED, [(u, 2, "2026-09-01 11:00:00") for u in USERS] + [(0, 1, "2036-01-01")]), {"window": "1d"}
        ),
        "no request's window of 1d has ended",
    ),
}


@pytest.mark.parametrize("name", ASKED)
def test_doubtful_input_is_asked_about(spark, name):
    case, message = ASKED[name]
    with pytest.raises(InputError, match=message):
        case.evaluate(spark)


def test_a_text_files_first_lines_give_its_types(spark, cli, tmp_path):
    (tmp_path / "recs.csv").write_text('user_id,shelf,country\n1,"[7, 8, 9]",KR\n')
    (tmp_path / "truth.csv").write_text("user_id,item_id,label,grade\n1,7,North,I\n1,8,South,S\n1,9,North,E\n")
    command = ("evaluate", "--recs", tmp_path / "recs.csv", "--truth", tmp_path / "truth.csv", "--metrics", "ndcg")
    command += ("--columns", "items=shelf")
    status, _, message = cli(*command)
    assert (status, "'grade' looks like a grade" in message, "'label'" in message) == (2, True, False)
    printed = cli(*command, "--columns", "relevance=grade", "--gains", "E=1,S=0.1,I=0")[1]
    assert f"{(0.1 / math.log2(3) + 1 / 2) / (1 + 0.1 / math.log2(3)):.4f}" in printed
    assert "truth: user = user_id; item = item_id; relevance = grade. Not read: label." in printed


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def test_columns_that_mean_nothing_and_a_few_odd_rows_change_no_reading(spark, seed):
    draw, users = random.Random(seed), range(100)
    ranked = {user: draw.sample(range(40), 8) for user in users}
    taken = {user: draw.sample(range(40), 4) for user in users}
    shape = ("rank", "score", "items", "prediction")[seed]
    schema, rows = (
        f"{PAIR}, {shape} int",
        [(u, i, p if shape == "rank" else -p) for u in users for p, i in enumerate(ranked[u])],
    )
    if shape == "items":
        schema, rows = ARRAYS, list(ranked.items())
    truth = [(user, item) for user in users for item in taken[user]]
    # The odd rows are those of users without truth, so the figure must not move either.
    odd = [(None, *rows[0][1:]), *((500, *row[1:]) for row in (rows[0], rows[1], rows[0], rows[1]))]
    values = {
        "int": lambda row: draw.randrange(draw.choice([2, 5, 1000])),
        "string": lambda row: draw.choice(["x", "y", None]),
        "boolean": lambda row: draw.random() < 0.5,
        "double": lambda row: draw.random(),
        "date": lambda row: f"2026-01-{draw.randint(1, 28):02d}",
        "bigint": lambda row: row[0],
    }
    names = ["".join(draw.sample("bcdfghjkmqvwxz", 5)) for _ in values]
    further = ", ".join(f"{name} {kind}" for name, kind in zip(names, values, strict=True))

    def widened(rows):
        return [(*row, *(value(row) for value in values.values())) for row in rows]

    plain = Case((schema, rows), (PAIR, truth)).roles(spark)
    noisy = Case(
        (f"{schema}, {further}", widened(rows + odd)), (f"{PAIR}, {further}", widened([*truth, (None, 1), truth[0]]))
    )
    with noisy.evaluate(spark) as result:
        assert {(row["input"], row["column"]): row["role"] for row in result.reading if row["role"]} == plain
        assert {row["column"] for row in result.reading if not row["role"]} == set(names)
        assert not any(row["named"] for row in result.reading)
        scores = (oracle.user_scores(ranked[user], dict.fromkeys(taken[user], 1), 10)["mrr"] for user in users)
        assert result.value("mrr") == pytest.approx(sum(scores) / len(users))


@pytest.mark.parametrize(
    ("events_by_day", "last_day"),
    [
        ({1: 50, 2: 50, 3650: 1}, 2),
        ({-20_000: 1, 1: 500, 2: 500, 400: 2, 3650: 1}, 2),
        ({1: 50, 2: 50, 20: 1}, 20),
        ({1: 50, 100: 50, 200: 1}, 200),
        ({1: 50, 400: 50}, 400),
        ({1: 2, 400: 1}, 400),
    ],
)
def test_where_a_log_ends(events_by_day, last_day):
    assert (
        end_of_log((day * MICROS_PER_DAY, events) for day, events in events_by_day.items()) == last_day * MICROS_PER_DAY
    )


@pytest.mark.slow
@pytest.mark.thorough
def test_one_query_of_40_000_labelled_rows_is_scored_whole(spark):
    rows = spark.range(40_000).selectExpr(
        "1 AS qid", "double(-id) AS score", "id % 3 AS label", "id % 39999 AS item_id"
    )
    gains = [place % 3 for place in range(39_999)]
    dcg = [sum(gain / math.log2(place + 2) for place, gain in enumerate(each)) for each in (gains, sorted(gains)[::-1])]
    with sparkrec.evaluate(rows, k="all", metrics="ndcg") as result:
        assert result.value("ndcg@all") == pytest.approx(dcg[0] / dcg[1])
