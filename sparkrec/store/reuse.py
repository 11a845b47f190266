"""Whether a finished run can stand for the one that is asked for."""

import logging

from sparkrec.errors import RunExistsError
from sparkrec.findings.findings import Findings
from sparkrec.store import differences
from sparkrec.store.attempt import Attempt

log = logging.getLogger(__name__)


def check_reusable(attempt: Attempt, stored: Findings, asked: Findings) -> None:
    """Refuses other settings, rules or sources. Of `asked`, only `config` and `inputs` are read."""
    of_settings = differences.of_settings(stored.config, asked.config)
    of_sources = differences.of_sources(stored.inputs, asked.inputs)
    # Most scoring rules follow from a setting or a source, which says it better.
    found = [each for each in of_settings if not each.what.startswith("rules.")] + of_sources or of_settings
    if found:
        raise RunExistsError(
            f"The run {attempt.run.run_id!r} in {attempt.location} has finished, but is not the one asked for, so it "
            f"is not reused: {'; '.join(map(str, found))}. Replace it (--replace, replace=True), or give another "
            "run id."
        )
    for newer in differences.of_versions(stored.inputs, asked.inputs):
        log.warning("The stored run is reused, although %s", newer)
