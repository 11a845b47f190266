"""The verbs: one for each task, and one for each module of `verbs`."""

from argparse import ArgumentParser
from collections.abc import Iterator
from typing import Any

from sparkrec.cli.task_verb import TaskVerb
from sparkrec.cli.verbs import compare, demo, history, inspect, metrics, prune, report, run, sample_candidates, split
from sparkrec.tasks.task import TASKS
from sparkrec.version import __version__

_MODULES = (run, split, sample_candidates, history, compare, inspect, report, prune, metrics, demo)
_STATUS = "Exit status: 0 done, 1 failed, 2 bad input or config, 3 a gate failed."


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="sparkrec", description="Tells you how good your recommender is.", epilog=_STATUS)
    parser.add_argument("--version", action="version", version=f"sparkrec {__version__}")
    parsers = parser.add_subparsers(dest="verb", required=True, metavar="VERB")
    for name, docstring, verb in _verbs():
        summary = " ".join(str(docstring).partition("\n\n")[0].split())
        own = parsers.add_parser(name.replace("_", "-"), help=summary, description=summary, allow_abbrev=False)
        own.set_defaults(run_verb=verb.run)
        verb.add_flags(own)
    return parser


def _verbs() -> Iterator[tuple[str, str | None, Any]]:
    yield from ((name, task.config.__doc__, TaskVerb(task)) for name, task in TASKS.items())
    yield from ((module.__name__.rpartition(".")[2], module.__doc__, module) for module in _MODULES)
