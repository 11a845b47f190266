"""The flags that say how to read an input: `--columns`, `--where` and `--option`."""

from argparse import ArgumentParser, Namespace

from sparkrec.cli.flags import many
from sparkrec.config.source import Source
from sparkrec.config.values import pairs, split_assignment
from sparkrec.errors import ConfigError, suggest
from sparkrec.records import Record

# The sources, as a job file has them, under each name that a flag can call them by.
Inputs = dict[str, list[Record]]


def add_reading(verb: ArgumentParser) -> None:
    verb.epilog = "A SOURCE is a catalog table, or a path to Delta, Parquet, ORC, CSV, JSON or TREC files."
    group = verb.add_argument_group(
        "reading", "INPUT is a model's or a policy's name, or an input's key in a job file, such as truth or events."
    )
    many(group, "--columns", "[INPUT.]ROLE=NAME,...", "such as user=customer,item=sku,request=visit+page")
    many(group, "--where", "[INPUT:]SQL", "keep only these rows")
    many(
        group,
        "--option",
        "[INPUT.]KEY=VALUE",
        "how to read an input. The keys are names, encoding, sep, decimal, day_first, format, version, and the "
        "options of Spark's reader",
    )


def describe_inputs(args: Namespace, options: Record) -> Record:
    """Adds its own columns, filter and options to each source among the `options`, and returns the columns of all."""
    inputs = _inputs(options)
    everything = list({id(spec): spec for specs in inputs.values() for spec in specs}.values())
    shared: Record = {}
    for key, text in (pair for given in args.columns for pair in pairs(given).items()):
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
        key, value = split_assignment(assignment)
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


def _inputs(options: Record) -> Inputs:
    by_name: Inputs = {}
    by_key: Inputs = {}
    for key, value in options.items():
        if isinstance(value, list) and value and all(map(_is_source, value)):
            by_key[key] = value
            by_name |= {spec.get("name") or Source(spec["data"]).short_name: [spec] for spec in value}
        elif _is_source(value):
            by_key[key] = [value]
        elif isinstance(value, dict):
            by_key |= _inputs(value)
    return by_name | by_key


def _is_source(value: object) -> bool:
    return isinstance(value, dict) and "data" in value
