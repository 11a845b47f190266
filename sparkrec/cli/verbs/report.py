"""Build the report of a stored run."""

from argparse import ArgumentParser, Namespace

from sparkrec.cli.flags import (
    add_location,
    add_session,
    switch,
)


def add_flags(verb: ArgumentParser) -> None:
    add_location(verb)
    verb.add_argument("--run-id", metavar="ID", help="default: the latest run")
    verb.add_argument("--output", metavar="FILE", help="default: report.html, or stdout with --markdown")
    switch(verb, "--markdown", "a short Markdown summary instead")
    add_session(verb)


def run(args: Namespace) -> int:
    from sparkrec.api.result import load_run
    from sparkrec.cli.session import open_session

    result = load_run(open_session(args), args.location, name=args.name, run_id=args.run_id)
    if args.markdown and not args.output:
        print(result.to_markdown(), end="")
        return 0
    file = args.output or "report.html"
    (result.to_markdown if args.markdown else result.to_html)(file)
    print(file)
    return 0
