"""`rules_id`: a hash of whatever changes a score without the model changing."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from sparkrec.config.moving_dates import path_without_dates, with_offsets, without_dates


def hash_of(rules: Mapping[str, object]) -> str:
    """Only the rules in force count, so that a rule added to sparkrec leaves old hashes alone."""
    in_force = {name: value for name, value in rules.items() if value is not None and value is not False}
    return hashlib.sha256(json.dumps(in_force, sort_keys=True).encode()).hexdigest()[:12]


def row_filter_rule(record: Mapping[str, Any]) -> str | None:
    """A source's row filter as it is every night, from what a run stores about the source."""
    template = record["template"].get("where")
    return with_offsets(template) if template else without_dates(record["where"])


def source_rule(record: Mapping[str, Any]) -> list[str | None]:
    """A source's name and its row filter as they are every night."""
    template = record["template"].get("data")
    return [with_offsets(template) if template else path_without_dates(record["data"]), row_filter_rule(record)]
