"""Says which run a result belongs to, checks its labels, and hashes its scoring rules as `rules_id`."""

import hashlib
import json
import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from numbers import Number
from typing import Any
from urllib.parse import quote

from sparkrec.config.dates import TimeLike, parse_date, path_without_dates, with_offsets, without_dates
from sparkrec.config.values import check_name
from sparkrec.errors import ConfigError, noting, raise_faults
from sparkrec.secrets import HIDDEN, SECRET_NAME, redact

DEFAULT_NAME = "sparkrec"

# The id becomes a folder's name, which most file systems hold to 255 bytes.
_MAX_ESCAPED_LENGTH = 200
# The name must end in such a word: `hf_token` is a secret, and `tokenizer` is none.
_SECRET_LABEL = re.compile(rf"(?:{SECRET_NAME})$", re.IGNORECASE)


@dataclass(frozen=True)
class Run:
    """The four columns that every stored row has."""

    run_id: str
    attempt_id: str
    name: str
    as_of: date

    @classmethod
    def new_attempt(cls, name: str, as_of: TimeLike | None, run_id: str | None) -> "Run":
        faults: list[str] = []
        attempt_id, day = uuid.uuid4().hex, date.min
        with noting(faults):
            check_name("The job's name", name)
            if redact(name) != name:
                raise ConfigError(f"The job's name {name!r} holds a login or a token. Give it a plain name.")
        with noting(faults):
            day = parse_date("as_of", as_of)
        if run_id is None:
            run_id = f"{name}-{day}" if as_of is not None else f"{name}-{day}-{attempt_id[:8]}"
        with noting(faults):
            _check_run_id(run_id)
        raise_faults(faults)
        return cls(run_id, attempt_id, name, day)


def parse_labels(given: object) -> dict[str, str]:
    """Returns a run's labels as text, without their secrets. A label whose value is None is left out."""
    if not isinstance(given, Mapping | None):
        example = "{'model_version': 'v8'}"
        raise ConfigError(f"labels must be a dict of names and texts, such as {example}, not a {type(given).__name__}.")
    faults: list[str] = []
    labels = {}
    for label, value in (given or {}).items():
        with noting(faults):
            check_name("A label's name", label)
            if redact(label) != label:
                raise ConfigError(f"The label {label!r} holds a login or a token. Give it a plain name.")
            if not isinstance(value, str | Number | date | None):
                raise ConfigError(
                    f"The label {label!r} must be text, a number or a date, not a {type(value).__name__}."
                )
            if value is not None:
                # Blank labels would join runs that have nothing to do with each other.
                check_name(f"The label {label!r}", str(value))
                labels[label] = HIDDEN if _SECRET_LABEL.search(label) else redact(str(value))
    raise_faults(faults)
    return labels


def check_rerun(*, replace: bool, reuse: bool) -> None:
    if replace and reuse:
        raise ConfigError("`replace` and `reuse` cannot be used together. Choose one.")


def hash_of(rules: Mapping[str, object]) -> str:
    """Hashes only the rules in force, so that a rule added to sparkrec leaves old hashes alone."""
    in_force = {name: value for name, value in rules.items() if value is not None and value is not False}
    return hashlib.sha256(json.dumps(in_force, sort_keys=True).encode()).hexdigest()[:12]


def row_filter_rule(record: Mapping[str, Any]) -> str | None:
    """Returns a source's row filter as it is every night, from what a run stores about the source."""
    template = record["template"].get("where")
    return with_offsets(template) if template else without_dates(record["where"])


def source_rule(record: Mapping[str, Any]) -> list[str | None]:
    """Returns a source's name and its row filter as they are every night."""
    template = record["template"].get("data")
    return [with_offsets(template) if template else path_without_dates(record["data"]), row_filter_rule(record)]


def _check_run_id(run_id: str) -> None:
    check_name("The run id", run_id)
    problems = {
        "holds '${', which Spark would expand": "${" in run_id,
        "holds a login or a token, which would be stored": redact(run_id) != run_id,
        "holds a control character": not run_id.isprintable(),
        "is Spark's word for a missing partition value": run_id == "__HIVE_DEFAULT_PARTITION__",
        "is too long for a folder's name": len(quote(run_id, safe=" ", errors="replace")) > _MAX_ESCAPED_LENGTH,
    }
    for problem, is_so in problems.items():
        if is_so:
            raise ConfigError(f"The run id {redact(run_id)[:80]!r} {problem}. Give another run id, or another name.")
