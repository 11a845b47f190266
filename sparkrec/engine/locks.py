"""Locks between the processes of one machine."""

import logging
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

log = logging.getLogger(__name__)


def file_lock(file: Path) -> BaseFileLock:
    # The fallback is a marker file, which would outlive a killed process and shut out every later one.
    return FileLock(file, fallback_to_soft=False)


def acquired(file: Path, holder: str) -> BaseFileLock:
    """Waits for a lock that dies with its process. A long wait is logged as one for `holder`."""
    lock = file_lock(file)
    try:
        lock.acquire(timeout=30)
    except Timeout:
        log.info("Waiting for %s", holder)
        lock.acquire()
    return lock
