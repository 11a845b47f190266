"""Evaluate at several cuts of an event log, and pool the folds."""

from argparse import ArgumentParser, Namespace

from sparkrec.cli.flags import SOURCES, add_outputs, add_session, given, run_as_job
from sparkrec.cli.verbs.evaluate import add_scoring_flags, job_document
from sparkrec.cli.verbs.split import add_test_flags
from sparkrec.tasks.backtest.config import BacktestPlan
from sparkrec.tasks.evaluate.config.sources import ROLES


def add_flags(verb: ArgumentParser) -> None:
    verb.epilog = f"{SOURCES} In a path or a filter, {{cut}} stands for each cut, as in --recs 'als=lists/dt={{cut}}'."
    verb.add_argument("events", metavar="SOURCE", help="the event log")
    folds = verb.add_argument_group("folds")
    folds.add_argument("--cuts", metavar="TIME,...|FIRST..LAST", required=True, help="train is before each of these")
    folds.add_argument("--horizon", metavar="14d", required=True, help="how long the truth runs from each cut")
    folds.add_argument("--step", metavar="7d", help="how far apart the cuts of a range are (default: the horizon)")
    add_test_flags(folds)
    add_scoring_flags(verb, [role for role in ROLES if role not in ("truth", "train")])
    add_outputs(verb)
    add_session(verb)


def run(args: Namespace) -> int:
    return run_as_job(args, job_document(args, "backtest", given(args, BacktestPlan)))
