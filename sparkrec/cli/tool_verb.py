"""What the verbs that write Parquet files share."""

from argparse import Namespace

from sparkrec.api.job_file.structure import structure_options
from sparkrec.cli.option_flags import given_options
from sparkrec.cli.reading_flags import describe_inputs
from sparkrec.config.columns import parse_columns
from sparkrec.config.common import TaskConfig
from sparkrec.config.dates import parse_date
from sparkrec.config.document import with_dates
from sparkrec.config.values import check_location
from sparkrec.errors import noting, raise_faults
from sparkrec.records import Record


def checked_arguments(args: Namespace, config: type[TaskConfig]) -> Record:
    """The arguments of the Python call. They are checked before Spark is started."""
    faults: list[str] = []
    given = given_options(args, config)
    columns = describe_inputs(args, given)
    dated = with_dates(given, parse_date("as_of", getattr(args, "as_of", None)), faults)
    arguments = structure_options(config, dated, faults)
    with noting(faults):
        arguments["columns"] = parse_columns(columns)
    with noting(faults):
        config(**arguments)
    with noting(faults):
        check_location(args.output or ".")
    raise_faults(faults, "The arguments")
    return arguments
