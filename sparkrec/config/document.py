"""A job file as plain mappings, lists and text."""

from collections import Counter
from datetime import date
from pathlib import Path
from typing import Any

import yaml

from sparkrec.config.dates import filled
from sparkrec.config.values import split_assignment
from sparkrec.errors import ConfigError, noting
from sparkrec.records import Record


class _Loader(yaml.SafeLoader):
    """Keeps every value as text, so that the id 007 is not 7 and the country NO not false."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = Counter(str(key.value) for key, _ in node.value)
        for key, _ in reversed(node.value):
            if keys[str(key.value)] > 1:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} appears twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def read_document(path: Path) -> Record:
    try:
        return parse_document(path.read_bytes(), str(path))
    except OSError as error:
        raise ConfigError(f"The job file {path} cannot be read: {error.strerror}.") from None


def parse_document(content: bytes, where: str) -> Record:
    document = _parse(content, where)
    if not isinstance(document, dict):
        raise ConfigError(f"{where} must hold keys and values, such as `recs:` and `truth:`.")
    return document


def parse_value(text: str, flag: str) -> Any:
    """Reads a flag's value: a list or a mapping as a job file would have it, or else plain text."""
    is_yaml = text.startswith(("[", "{")) and not text.startswith("{as_of")
    return _parse(text, flag) if is_yaml else text or None


def apply_setting(document: Record, assignment: str) -> None:
    """Applies `a.b=value`. A new path for a source keeps its filter and columns, and an empty value unsets a key."""
    key, text = split_assignment(assignment)
    value = parse_value(text, f"--set {key}")
    steps = key.split(".", 1) if key.startswith("spark.") else key.split(".")
    node: Any = document
    for i, step in enumerate(steps):
        if isinstance(node, list) and not (step.isdecimal() and int(step) < len(node)):
            raise ConfigError(f"--set {key}: {'.'.join(steps[:i])} is a list, with indexes from 0 to {len(node) - 1}.")
        place: Any = int(step) if isinstance(node, list) else step
        child = node[place] if isinstance(node, list) else node.get(place)
        if i < len(steps) - 1:
            node[place] = child if isinstance(child, dict | list) else {} if child is None else {"data": child}
            node = node[place]
        elif isinstance(child, dict) and "data" in child and isinstance(value, str):
            child["data"] = value
        else:
            node[place] = value


def with_dates(node: Any, as_of: date, faults: list[str]) -> Any:
    """Returns a copy with every `{as_of}` filled in."""
    # Without quotes, YAML reads `cut: {as_of-7d}` as a mapping of one key to nothing.
    if isinstance(node, dict) and list(node.values()) == [None] and str(next(iter(node))).startswith("as_of"):
        node = f"{{{next(iter(node))}}}"
    if isinstance(node, dict):
        return {key: with_dates(value, as_of, faults) for key, value in node.items()}
    if isinstance(node, list):
        return [with_dates(value, as_of, faults) for value in node]
    with noting(faults):
        return filled(node, as_of) if isinstance(node, str) else node
    return str(as_of)


def _parse(text: str | bytes, where: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"{where}{line}: {error.problem}. A value with a colon or a brace may need quotes.") from None
    except yaml.YAMLError:
        raise ConfigError(f"{where} is not UTF-8 text. Save it as UTF-8.") from None
