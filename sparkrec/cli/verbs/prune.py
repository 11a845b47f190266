"""Delete the per-user rows of old runs, or of one user."""

from argparse import ArgumentParser, Namespace

from sparkrec.cli.flags import add_location, add_session, switch
from sparkrec.cli.output import print_sections
from sparkrec.errors import FAILED


def add_flags(verb: ArgumentParser) -> None:
    add_location(verb)
    verb.add_argument(
        "--before",
        metavar="DATE",
        help="delete from runs whose as_of is before this date; {as_of-90d} means 90 days before today",
    )
    verb.add_argument("--user", metavar="ID", help="erase this user: their rows, and the old files that hold them")
    switch(verb, "--yes", "delete the rows; without this flag, the command only shows what it would delete")
    switch(verb, "--single-writer", "confirm that no other job writes to this location meanwhile; S3 needs this")
    add_session(verb)


def run(args: Namespace) -> int:
    from sparkrec.api.stored_runs import prune
    from sparkrec.cli.session import open_session

    which = {"before": args.before, "user": args.user, "name": args.name}
    found = prune(
        open_session(args), args.location, **which, yes=bool(args.yes), single_writer=bool(args.single_writer)
    )
    print_sections(found.sections())
    return FAILED if found.steps_left else 0
