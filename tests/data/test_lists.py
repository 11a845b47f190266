import pytest

from sparkrec import Source
from sparkrec.data.read import Reader
from sparkrec.data.shape import find_layout

CELLS = {
    "a,,b": ["a", None, "b"],
    "a || b": ["a", None, "b"],
    "|a|b|": ["a", "b"],
    " a b, c ": ["a b", "c"],
    "[1, None, 3]": ["1", None, "3"],
    "[nan  2.  3.]": [None, "2", "3"],
    "[None, 'a', '', 'None']": [None, "a", None, "None"],
    """["it's", null, "b, c"]""": ["it's", None, "b, c"],
    "[]": [],
}


def arrays(spark, rows, schema, **how):
    layout = find_layout(Reader(spark, None).open("input", Source(spark.createDataFrame(rows, schema))), **how)
    return dict(layout.input.frame.selectExpr(layout.user.sql, layout.array.sql).collect())


@pytest.mark.portable
def test_a_gap_in_a_ranking_keeps_its_slot(spark):
    assert arrays(spark, [(cell, cell) for cell in CELLS], "user_id string, items string", is_ranking=True) == CELLS
    wide = [("u", None, "b")], "user_id string, rec_1 string, rec_2 string"
    assert arrays(spark, *wide, is_ranking=True) == {"u": [None, "b"]}
    assert arrays(spark, *wide) == {"u": ["b"]}
