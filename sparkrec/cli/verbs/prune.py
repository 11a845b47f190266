"""Drop per-user rows of old runs, or of one user."""

from argparse import ArgumentParser, Namespace

from sparkrec.cli.flags import add_location, add_session, switch
from sparkrec.cli.output import print_sections


def add_flags(verb: ArgumentParser) -> None:
    add_location(verb)
    verb.add_argument("--before", metavar="DATE", help="runs with an earlier as_of; {as_of-90d} counts from today")
    verb.add_argument("--user", metavar="ID", help="this user's rows")
    switch(verb, "--yes", "delete them; without this, only show what would go")
    switch(verb, "--single-writer", "promise that nothing else writes there meanwhile, as S3 needs")
    add_session(verb)


def run(args: Namespace) -> int:
    from sparkrec.api.stored_runs import prune
    from sparkrec.cli.session import open_session

    which = {"before": args.before, "user": args.user, "name": args.name}
    found = prune(
        open_session(args), args.location, **which, yes=bool(args.yes), single_writer=bool(args.single_writer)
    )
    print_sections(found.sections())
    return 0
