"""List the metrics, or explain one."""

from argparse import ArgumentParser, Namespace

from sparkrec.cli.output import print_sections
from sparkrec.report.glossary import explain_metric, list_metrics


def add_flags(verb: ArgumentParser) -> None:
    verb.add_argument("metric", nargs="?", metavar="NAME")


def run(args: Namespace) -> int:
    print_sections([explain_metric(args.metric)] if args.metric else list_metrics())
    return 0
