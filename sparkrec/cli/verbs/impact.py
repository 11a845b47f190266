"""Measure business effect from an event log."""

from argparse import ArgumentParser, Namespace

from sparkrec.api.job_file.document import split_assignment
from sparkrec.api.job_file.keys import JobSpec
from sparkrec.cli.flags import (
    SOURCES,
    add_outputs,
    add_reading,
    add_session,
    describe_inputs,
    given,
    many,
    pairs,
    run_as_job,
)
from sparkrec.records import Record
from sparkrec.tasks.impact.config import ImpactPlan


def add_flags(verb: ArgumentParser) -> None:
    verb.epilog = SOURCES
    verb.add_argument("events", metavar="SOURCE", help="the event log")
    many(verb, "--event", "KIND=NAME,...", "the log's names for impression, click, view, interest, purchase or return")
    verb.add_argument("--recommended-values", metavar="VALUE,...", help="the placements that are recommendations")
    verb.add_argument("--control-arm", metavar="ARM", help="default: the one called control, or else A")
    verb.add_argument("--arm-shares", metavar="ARM=SHARE,...", help="the intended sizes (default: equal)")
    verb.add_argument("--launch", metavar="TIME", help="compare after this with before")
    verb.add_argument("--start", metavar="TIME", help="only events from this time on count")
    verb.add_argument("--end", metavar="TIME", help="only events before this time count")
    verb.add_argument("--period", metavar="day|week|month", help="for the shares over time (default: week)")
    verb.add_argument("--costs", metavar="setup=N,per_day=N,margin=N", help="for the break-even date")
    verb.add_argument("--timezone", metavar="ZONE", help="of times without an offset (default: UTC)")
    add_reading(verb)
    add_outputs(verb)
    add_session(verb)


def run(args: Namespace) -> int:
    return run_as_job(args, _document(args))


def _document(args: Namespace) -> Record:
    events = {"data": args.events}
    block = given(args, ImpactPlan) | {
        "events": events,
        "event_names": dict(split_assignment(text, "--event") for text in args.event),
        "arm_shares": pairs([args.arm_shares or ""], "--arm-shares"),
        "costs": pairs([args.costs], "--costs") if args.costs else None,
    }
    return given(args, JobSpec) | {"impact": block, "columns": describe_inputs(args, {"events": [events]})}
