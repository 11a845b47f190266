"""Show the lists of a stored run's worst users, or of given users."""

import json
from argparse import ArgumentParser, Namespace

from sparkrec.cli.flags import add_location, add_session, switch
from sparkrec.cli.output import are_small, print_json, print_sections
from sparkrec.config.limits import DEFAULT_WORST
from sparkrec.config.values import as_list
from sparkrec.tasks.evaluate.sections.inspection import list_sections


def add_flags(verb: ArgumentParser) -> None:
    verb.epilog = "The run must have been stored with --keep-lists."
    add_location(verb)
    verb.add_argument("--run-id", metavar="ID", help="default: the latest run")
    verb.add_argument("--worst", type=int, metavar="N", help=f"the N worst users (default: {DEFAULT_WORST})")
    verb.add_argument(
        "--metric", metavar="ndcg@10", help="the metric that picks the worst users (default: the run's main metric)"
    )
    verb.add_argument(
        "--users", action="extend", type=as_list, metavar="ID,...", help="show these users instead of the worst ones"
    )
    verb.add_argument("--model", help="show only this model and the control")
    verb.add_argument(
        "--show",
        metavar="COLUMN,...",
        help="the item columns to show (default: three of them, starting with any titles)",
    )
    switch(verb, "--json", "print a JSON list, with all the items' columns")
    add_session(verb)


def run(args: Namespace) -> int:
    from sparkrec.api.result import load_run
    from sparkrec.cli.session import open_session
    from sparkrec.engine.frames import to_records
    from sparkrec.tasks.evaluate.inspection import Inspection

    # Bad flags are refused before Spark starts.
    Inspection.parse(args.worst, args.users, args.model, args.metric)
    result = load_run(
        open_session(args, is_small=are_small([args.location])), args.location, name=args.name, run_id=args.run_id
    )
    lists = result.inspect(args.worst, users=args.users, model=args.model, metric=args.metric)
    if args.json:
        # Spark writes NaN as text, and a time with its offset.
        rows = lists.selectExpr("to_json(struct(*), map('ignoreNullFields', 'false'))").collect()
        print_json([json.loads(row[0]) for row in rows])
    else:
        print_sections(list_sections(to_records(lists), lists.columns, as_list(args.show)))
    return 0
