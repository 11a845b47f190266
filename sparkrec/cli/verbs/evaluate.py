"""Score recommendations against the truth."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

from sparkrec.api.job_file.document import parse_value
from sparkrec.api.job_file.keys import JobSpec
from sparkrec.cli.flags import (
    SOURCES,
    Inputs,
    add_outputs,
    add_reading,
    add_session,
    add_settings,
    as_help,
    describe_inputs,
    given,
    many,
    pairs,
    run_as_job,
    split_name,
    switch,
)
from sparkrec.cli.verbs.sample_candidates import add_sampling_flags, sampling_keys
from sparkrec.cli.verbs.split import add_split_flags
from sparkrec.config.values import as_list
from sparkrec.records import Record
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.evaluate.config.sources import ROLES
from sparkrec.tasks.split.config import SplitPlan


def add_flags(verb: ArgumentParser) -> None:
    verb.epilog = SOURCES
    add_scoring_flags(verb, ROLES)
    splitting = verb.add_argument_group("splitting, instead of --truth and --train")
    splitting.add_argument("--events", metavar="SOURCE", help="the event log to split")
    add_split_flags(splitting)
    add_outputs(verb)
    add_session(verb)


def run(args: Namespace) -> int:
    return run_as_job(args, job_document(args, "split", given(args, SplitPlan)))


def add_scoring_flags(verb: ArgumentParser, roles: Iterable[str]) -> None:
    inputs = verb.add_argument_group("inputs")
    inputs.add_argument(
        "--recs", action="extend", nargs="+", default=[], metavar="[NAME=]SOURCE", help="a model's recommendations"
    )
    for role in roles:
        inputs.add_argument(f"--{role}", metavar="SOURCE", help=as_help(ROLES[role]))
    add_reading(verb)
    deciding = verb.add_argument_group("scoring and deciding")
    add_settings(deciding)
    deciding.add_argument("--population", metavar="served|in_truth|SOURCE", help="the users who count")
    deciding.add_argument("--per-user-k", metavar="10|none", help="the cut-offs whose per-user rows are stored")
    deciding.add_argument("--fixed", metavar="ID,...", help="a baseline that gives everyone these items")
    deciding.add_argument("--exclude-popular", metavar="N", help="take out the N most popular items")
    deciding.add_argument("--exclude-items", metavar="ID,...", help="take out these items")
    switch(deciding, "--exclude-seen", "take out each user's train items")
    many(deciding, "--gate", "KEY=VALUE,...", "a rule, such as metric=ndcg@10,max_drop=1%%")
    add_sampling_flags(deciding)


def job_document(args: Namespace, key: str, plan: Record) -> Record:
    """The flags as a job file would have them. The `plan` for cutting up the events goes under `key`."""
    document = given(args, JobSpec) | given(args, Settings)
    if args.metrics:
        document["metrics"] = parse_value(args.metrics, "--metrics") or []
    if args.gains:
        document["gains"] = pairs([args.gains], "--gains")
    recs = document["recs"] = [_recs(text) for text in args.recs]
    inputs: Inputs = {spec["name"]: [spec] for spec in recs if "name" in spec} | {"recs": recs}
    for role in (*ROLES, "population"):
        if role in document:
            document[role] = {"data": document[role]}
            inputs[role] = [document[role]]
    if args.events or plan:
        inputs["events"] = [{"data": args.events}] if args.events else []
        document[key] = plan | {"events": next(iter(inputs["events"]), None)}
    fixed = [{"kind": "fixed", "items": args.fixed}] if args.fixed else []
    document["baselines"] = [*as_list(args.baselines), *fixed] or None
    document["exclude"] = {"popular": args.exclude_popular, "items": args.exclude_items, "seen": args.exclude_seen}
    document["sample_candidates"] = sampling_keys(args)
    document["gate"] = [pairs([rule], "--gate") for rule in args.gate]
    return document | {"columns": describe_inputs(args, inputs)}


def _recs(text: str) -> Record:
    name, data = split_name(text)
    return {"data": data} if name is None else {"name": name, "data": data}
