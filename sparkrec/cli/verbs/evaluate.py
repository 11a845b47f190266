"""Score recommendations against the truth."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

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
    switch,
)
from sparkrec.cli.verbs.split import add_split_flags
from sparkrec.records import Record
from sparkrec.spec.job.job import parse_job
from sparkrec.spec.job.keys import JobSpec
from sparkrec.spec.split import SplitPlan
from sparkrec.spec.values import as_list


def add_flags(verb: ArgumentParser) -> None:
    verb.epilog = SOURCES
    inputs = verb.add_argument_group("inputs")
    inputs.add_argument(
        "--recs", action="extend", nargs="+", default=[], metavar="[NAME=]SOURCE", help="a model's recommendations"
    )
    inputs.add_argument("--truth", metavar="SOURCE", help="what the users really chose")
    inputs.add_argument("--train", metavar="SOURCE", help="earlier events, for baselines, exclusions and variety")
    inputs.add_argument("--items", metavar="SOURCE", help="the catalogue, with categories, vectors or popularity")
    inputs.add_argument("--segments", metavar="SOURCE", help="a user column, and one column per way to slice")
    add_reading(verb)
    scoring = verb.add_argument_group("scoring")
    scoring.add_argument("--k", "-k", metavar="10,20", help="the cut-offs, or a sweep such as 1..50 (default: 10)")
    scoring.add_argument("--metrics", metavar="map,ndcg", help="see `sparkrec metrics`")
    scoring.add_argument("--threshold", metavar="GRADE", help="the lowest relevance that counts")
    switch(scoring, "--ordered-truth", "the truth is a ranking itself")
    scoring.add_argument("--population", metavar="served|SOURCE", help="count only these users")
    switch(scoring, "--trust-ids", "ids that do not match, or only nearly, are meant")
    scoring.add_argument("--score-threshold", metavar="SCORE", help="for the confusion matrix")
    scoring.add_argument("--total-users", metavar="N", help="the users that the popularity in --items is out of")
    scoring.add_argument("--per-user-k", metavar="10|none", help="the cut-offs whose per-user rows are stored")
    deciding = verb.add_argument_group("deciding")
    deciding.add_argument("--baselines", metavar="popular,...", help="popular, recent_popular, buy_again, random")
    deciding.add_argument("--fixed", metavar="ID,...", help="a baseline that gives everyone these items")
    deciding.add_argument("--control", metavar="MODEL", help="compare the others with this one")
    deciding.add_argument("--segment-by", metavar="COLUMN,...", help="columns of --segments, or history")
    deciding.add_argument("--exclude-popular", metavar="N", help="take out the N most popular items")
    deciding.add_argument("--exclude-items", metavar="ID,...", help="take out these items")
    switch(deciding, "--exclude-seen", "take out each user's train items")
    many(deciding, "--gate", "KEY=VALUE,...", "a rule, such as metric=ndcg@10,max_drop=1%%")
    splitting = verb.add_argument_group("splitting, instead of --truth and --train")
    splitting.add_argument("--events", metavar="SOURCE", help="the event log to split")
    add_split_flags(splitting)
    add_outputs(verb)
    add_session(verb)


def run(args: Namespace) -> int:
    job = parse_job(_document(args), "The arguments")
    from sparkrec.cli.session import run_job

    return run_job(args, job)


def _document(args: Namespace) -> Record:
    document = given(args, JobSpec)
    recs = document["recs"] = [_recs(text) for text in args.recs]
    inputs: Inputs = {spec["name"]: [spec] for spec in recs if "name" in spec} | {"recs": recs}
    for role in ("truth", "train", "items", "segments", "population"):
        if role in document:
            document[role] = {"data": document[role]}
            inputs[role] = [document[role]]
    if args.events or given(args, SplitPlan):
        inputs["events"] = [{"data": args.events}] if args.events else []
        document["split"] = given(args, SplitPlan) | {"events": next(iter(inputs["events"]), None)}
    fixed = [{"kind": "fixed", "items": args.fixed}] if args.fixed else []
    document["baselines"] = [*as_list(args.baselines), *fixed] or None
    document["exclude"] = {"popular": args.exclude_popular, "items": args.exclude_items, "seen": args.exclude_seen}
    document["gate"] = [pairs([rule], "--gate") for rule in args.gate]
    return document | {"columns": describe_inputs(args, inputs)}


def _recs(text: str) -> Record:
    """An = in a partition's folder, or in a URL, names no model."""
    name, equals, data = text.partition("=")
    return {"name": name, "data": data} if equals and "/" not in name and not Path(text).exists() else {"data": text}
