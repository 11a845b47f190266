"""Build the report of a stored run."""

from argparse import ArgumentParser, Namespace

from sparkrec.cli.flags import add_location, add_reports, add_session
from sparkrec.cli.output import are_small


def add_flags(verb: ArgumentParser) -> None:
    verb.epilog = "With neither --report nor --markdown, it writes report.html."
    add_location(verb)
    verb.add_argument("--run-id", metavar="ID", help="default: the latest run")
    add_reports(verb)
    add_session(verb)


def run(args: Namespace) -> int:
    from sparkrec.api.result import load_run
    from sparkrec.cli.session import open_session, write_reports

    result = load_run(
        open_session(args, is_small=are_small([args.location])), args.location, name=args.name, run_id=args.run_id
    )
    write_reports(result, args.report or (None if args.markdown else "report.html"), args.markdown)
    return 0
