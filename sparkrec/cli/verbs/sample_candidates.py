"""Write each user's relevant items and sampled negatives, for models to score."""

from argparse import ArgumentParser, Namespace

from sparkrec.api.calls import sample_candidates
from sparkrec.cli.flags import add_input_flags, add_options, add_session
from sparkrec.cli.task_verb import checked_arguments
from sparkrec.tasks.evaluate.config.calls import SamplingConfig


def add_flags(verb: ArgumentParser) -> None:
    verb.add_argument("--output", metavar="FOLDER", required=True, help="write the candidates here as Parquet")
    add_options(verb, SamplingConfig)
    add_input_flags(verb)
    add_session(verb)


def run(args: Namespace) -> int:
    arguments = checked_arguments(args, SamplingConfig)
    from sparkrec.cli.session import empty_folder, open_session, write_parquet

    spark = open_session(args)
    folder = empty_folder(spark, args.output)
    write_parquet(sample_candidates(**arguments, spark=spark), folder)
    return 0
