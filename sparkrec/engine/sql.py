"""Pieces of Spark SQL. Expressions are text: one call to the JVM builds a whole step."""

import json
import re
from collections.abc import Iterable, Sequence

_OPEN, _CLOSE = "<<sparkrec:", ":sparkrec>>"
_REFUSAL = re.compile(f"{_OPEN}(.*?){_CLOSE}", re.DOTALL)

# Matches a quoted text in a user's SQL.
STRING_LITERAL = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""

# A condition that holds for every row, but that the optimiser moves no filter across. Without it, a filter that holds
# a `refuse` could be pushed below the user's own join or filter, and refuse a value that is not in the input.
BARRIER = "spark_partition_id() >= 0"


def text(value: str) -> str:
    """Returns a string literal. In hex it needs no escapes, and Spark cannot expand a `${...}` in it."""
    return f"CAST(X'{value.encode().hex()}' AS STRING)"


def quoted(value: str) -> str:
    """Returns a literal for DDL, which takes no expression. It is only for our own text and for checked locations."""
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"


def number(value: float) -> str:
    return f"CAST('{float(value)!r}' AS DOUBLE)"


def identifier(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def array(elements: Iterable[object]) -> str:
    return f"array({', '.join(map(str, elements))})"


def long_array(values: Sequence[object], element_type: str) -> str:
    """Returns an array literal that costs the parser one token, whatever its length."""
    return f"from_json({text(json.dumps(values))}, 'array<{element_type}>')"


def let(name: str, value: str, body: str) -> str:
    """Returns `body` with `name` standing for `value`, which is worked out once, also inside a lambda."""
    return f"transform(array({value}), {name} -> {body})[0]"


def is_one_of(value: str, texts: Sequence[str]) -> str:
    return f"{value} IN ({', '.join(map(text, texts))})" if texts else "false"


def matches(value: str, pattern: str) -> str:
    return f"({value} RLIKE {text(pattern)})"


def extract(value: str, pattern: str, group: int = 1) -> str:
    return f"regexp_extract({value}, {text(pattern)}, {group})"


def substitute(value: str, pattern: str, replacement: str = "") -> str:
    return f"regexp_replace({value}, {text(pattern)}, {text(replacement)})"


def refuse(before: str, value: str, after: str) -> str:
    """Returns an expression that stops the query with a message round `value`. Such a check costs no extra pass."""
    shown = f"left(coalesce(CAST({value} AS STRING), 'NULL'), 200)"
    return f"raise_error(concat({text(_OPEN + before)}, {shown}, {text(after + _CLOSE)}))"


def refusal_in(message: str) -> str | None:
    """Finds what a `refuse` expression said in the exception that Spark wraps it in."""
    found = _REFUSAL.search(message)
    return found[1] if found else None
