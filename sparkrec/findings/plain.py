"""A run's figures as plain numbers."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sparkrec.config.columns import fold_name
from sparkrec.errors import ConfigError, suggest
from sparkrec.findings.findings import Findings
from sparkrec.findings.rows import SUMMARY
from sparkrec.metrics.registry import at_k
from sparkrec.records import EVERYONE, distinct, having
from sparkrec.secrets import redact

# MLflow takes names of up to 250 characters, and the metric and the cut-off need some.
_LONGEST_MODEL_NAME = 150
_HASH_LENGTH = 12


def value_of(findings: Findings, figure: str, model: str | None, segment: tuple[str, object] | None) -> float:
    rows = findings.rows(SUMMARY)
    if not rows:
        raise ConfigError("This result has no scores. Its figures of business effect are in `impact`.")
    models = distinct(rows, "model")
    if model is None and len(models) > 1:
        raise ConfigError(f"There are several models, so say which, as in model={models[0]!r}: {', '.join(models)}.")
    if model is not None and model not in models:
        raise ConfigError(f"There is no model {model!r}. {suggest(str(model), models)}")
    rows, name = having(rows, model=model or models[0]), str(figure).lower().replace(" ", "")
    figures = {at_k(row["metric"], row["k"]): (row["metric"], row["k"]) for row in rows}
    # A metric's name alone will do where it has one cut-off.
    meant = [key for label, key in figures.items() if name in (label, key[0])]
    if len(meant) != 1:
        hint = f"Say which k, as in {at_k(*meant[0])}." if meant else suggest(name, figures)
        raise ConfigError(f"There is no one figure {figure!r} for {rows[0]['model']}. {hint}")
    rows = having(rows, metric=meant[0][0], k=meant[0][1])
    if segment is not None and (not isinstance(segment, tuple | list) or len(segment) != 2):
        raise ConfigError(f"segment is a column and its value, such as ('country', 'KR'), not {segment!r}.")
    column, value = segment or (EVERYONE, EVERYONE)
    sliced = [row for row in rows if fold_name(row["segment"]) == fold_name(str(column))]
    if not sliced:
        raise ConfigError(f"{figure} has no segment {column!r}. {suggest(str(column), distinct(rows, 'segment'))}")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    for row in having(sliced, segment_value=text):
        return math.nan if row["value"] is None else float(row["value"])
    known = distinct(sliced, "segment_value")[:30]
    raise ConfigError(f"The segment {column!r} has no value {text!r}. {suggest(text, known)}")


class PlainFigure(NamedTuple):
    """A figure with a `name` such as als/ndcg_at_10. `series` is the same without the cut-off."""

    name: str
    series: str
    k: int | None
    value: float


def plain_figures(findings: Findings) -> list[PlainFigure]:
    """Returns everyone's figures, but for those that are undefined."""
    rows = findings.rows(SUMMARY, segment=EVERYONE)
    models = plain_names(distinct(rows, "model"))
    return [
        PlainFigure(
            f"{models[row['model']]}/{plain_figure_name(at_k(row['metric'], row['k']))}",
            f"{models[row['model']]}/{row['metric']}",
            row["k"],
            float(row["value"]),
        )
        for row in rows
        if row["value"] is not None
    ]


def plain_figure_name(figure: str) -> str:
    """Writes a figure's name like ndcg_at_10, since MLflow takes no @."""
    return figure.replace("@", "_at_")


def all_values(findings: Findings) -> dict[str, float]:
    return {figure.name: figure.value for figure in plain_figures(findings)}


def plain_names(models: Sequence[str]) -> dict[str, str]:
    """Returns names that MLflow takes, also as a folder's. A changed one ends in a hash, so that no two collide."""
    plain = {model: re.sub(r"[^\w. -]|^[. ]|[. ]$", "_", redact(model)) for model in models}
    # Some of MLflow's stores ignore letter case.
    alike = Counter(name.casefold() for name in plain.values())

    def apart(model: str, name: str) -> str:
        is_plain = name == model and alike[name.casefold()] == 1 and len(name.encode()) <= _LONGEST_MODEL_NAME
        if is_plain and not re.search(f"-[0-9a-f]{{{_HASH_LENGTH}}}$", name.casefold()):
            return name
        start = name.encode()[:_LONGEST_MODEL_NAME].decode(errors="ignore")
        return f"{start}-{hashlib.sha256(model.encode()).hexdigest()[:_HASH_LENGTH]}"

    return {model: apart(model, name) for model, name in plain.items()}
