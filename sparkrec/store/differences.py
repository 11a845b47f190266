"""Says how two runs differ in their settings and their sources."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from sparkrec.config.filter_masking import fingerprint
from sparkrec.findings.findings import Difference
from sparkrec.records import Record
from sparkrec.secrets import HIDDEN

# These change no figure, or only repeat other keys.
_NO_SETTINGS = ("per_user_k", "keep_lists", "rules_id", "has_requests", "has_candidates", "meaning", "formula")
# The user chooses these dicts' keys, so one more is a difference. Elsewhere it is a setting that is new in sparkrec.
_FREE_KEYS = ("columns", "options", "event_names", "arm_shares", "ratios", "labels")
# The settings and the scoring rules say all that there is to say of these inputs.
_MADE_FROM_SETTINGS = (("population", "DataFrame"), ("sampled candidates", "DataFrame"))
_LONGEST = 200


def of_settings(earlier: Mapping[str, object], later: Mapping[str, object]) -> list[Difference]:
    """Compares two runs' `config`. A key that either lacks does not count, and nor does the order of a list."""
    return list(_differences((), _as_stored(earlier), _as_stored(later)))


def of_rules(earlier: Record, later: Record) -> list[Difference]:
    """Compares the scoring rules in two runs' `config`. A run from before these were stored has only its settings."""
    if "rules" in earlier and "rules" in later:
        every = dict.fromkeys(earlier["rules"] | later["rules"])
        return of_settings(every | earlier["rules"], every | later["rules"])
    names = ("threshold", "ordered_truth", "population", "exclude")
    return of_settings({name: earlier.get(name) for name in names}, later)


def of_sources(earlier: Sequence[Record], later: Sequence[Record]) -> list[Difference]:
    """Compares two runs' `inputs` by their names, filters, columns, options and formats, but not their versions."""
    found = []
    for role, old, new in _paired(earlier, later):
        if old is None or new is None or posixpath.normpath(old["data"]) != posixpath.normpath(new["data"]):
            found.append(Difference(f"the source of {role}", *(in_words(s and s["data"]) for s in (old, new))))
        if old is None or new is None:
            continue
        filters = [source["where"] and " ".join(source["where"].split()) for source in (old, new)]
        if not _have_same_filter(old, new):
            now = "another in its hidden part" if filters[0] == filters[1] else in_words(filters[1])
            found.append(Difference(f"the row filter of {role}", in_words(filters[0]), now))
        for each in _differences((), _read_options(old), _read_options(new)):
            found.append(Difference(f"{each.what} of {role}", each.earlier, each.later))
    return found


def of_versions(earlier: Sequence[Record], later: Sequence[Record]) -> list[Difference]:
    """Lists the Delta tables that both runs read, but at other versions."""
    return [
        Difference(f"the version of {role}", str(old["version"]), str(new["version"]))
        for role, old, new in _paired(earlier, later)
        if old and new and old["data"] == new["data"] and None is not old["version"] != new["version"] is not None
    ]


def in_words(value: object) -> str:
    """Writes a setting's value as a job file would, on one line."""

    def spelled(inner: object) -> str:
        if isinstance(inner, dict):
            return "{" + ", ".join(f"{key}: {spelled(each)}" for key, each in inner.items() if _is_set(each)) + "}"
        return f"[{', '.join(map(spelled, inner))}]" if isinstance(inner, list) else str(inner)

    text = spelled(value) if _is_set(value) else "not set"
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."


def _have_same_filter(old: Record, new: Record) -> bool:
    """Compares masked filters by their fingerprints. An older run has only the start of one, so its text counts too."""
    texts = [source["where"] or "" for source in (old, new)]
    read_alike = texts[0].split() == texts[1].split()
    if "where_mark" not in old and "where_mark" not in new:
        return read_alike
    marks = (source.get("where_mark") or fingerprint(text) for source, text in zip((old, new), texts, strict=True))
    short, long = sorted(marks, key=len)
    return long.startswith(short) and (read_alike or len(short) == len(fingerprint("")))


def _is_set(value: object) -> bool:
    return value is not False and value not in (None, [], {})


def _as_stored(value: object) -> Any:
    return json.loads(json.dumps(value, default=str))


def _paired(earlier: Sequence[Record], later: Sequence[Record]) -> Iterator[tuple[str, Record | None, Record | None]]:
    """Pairs the sources by their roles. Several sources of recommendations without a name share one."""
    by_role: dict[str, tuple[list[Record], list[Record]]] = defaultdict(lambda: ([], []))
    for side, sources in enumerate((earlier, later)):
        for source in sorted(_as_stored(sources), key=lambda source: str(source["data"])):
            if (source["role"], source["data"]) not in _MADE_FROM_SETTINGS:
                by_role[source["role"]][side].append(source)
    return ((role, old, new) for role, sides in by_role.items() for old, new in zip_longest(*sides))


def _read_options(source: Record) -> dict[str, object]:
    """Says how a source is read. Hadoop's `fs.` options only give access, and a format may be known only later."""
    options = {key.lower(): value for key, value in source["options"].items() if not key.lower().startswith("fs.")}
    is_known = source["format"] not in (None, "table") and source["data"] != "DataFrame"
    return {"columns": source["columns"], "options": options} | ({"format": source["format"]} if is_known else {})


def _differences(path: tuple[str, ...], old: object, new: object) -> Iterator[Difference]:
    if isinstance(old, dict) and isinstance(new, dict):
        is_free = bool(path) and path[-1] in _FREE_KEYS
        for key in old | new:
            if is_free or (key in old and key in new and key not in _NO_SETTINGS):
                yield from _differences((*path, key), old.get(key), new.get(key))
    elif isinstance(old, list) and isinstance(new, list):
        gone, added = _lacking(old, new), _lacking(new, old)
        if gone or added:
            # Rules and baselines are long, so only those that differ are shown.
            shown = (gone, added) if gone and added and isinstance(gone[0], dict) else (old, new)
            yield Difference(".".join(path), *map(in_words, shown))
    elif old != new and (_is_set(old) or _is_set(new)) and not (HIDDEN in (old, new) and None not in (old, new)):
        yield Difference(".".join(path), in_words(old), in_words(new))


def _lacking(these: list[object], others: list[object]) -> list[object]:
    plain = {other for other in others if not isinstance(other, dict | list)}
    nested = [other for other in others if isinstance(other, dict | list)]
    return [
        one
        for one in these
        if (
            all(any(_differences((), one, other)) for other in nested)
            if isinstance(one, dict | list)
            else one not in plain
        )
    ]
