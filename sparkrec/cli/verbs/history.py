"""List the stored runs."""

from argparse import ArgumentParser, Namespace

from sparkrec.cli.flags import add_location, add_session, switch
from sparkrec.cli.output import print_json, print_sections
from sparkrec.config.values import check_whole
from sparkrec.findings.decisions import SUMMARY
from sparkrec.report.sections.history import history_section


def add_flags(verb: ArgumentParser) -> None:
    add_location(verb)
    verb.add_argument("--limit", type=int, default=30, metavar="N", help="default: %(default)s")
    switch(verb, "--all-models", "show every model, and not only those that the gate judged")
    switch(verb, "--json", "print a JSON list")
    add_session(verb)


def run(args: Namespace) -> int:
    from sparkrec.cli.session import open_session
    from sparkrec.engine.errors import reading
    from sparkrec.store.history import load_history
    from sparkrec.store.location import Location

    check_whole("--limit", args.limit, 1)
    with reading():
        runs = load_history(Location.open(open_session(args), args.location), args.name, args.limit)
    if args.json:
        print_json(
            [
                {
                    **(each.row or vars(each.run)),
                    "is_finished": each.findings is not None,
                    "summary": each.findings.rows(SUMMARY) if each.findings else [],
                }
                for each in runs
            ]
        )
    else:
        print_sections([history_section([(each.run, each.findings) for each in runs], all_models=args.all_models)])
    return 0
