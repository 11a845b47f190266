from types import SimpleNamespace

import pytest

from sparkrec.engine.frames import Schema

SALES = Schema("sale", {"user": "Who bought", "price": "What for"}, optional={"shop": "Where", "day": "When"})
# Stands for a frame, and gives back the SQL that it is asked for. It has no `columns` to look up.
FRAME = SimpleNamespace(selectExpr=lambda *columns: list(columns))


def test_only_the_required_columns_and_the_named_ones_are_selected():
    assert SALES.select(FRAME) == ["user", "price"]
    assert SALES.select(FRAME, "day", "user", price="2 * net", further=["tax"]) == [
        "user",
        "2 * net AS price",
        "day",
        "tax",
    ]


def test_a_column_that_is_not_stated_cannot_be_passed_on():
    with pytest.raises(KeyError, match="a row per sale has no column 'tax'"):
        SALES.select(FRAME, tax="0")
    assert SALES.adding({"tax": "On top"}).select(FRAME, tax="0") == ["user", "price", "0 AS tax"]
