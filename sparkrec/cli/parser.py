"""The verbs. A flag's destination is the key of a job file that it fills in."""

from argparse import ArgumentParser

from sparkrec.cli.verbs import (
    backtest,
    compare,
    demo,
    evaluate,
    history,
    impact,
    inspect,
    metrics,
    off_policy,
    prune,
    report,
    run,
    sample_candidates,
    split,
)
from sparkrec.version import __version__

_VERBS = (
    demo,
    evaluate,
    run,
    backtest,
    split,
    sample_candidates,
    impact,
    off_policy,
    history,
    compare,
    inspect,
    report,
    prune,
    metrics,
)
_STATUS = "Exit status: 0 done, 1 failed, 2 bad input or config, 3 a gate failed."


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="sparkrec", description="Tells you how good your recommender is.", epilog=_STATUS)
    parser.add_argument("--version", action="version", version=f"sparkrec {__version__}")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")
    for module in _VERBS:
        name = module.__name__.rpartition(".")[2].replace("_", "-")
        verb = verbs.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        verb.set_defaults(run_verb=module.run)
        module.add_flags(verb)
    return parser
