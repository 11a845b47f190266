"""List the stored runs."""

from argparse import ArgumentParser, Namespace

from sparkrec.cli.flags import add_location, add_session, switch
from sparkrec.cli.output import are_small, print_json, print_sections


def add_flags(verb: ArgumentParser) -> None:
    add_location(verb)
    verb.add_argument("--limit", type=int, default=30, metavar="N", help="default: %(default)s")
    switch(verb, "--all-models", "show every model, and not only those that the gate judged")
    switch(verb, "--json", "print a JSON list")
    add_session(verb)


def run(args: Namespace) -> int:
    from sparkrec.api.stored_runs import history
    from sparkrec.cli.session import open_session

    found = history(
        open_session(args, is_small=are_small([args.location])),
        args.location,
        name=args.name,
        limit=args.limit,
        all_models=bool(args.all_models),
    )
    if args.json:
        print_json(found.runs)
    else:
        print_sections(found.sections())
    return 0
