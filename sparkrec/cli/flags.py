"""Flags that several verbs share. They are written down as a job file would have them, so one parser checks both."""

from argparse import ArgumentParser, Namespace, _ActionsContainer
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from sparkrec.api.job_file.document import split_assignment
from sparkrec.api.job_file.job import parse_job
from sparkrec.config.values import as_list
from sparkrec.errors import ConfigError, suggest
from sparkrec.records import Record
from sparkrec.tasks.evaluate.config.settings import SETTINGS

SOURCES = "A SOURCE is a catalog table, or a path to Delta, Parquet, ORC, CSV, JSON or TREC files."

Inputs = dict[str, list[Record]]


def many(group: _ActionsContainer, flag: str, metavar: str, text: str) -> None:
    group.add_argument(flag, action="append", default=[], metavar=metavar, help=text)


def switch(group: _ActionsContainer, flag: str, text: str) -> None:
    group.add_argument(flag, action="store_true", default=None, help=text)


def add_session(verb: ArgumentParser) -> None:
    group = verb.add_argument_group("Spark and messages")
    many(group, "--conf", "KEY=VALUE", "a Spark setting, such as spark.driver.memory=8g")
    switch(group, "--quiet", "show no progress")
    switch(group, "--debug", "show the stack trace of a failure")


def add_reading(verb: ArgumentParser) -> None:
    group = verb.add_argument_group(
        "reading", "INPUT is a model's name, recs, truth, train, items, segments or events."
    )
    many(group, "--columns", "[INPUT.]ROLE=NAME,...", "such as user=customer,item=sku,request=visit+page")
    many(group, "--where", "[INPUT:]SQL", "keep only these rows")
    many(
        group,
        "--option",
        "[INPUT.]KEY=VALUE",
        "names, encoding, sep, decimal, day_first, format, version, or one of Spark's",
    )


def add_outputs(verb: ArgumentParser) -> None:
    group = verb.add_argument_group("results")
    switch(group, "--json", "print one JSON object")
    switch(group, "--full", "print every table, and not only those that a decision rests on")
    group.add_argument("--report", metavar="FILE", help="write the HTML report")
    group.add_argument("--markdown", metavar="FILE", help="write a Markdown summary")
    group.add_argument("--mlflow", metavar="EXPERIMENT", help="log the figures, settings and report to MLflow")
    group.add_argument(
        "--output", metavar="LOCATION", help="store the run in Delta tables: a path, or a catalog schema"
    )
    group.add_argument("--name", help="the job's name")
    group.add_argument("--as-of", metavar="DATE", help="the date that the run is about (default: today, in UTC)")
    group.add_argument("--run-id", metavar="ID", help="default: NAME-DATE with --as-of, else a new one")
    group.add_argument("--previous", metavar="RUN_ID", help="start the bar of earlier runs anew at this run")
    switch(group, "--replace", "replace the run if it has finished")
    switch(group, "--reuse", "return the stored result if the run has finished")
    switch(group, "--single-writer", "promise that one job at a time writes to this location, as S3 needs")


def add_location(verb: ArgumentParser) -> None:
    verb.add_argument("location", metavar="LOCATION", help="a path, or a catalog schema")
    verb.add_argument("--name", help="only this job's runs")


def add_settings(group: _ActionsContainer) -> None:
    """A flag for each setting of an evaluation."""
    for name, setting in SETTINGS.items():
        names = [f"--{name.replace('_', '-')}", *([f"-{name}"] if len(name) == 1 else [])]
        if setting.flag:
            group.add_argument(*names, metavar=setting.flag, help=as_help(setting.help))
        elif setting.flag is not None:
            switch(group, names[0], as_help(setting.help))


def as_help(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:].removesuffix(".")


def given(args: Namespace, kind: Any) -> Record:
    """The flags that were given for the fields of this dataclass."""
    values = {field.name: getattr(args, field.name, None) for field in fields(kind)}
    return {key: value for key, value in values.items() if value not in (None, [])}


def pairs(texts: Iterable[str], flag: str) -> dict[str, str]:
    return dict(split_assignment(part, flag) for text in texts for part in as_list(text))


def split_name(text: str) -> tuple[str | None, str]:
    """The two parts of [NAME=]SOURCE. An = in a partition's folder, or in a URL, ends no name."""
    name, equals, data = text.partition("=")
    return (name, data) if equals and "/" not in name and not Path(text).exists() else (None, text)


def run_as_job(args: Namespace, document: Record) -> int:
    """Checks the flags before Spark is imported, so that a mistake in them is told at once."""
    job = parse_job(document, "The arguments")
    from sparkrec.cli.session import run_job

    return run_job(args, job)


def describe_inputs(args: Namespace, inputs: Inputs) -> Record:
    """Adds each input's own columns, filter and options, and returns the columns of all."""
    everything = list({id(spec): spec for specs in inputs.values() for spec in specs}.values())
    shared: Record = {}
    for key, text in pairs(args.columns, "--columns").items():
        owner, dot, role = key.rpartition(".")
        name = text.split("+") if role == "request" and "+" in text else text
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
