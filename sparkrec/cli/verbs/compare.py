"""Say why the scores moved between two stored runs."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from itertools import chain

from sparkrec.cli.flags import add_location, add_session, switch
from sparkrec.cli.output import are_small, print_json, print_sections
from sparkrec.errors import ConfigError
from sparkrec.tasks.compare.sections import change_sections


def add_flags(verb: ArgumentParser) -> None:
    add_location(verb)
    verb.add_argument(
        "runs",
        nargs="*",
        metavar="RUN_ID",
        help="the ids of the earlier and the later run (default: the job's last two runs)",
    )
    switch(verb, "--json", "print one JSON object")
    add_session(verb)


def run(args: Namespace) -> int:
    if len(args.runs) not in (0, 2):
        raise ConfigError("Give two run ids, the earlier one first, or none for a job's last two runs.")
    from sparkrec.cli.session import open_session
    from sparkrec.engine.errors import explaining_spark_errors
    from sparkrec.store.load import load_findings
    from sparkrec.store.location import Location
    from sparkrec.store.past_runs import last_two
    from sparkrec.tasks.compare.explanation import explain_change
    from sparkrec.tasks.compare.pair import RunPair

    with explaining_spark_errors():
        location = Location.open(open_session(args, is_small=are_small([args.location])), args.location)
        earlier, later = [load_findings(location, args.name, each) for each in args.runs] or last_two(
            location, args.name
        )
        found = explain_change(RunPair(earlier, later))
    if not args.json:
        print_sections(change_sections(found))
        return 0
    print_json(
        {
            "earlier": found.earlier,
            "later": found.later,
            "sentence": found.sentence,
            "is_comparable": found.is_comparable,
            "summary": list(found.summary.values()),
            "parts": list(chain(*found.parts.values())),
            "sizes": found.sizes,
            "segments": list(chain(*found.segments.values())),
            "differences": list(map(asdict, found.differences)),
            "missing": found.missing,
        }
    )
    return 0
