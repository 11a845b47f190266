"""What a run says about its settings and sources, without credentials."""

import hashlib
from dataclasses import replace

from sparkrec.findings.findings import Findings
from sparkrec.records import Record
from sparkrec.secrets import redact, redact_all


def without_secrets(findings: Findings) -> Findings:
    """The models' names stay as they are, since the tables' rows go by them."""
    return replace(
        findings,
        config=redact_all(findings.config, but=findings.models),
        details=redact_all(findings.details, but=findings.models),
        inputs=[redact_all(given | _filter_mark(given), but=findings.models) for given in findings.inputs],
    )


def _filter_mark(given: Record) -> dict[str, str]:
    """Tells two filters apart that read alike once redacted. It is far too short to give a secret away."""
    where = given["where"] or ""
    if redact(where) == where:
        return {}
    return {"where_mark": hashlib.sha256(" ".join(where.split()).encode()).hexdigest()[:3]}
