import pytest

from tests.store.support import lean_result


@pytest.fixture(scope="session")
def one_night(spark, tmp_path_factory):
    """A folder to copy, in which the job `home` has a run for 2026-09-01 with an MRR of 1."""
    folder = tmp_path_factory.mktemp("one_night")
    lean_result(spark).save(folder, name="home", as_of="2026-09-01")
    return folder
