"""List the stored runs."""

from argparse import ArgumentParser, Namespace

from sparkrec.cli.flags import (
    add_location,
    add_session,
    switch,
)
from sparkrec.cli.output import print_json, print_sections
from sparkrec.report.sections.overview import history_section
from sparkrec.spec.values import check_whole


def add_flags(verb: ArgumentParser) -> None:
    add_location(verb)
    verb.add_argument("--limit", type=int, default=30, metavar="N", help="default: %(default)s")
    switch(verb, "--json", "print a JSON list")
    add_session(verb)


def run(args: Namespace) -> int:
    from sparkrec.cli.session import open_session
    from sparkrec.spark.errors import reading
    from sparkrec.store.load import load_history
    from sparkrec.store.location import Location

    check_whole("--limit", args.limit, 1)
    with reading():
        runs = load_history(Location.open(open_session(args), args.location), args.name, args.limit)
    if args.json:
        print_json([{key: value for key, value in run.items() if key not in ("table", "rows")} for run in runs])
    else:
        print_sections([history_section(runs)])
    return 0
