"""Other Pythons and Javas that this machine has. A test that needs one is skipped without it."""

from pathlib import Path

import pytest


def python(release):
    installed = [
        *Path.home().glob(f".pyenv/versions/{release}.*/bin/python"),
        *Path("/usr/bin").glob(f"python{release}"),
    ]
    return installed[0] if installed else pytest.skip(f"There is no Python {release}")


def java_home(release):
    installed = list(Path("/usr/lib/jvm").glob(f"*-{release}-*"))
    return installed[0] if installed else pytest.skip(f"There is no Java {release}")
