"""Each public name has an example in its docstring, and the examples run."""

import doctest

import pytest

import sparkrec
from scripts.build_reference_page import public_names

PUBLIC = public_names()


def examples(name):
    found = doctest.DocTestFinder().find(PUBLIC[name], name, module=False, globs={"sparkrec": sparkrec})
    return [test for test in found if test.examples]


@pytest.mark.parametrize("name", PUBLIC)
def test_it_has_an_example(name):
    assert examples(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(spark, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for test in examples(name):
        test.globs["spark"] = spark
        assert runner.run(test).failed == 0
