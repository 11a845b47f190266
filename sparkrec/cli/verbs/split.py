"""Split an event log into a training set and a test set."""

from argparse import ArgumentParser, Namespace

from sparkrec.cli.flags import add_session, switch
from sparkrec.cli.option_flags import add_options
from sparkrec.cli.output import print_json, print_sections
from sparkrec.cli.reading_flags import add_reading
from sparkrec.cli.small_inputs import are_small
from sparkrec.cli.tool_verb import checked_arguments
from sparkrec.tasks.split import split
from sparkrec.tasks.split.config import SplitConfig


def add_flags(verb: ArgumentParser) -> None:
    verb.add_argument("--output", metavar="FOLDER", help="write FOLDER/train and FOLDER/test as Parquet")
    verb.add_argument("--as-of", metavar="DATE", help="the date that {as_of} stands for in --cut and --end")
    switch(verb, "--json", "print one JSON object")
    add_options(verb, SplitConfig)
    add_reading(verb)
    add_session(verb)


def run(args: Namespace) -> int:
    arguments = checked_arguments(args, SplitConfig)
    from sparkrec.cli.folders import empty_folder, write_parquet
    from sparkrec.cli.session import open_session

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
