import pytest

import sparkrec
from sparkrec import ConfigError, InputError
from tests.support import events, lists


@pytest.mark.parametrize(
    ("models", "k", "message"),
    [(1, 10_001, "from 1 to 10,000"), (1, "1..201", "1 to 200 values of k"), (101, 10, "more than 100 models")],
)
def test_too_much_is_refused_before_anything_is_read(models, k, message):
    with pytest.raises(ConfigError, match=message):
        sparkrec.evaluate({f"model {n}": "absent.csv" for n in range(models)}, "absent.csv", k=k)


@pytest.mark.parametrize(
    ("values", "error", "message"), [(5_001, InputError, "may have 5,000"), (4_000, ConfigError, "500,000")]
)
def test_too_many_segment_values_are_refused(spark, values, error, message):
    segments = spark.range(values).selectExpr("id AS user_id", "id AS city")
    with pytest.raises(error, match=message):
        sparkrec.evaluate(lists(spark, {"1": "a"}), events(spark, {"1": "a"}), k="1..20", segments=segments)
