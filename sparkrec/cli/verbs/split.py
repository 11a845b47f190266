"""Split an event log into a training set and a test set."""

from argparse import ArgumentParser, Namespace

from sparkrec.api.calls import split
from sparkrec.cli.flags import add_input_flags, add_options, add_session, switch
from sparkrec.cli.output import are_small, print_json, print_sections
from sparkrec.cli.task_verb import checked_arguments
from sparkrec.tasks.split.config import SplitConfig


def add_flags(verb: ArgumentParser) -> None:
    verb.add_argument("--output", metavar="FOLDER", help="write FOLDER/train and FOLDER/test as Parquet")
    verb.add_argument("--as-of", metavar="DATE", help="the date that {as_of} stands for in --cut and --end")
    switch(verb, "--json", "print one JSON object")
    add_options(verb, SplitConfig)
    add_input_flags(verb)
    add_session(verb)


def run(args: Namespace) -> int:
    arguments = checked_arguments(args, SplitConfig)
    from sparkrec.cli.session import empty_folder, open_session, write_parquet

    spark = open_session(
        args, is_small=are_small(source.location for _, source in SplitConfig(**arguments).given_sources())
    )
    written = ["train", "test", *(["context"] if args.train_until else [])] if args.output else []
    folders = {part: empty_folder(spark, f"{args.output.rstrip('/')}/{part}") for part in written}
    parts = split(**arguments, spark=spark)
    for part, folder in folders.items():
        write_parquet(getattr(parts, part), folder)
    if args.json:
        print_json(parts.counts)
    else:
        print_sections(parts.sections())
    return 0
