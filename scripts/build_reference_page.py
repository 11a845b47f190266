"""Writes docs/reference.md from the docstrings of the public names."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sparkrec
import sparkrec.ml

PAGE = Path(__file__).resolve().parent.parent / "docs" / "reference.md"

_HEAD = """# Reference

The public names, as their docstrings describe them. In the examples, `spark` is a Spark session.
"""


def public_names() -> dict[str, Any]:
    modules = (sparkrec, sparkrec.ml)
    found = {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__ if name[0] != "_"}
    return dict(sorted(found.items(), key=lambda entry: (inspect.isclass(entry[1]), entry[0].lower())))


def reference() -> str:
    return "\n".join([_HEAD, *(part for name, thing in public_names().items() for part in _entry(name, thing))])


def _entry(name: str, thing: Any) -> Iterator[str]:
    yield f"## {name}\n"
    if not inspect.isclass(thing):
        yield f"```text\n{_call(name, thing)}\n```\n"
    yield _as_markdown(inspect.getdoc(thing) or "")
    members = vars(thing).items() if inspect.isclass(thing) else ()
    described = [(key, member) for key, member in members if key[0] != "_" and _has_own_docstring(member)]
    for key, member in described if thing in _WITH_MEMBERS else ():
        yield f"### {key if isinstance(member, property) else _call(key, member)}\n"
        yield _as_markdown(inspect.getdoc(member) or "")


# The others are settings, whose methods are the engine's.
_WITH_MEMBERS = (sparkrec.Result,)


def _has_own_docstring(member: object) -> bool:
    return (inspect.isfunction(member) or isinstance(member, property)) and bool(member.__doc__)


def _call(name: str, function: Any) -> str:
    """Without the annotations, which each version of Python prints in its own way."""
    given = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=inspect.Parameter.empty) for each in given if each.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def _as_markdown(docstring: str) -> str:
    def block(text: str) -> str:
        if text.startswith(">>>"):
            return f"```pycon\n{text}\n```"
        if not text.startswith("Args:"):
            return text
        arguments = re.findall(r"^    (\*{0,2}\w+): (.*(?:\n {8}.*)*)", text, re.MULTILINE)
        rows = (f"| `{name}` | {' '.join(meaning.split())} |" for name, meaning in arguments)
        return "\n".join(["| Argument | Meaning |", "| --- | --- |", *rows])

    return "\n\n".join(map(block, docstring.split("\n\n"))) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
