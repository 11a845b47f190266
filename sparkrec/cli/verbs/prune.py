"""Drop per-user rows of old runs, or of one user."""

from argparse import ArgumentParser, Namespace

from sparkrec.cli.flags import add_location, add_session, switch
from sparkrec.cli.output import print_sections
from sparkrec.config.dates import expand, parse_date
from sparkrec.errors import ConfigError
from sparkrec.report.section import Section


def add_flags(verb: ArgumentParser) -> None:
    add_location(verb)
    verb.add_argument("--before", metavar="DATE", help="runs with an earlier as_of; {as_of-90d} counts from today")
    verb.add_argument("--user", metavar="ID", help="this user's rows")
    switch(verb, "--yes", "delete them; without this, only show what would go")
    switch(verb, "--single-writer", "promise that nothing else writes there meanwhile, as S3 needs")
    add_session(verb)


def run(args: Namespace) -> int:
    from sparkrec.cli.session import open_session
    from sparkrec.engine.errors import reading
    from sparkrec.store.location import Location
    from sparkrec.store.prune import prune

    if args.before is None and args.user is None:
        raise ConfigError("Say which rows should go: --before DATE, --user ID, or both.")
    before = None if args.before is None else parse_date("--before", expand(args.before, parse_date("", None)))
    with reading():
        location = Location.open(open_session(args), args.location)
        found = prune(
            location,
            before=before,
            user=args.user,
            name=args.name,
            act=bool(args.yes),
            single_writer=bool(args.single_writer),
        )
    rows = [[str(run["as_of"]), run["name"], run["run_id"], run["table"], f"{run['rows']:,}"] for run in found]
    done = (
        f"Delta keeps the old files until VACUUM runs on {' and '.join(sorted({run['table'] for run in found}))}."
        if args.yes
        else "Nothing was changed. Add --yes to delete them."
    )
    title = "Per-user rows deleted" if args.yes else "Per-user rows that would go"
    header = ["as_of", "name", "run_id", "table", "rows"]
    print_sections([Section(title, header, rows, [done if rows else "None."], labels=4)])
    return 0
