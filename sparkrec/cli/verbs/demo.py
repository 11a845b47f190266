"""Try sparkrec on generated data, from evaluation to report."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from sparkrec.api.job_file import parse_job
from sparkrec.cli.flags import add_session, switch
from sparkrec.config.document import read_document
from sparkrec.config.values import check_location

log = logging.getLogger(__name__)


def add_flags(verb: ArgumentParser) -> None:
    verb.add_argument("--output", default="sparkrec-demo", metavar="FOLDER", help="default: %(default)s")
    switch(verb, "--json", "print one JSON object")
    switch(verb, "--full", "print every table")
    add_session(verb)


def run(args: Namespace) -> int:
    from sparkrec.cli import demo
    from sparkrec.cli.session import open_session, run_job

    folder = Path(args.output).expanduser()
    check_location(str(folder.resolve()))
    demo.check_folder(folder)
    spark = open_session(args, is_small=True)
    log.info("Generating a shop in %s", folder)
    file = demo.write_demo(spark, folder)
    return run_job(args, parse_job(read_document(file), str(file)))
