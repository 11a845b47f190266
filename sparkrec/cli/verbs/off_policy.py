"""Estimate other policies' reward from a log with propensities."""

from argparse import ArgumentParser, Namespace

from sparkrec.api.job_file.keys import JobSpec
from sparkrec.cli.flags import (
    SOURCES,
    Inputs,
    add_outputs,
    add_reading,
    add_session,
    describe_inputs,
    given,
    many,
    pairs,
    run_as_job,
    split_name,
    switch,
)
from sparkrec.config.source import Source
from sparkrec.errors import ConfigError
from sparkrec.records import Record
from sparkrec.tasks.evaluate.config.settings import Settings


def add_flags(verb: ArgumentParser) -> None:
    verb.epilog = f"{SOURCES} Here an INPUT is log, a policy's name, policies, predicted_reward or segments."
    verb.add_argument("log", metavar="SOURCE", help="a row per item shown, with its reward and propensity")
    verb.add_argument(
        "--policy",
        action="extend",
        nargs="+",
        required=True,
        metavar="[NAME=]SOURCE",
        help="a probability per item, or lists",
    )
    verb.add_argument("--predicted-reward", metavar="SOURCE", help="a reward model's predictions, for doubly_robust")
    verb.add_argument("--max-weight", metavar="N", help="a cap on each row's weight")
    verb.add_argument(
        "--align-positions", metavar="yes|no", help="move a policy's first position to the log's, where they differ"
    )
    verb.add_argument("--metrics", metavar="ips,snips", help="default: all that the inputs allow")
    verb.add_argument("--segments", metavar="SOURCE", help="a user or request column, and one column per way to slice")
    verb.add_argument("--segment-by", metavar="COLUMN,...", help="columns of the segments or of the log")
    many(verb, "--gate", "KEY=VALUE,...", "a rule, such as metric=snips,max_drop=1%%")
    switch(verb, "--trust-ids", "ids that do not match, or only nearly, are meant as they are")
    add_reading(verb)
    add_outputs(verb)
    add_session(verb)


def run(args: Namespace) -> int:
    return run_as_job(args, _document(args))


def _document(args: Namespace) -> Record:
    policies: dict[str, Record] = {}
    for name, data in map(_named, args.policy):
        if name in policies:
            raise ConfigError(f"Two policies are called {name!r}. Name them apart, as in --policy NAME=SOURCE.")
        policies[name] = {"data": data}
    roles = ("log", "predicted_reward", "segments")
    sources = {role: {"data": getattr(args, role)} for role in roles if getattr(args, role)}
    inputs: Inputs = {name: [spec] for name, spec in (policies | sources).items()} | {"policies": [*policies.values()]}
    block: Record = {role: sources.get(role) for role in roles[:2]} | {"policies": policies}
    block |= {"max_weight": args.max_weight, "align_positions": args.align_positions}
    return (
        given(args, JobSpec)
        | given(args, Settings)
        | {"off_policy": block, "segments": sources.get("segments"), "columns": describe_inputs(args, inputs)}
        | {"gate": [pairs([rule], "--gate") for rule in args.gate]}
    )


def _named(text: str) -> tuple[str, str]:
    name, data = split_name(text)
    return Source(data).short_name if name is None else name, data
