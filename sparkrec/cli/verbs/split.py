"""Cut an event log into train and test."""

import logging
from argparse import ArgumentParser, Namespace, _ActionsContainer

from sparkrec.api.job_file.document import with_dates
from sparkrec.api.job_file.structure import structure_job
from sparkrec.cli.flags import (
    SOURCES,
    add_reading,
    add_session,
    describe_inputs,
    given,
    switch,
)
from sparkrec.cli.output import print_json, print_sections
from sparkrec.config.columns import parse_columns
from sparkrec.config.dates import parse_date
from sparkrec.config.values import check_location
from sparkrec.errors import noting, raise_faults
from sparkrec.records import Record
from sparkrec.secrets import redact
from sparkrec.tasks.split.config import SplitPlan

log = logging.getLogger(__name__)


def add_flags(verb: ArgumentParser) -> None:
    verb.epilog = SOURCES
    verb.add_argument("events", metavar="SOURCE", help="the event log")
    verb.add_argument("--output", metavar="FOLDER", help="write FOLDER/train and FOLDER/test as Parquet")
    verb.add_argument("--as-of", metavar="DATE", help="what {as_of-7d} in --cut and --end refers to")
    switch(verb, "--json", "print one JSON object")
    add_split_flags(verb)
    add_reading(verb)
    add_session(verb)


def add_split_flags(group: _ActionsContainer) -> None:
    group.add_argument("--cut", metavar="TIME", help="train is before this time, test from it on")
    group.add_argument("--end", metavar="TIME", help="leave out the events from this time on")
    group.add_argument("--last", metavar="N", help="instead of --cut: each user's, or named request's, last N are test")
    group.add_argument("--order-by", metavar="COLUMN,...", help="with --last: what orders events at the same time")
    group.add_argument("--train-until", metavar="TIME", help="with --last: train ends here, and test comes after")
    group.add_argument(
        "--share", metavar="SHARE", help="instead of --cut: a random share of each user's events is test"
    )
    group.add_argument("--seed", metavar="N", help="for --share, and for ties in --last")
    add_test_flags(group)


def add_test_flags(group: _ActionsContainer) -> None:
    """The flags that a backtest has too."""
    group.add_argument("--min-history", metavar="N", help="leave users with fewer train events out of test")
    switch(group, "--drop-cold-users", "leave users without train events out of test")
    switch(group, "--drop-cold-items", "leave items without train events out of test")
    group.add_argument("--timezone", metavar="ZONE", help="of times without an offset (default: UTC)")
    group.add_argument("--grace-days", metavar="DAYS", help="how long before test's end the data may stop (default: 1)")


def run(args: Namespace) -> int:
    from sparkrec.api.job import plan_of
    from sparkrec.cli.folders import empty_folder
    from sparkrec.cli.session import open_session
    from sparkrec.engine.errors import reading
    from sparkrec.tasks.split.steps import split

    faults: list[str] = []
    document = with_dates(_document(args), parse_date("as_of", args.as_of), faults)
    spec = structure_job(document, faults).spec
    with noting(faults):
        columns = parse_columns(spec.columns)
    with noting(faults):
        check_location(args.output or ".")
    raise_faults(faults, "The arguments")
    assert spec.split and spec.split.events
    spark = open_session(args)
    written = ["train", "test", *(["context"] if args.train_until else [])] if args.output else []
    folders = {part: empty_folder(spark, f"{args.output.rstrip('/')}/{part}") for part in written}
    parts = split(spec.split.events.source, **vars(plan_of(SplitPlan, spec.split)), columns=columns, spark=spark)
    with reading():
        for part, folder in folders.items():
            log.info("Writing %s", redact(folder))
            getattr(parts, part).write.mode("append").parquet(folder)
    if args.json:
        print_json(parts.counts)
    else:
        print_sections(parts.sections())
    return 0


def _document(args: Namespace) -> Record:
    events = {"data": args.events}
    columns = describe_inputs(args, {"events": [events]})
    return {"split": given(args, SplitPlan) | {"events": events}, "columns": columns, "as_of": args.as_of}
