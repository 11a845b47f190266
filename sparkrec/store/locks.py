"""The lock of a location on a disk, where two processes can both win one Delta commit."""

import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyspark.sql import SparkSession

from sparkrec.engine import paths
from sparkrec.engine.locks import acquired, file_lock
from sparkrec.errors import StoreError

LOCK_FILE = "_sparkrec.lock"
PROBE = "_sparkrec_probe"

_HAS_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def nearest_existing(folder: Path) -> Path:
    return next(place for place in (folder, *folder.parents) if place.exists())


def why_no_lock(spark: SparkSession, folder: Path) -> str | None:
    """Tries a lock as near to the folder as it can without making it. The answer completes "The location is"."""
    elsewhere = "on the disk of the Spark Connect server, which this process cannot lock"
    try:
        with tempfile.NamedTemporaryFile(dir=nearest_existing(folder), prefix=PROBE) as probe:
            if paths.is_remote(spark) and not paths.exists(spark, f"file:{probe.name}"):
                return elsewhere
            with file_lock(Path(probe.name)):
                return None
    except OSError as error:
        if error.errno in _HAS_NO_LOCKS:
            return "on a file system without locks"
        # A folder of our own disk that cannot be written is refused later, with the reason.
        return elsewhere if paths.is_remote(spark) else None


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Waits for the folder's lock, which dies with its process."""
    try:
        lock = acquired(folder / LOCK_FILE, f"another writer to {folder}")
    except OSError as error:
        raise StoreError(f"{folder} cannot be locked: {error.strerror}. Let this user write to it.") from None
    try:
        yield
    finally:
        lock.release()
