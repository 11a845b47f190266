"""Writes flags down as a job file would have them, so that one parser checks both."""

from argparse import Namespace
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from sparkrec.errors import ConfigError, suggest
from sparkrec.records import Record
from sparkrec.spec.impact import ImpactPlan
from sparkrec.spec.job.document import apply_setting, read_document, split_assignment
from sparkrec.spec.job.keys import JobSpec
from sparkrec.spec.split import SplitPlan
from sparkrec.spec.values import as_list

Inputs = dict[str, list[Record]]


def _given(args: Namespace, kind: Any) -> Record:
    values = {field.name: getattr(args, field.name, None) for field in fields(kind)}
    return {key: value for key, value in values.items() if value not in (None, [])}


def pairs(texts: Iterable[str], flag: str) -> dict[str, str]:
    return dict(split_assignment(part, flag) for text in texts for part in as_list(text))


def run_document(args: Namespace, path: Path) -> Record:
    document = {"name": path.stem} | read_document(path)
    for assignment in args.set:
        apply_setting(document, assignment)
    flags = _given(args, JobSpec)
    # Either flag overrules what the file says of a finished run.
    return document | ({"replace": None, "reuse": None} if args.replace or args.reuse else {}) | flags


def evaluate_document(args: Namespace) -> Record:
    document = _given(args, JobSpec)
    recs = document["recs"] = [_recs(text) for text in args.recs]
    inputs: Inputs = {spec["name"]: [spec] for spec in recs if "name" in spec} | {"recs": recs}
    for role in ("truth", "train", "items", "segments", "population"):
        if role in document:
            document[role] = {"data": document[role]}
            inputs[role] = [document[role]]
    if args.events or _given(args, SplitPlan):
        inputs["events"] = [{"data": args.events}] if args.events else []
        document["split"] = _given(args, SplitPlan) | {"events": next(iter(inputs["events"]), None)}
    fixed = [{"kind": "fixed", "items": args.fixed}] if args.fixed else []
    document["baselines"] = [*as_list(args.baselines), *fixed] or None
    document["exclude"] = {"popular": args.exclude_popular, "items": args.exclude_items, "seen": args.exclude_seen}
    document["gate"] = [pairs([rule], "--gate") for rule in args.gate]
    return document | {"columns": _describe_inputs(args, inputs)}


def split_document(args: Namespace) -> Record:
    events = {"data": args.events}
    columns = _describe_inputs(args, {"events": [events]})
    return {"split": _given(args, SplitPlan) | {"events": events}, "columns": columns, "as_of": args.as_of}


def impact_document(args: Namespace) -> Record:
    events = {"data": args.events}
    block = _given(args, ImpactPlan) | {
        "events": events,
        "event_names": dict(split_assignment(text, "--event") for text in args.event),
        "arm_shares": pairs([args.arm_shares or ""], "--arm-shares"),
        "costs": pairs([args.costs], "--costs") if args.costs else None,
    }
    return _given(args, JobSpec) | {"impact": block, "columns": _describe_inputs(args, {"events": [events]})}


def _recs(text: str) -> Record:
    """An = in a partition's folder, or in a URL, names no model."""
    name, equals, data = text.partition("=")
    return {"name": name, "data": data} if equals and "/" not in name and not Path(text).exists() else {"data": text}


def _describe_inputs(args: Namespace, inputs: Inputs) -> dict[str, str]:
    """Adds each input's own columns, filter and options, and returns the columns of all."""
    everything = list({id(spec): spec for specs in inputs.values() for spec in specs}.values())
    shared: dict[str, str] = {}
    for key, name in pairs(args.columns, "--columns").items():
        owner, dot, role = key.rpartition(".")
        if dot and owner not in inputs:
            raise ConfigError(f"--columns {key}: there is no input {owner!r}. {suggest(owner, inputs)}")
        for spec in inputs[owner] if dot else []:
            spec.setdefault("columns", {})[role] = name
        shared |= {} if dot else {role: name}
    for text in args.where:
        specs, condition = _addressed(text, ":", inputs)
        for spec in specs or everything:
            spec["where"] = f"({spec['where']}) AND ({condition})" if "where" in spec else condition.strip()
    for text in args.option:
        specs, assignment = _addressed(text, ".", inputs)
        key, value = split_assignment(assignment, "--option")
        # Hadoop's settings start with fs. Any other prefix is a mistyped input, which Spark would ignore.
        if not specs and "." in key and not key.startswith("fs."):
            raise ConfigError(f"--option {key}: there is no such input. {suggest(key.partition('.')[0], inputs)}")
        for spec in specs or everything:
            (spec if key in ("format", "version") else spec.setdefault("options", {}))[key] = value
    return shared


def _addressed(text: str, mark: str, inputs: Inputs) -> tuple[list[Record], str]:
    for owner in sorted(inputs, key=len, reverse=True):
        if text.startswith(owner + mark):
            return inputs[owner], text[len(owner) + 1 :]
    return [], text
