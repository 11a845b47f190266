"""Flags that several verbs share, beside those of a config's options."""

from argparse import ArgumentParser, _ActionsContainer

from sparkrec.api.job_file.keys import JobKeys
from sparkrec.cli.option_flags import add_flag

# As a report's file, it stands for the standard output.
STDOUT = "-"


def many(group: _ActionsContainer, flag: str, metavar: str, text: str) -> None:
    group.add_argument(flag, action="append", default=[], metavar=metavar, help=text)


def switch(group: _ActionsContainer, flag: str, text: str) -> None:
    group.add_argument(flag, action="store_true", default=None, help=text)


def add_session(verb: ArgumentParser) -> None:
    group = verb.add_argument_group("Spark and messages")
    many(group, "--conf", "KEY=VALUE", "a Spark setting, such as spark.driver.memory=8g")
    switch(group, "--quiet", "show no progress")
    switch(group, "--debug", "show the stack trace of a failure")


def add_reports(group: _ActionsContainer) -> None:
    group.add_argument("--report", metavar="FILE", help="write the HTML report")
    group.add_argument(
        "--markdown",
        nargs="?",
        const=STDOUT,
        metavar="FILE",
        help="write a Markdown summary to FILE, or print it if FILE is left out",
    )


def add_outputs(verb: ArgumentParser, *, has_per_user_rows: bool = True) -> None:
    group = verb.add_argument_group("results")
    switch(group, "--json", "print one JSON object")
    switch(group, "--full", "print every table; by default a long result shows only the tables needed for a decision")
    add_reports(group)
    for option in JobKeys.options.values():
        for flag in option.flags if has_per_user_rows or option is not JobKeys.per_user_k else []:
            add_flag(group, flag, option.default)


def add_location(verb: ArgumentParser) -> None:
    verb.add_argument("location", metavar="LOCATION", help="where the runs are stored: a path or a catalog schema")
    verb.add_argument("--name", help="only this job's runs")
