"""Write each user's relevant items and sampled negatives, for models to score."""

import logging
from argparse import ArgumentParser, Namespace, _ActionsContainer

from sparkrec.api.job_file.structure import structure_job
from sparkrec.cli.flags import SOURCES, add_reading, add_session, describe_inputs, pairs
from sparkrec.config.columns import parse_columns
from sparkrec.config.values import check_location
from sparkrec.errors import noting, raise_faults
from sparkrec.records import Record
from sparkrec.secrets import redact
from sparkrec.tasks.evaluate.sampling.plan import Sampling

log = logging.getLogger(__name__)


def add_flags(verb: ArgumentParser) -> None:
    verb.epilog = SOURCES
    verb.add_argument("--truth", metavar="SOURCE", required=True, help="what the users really chose")
    verb.add_argument("--train", metavar="SOURCE", required=True, help="earlier events, whose items are drawn")
    verb.add_argument("--output", metavar="FOLDER", required=True, help="write the candidates here as Parquet")
    verb.add_argument("--negatives", metavar="N", help="for each user, or each named request (default: 100)")
    verb.add_argument("--by", dest="negatives_by", metavar="uniform|popularity", help="default: uniform")
    verb.add_argument("--seed", dest="negatives_seed", metavar="N", help="default: 0")
    verb.add_argument("--threshold", metavar="GRADE", help="the lowest relevance that counts as relevant")
    verb.add_argument("--gains", metavar="VALUE=GAIN,...", help="what each value of the relevance column is worth")
    add_reading(verb)
    add_session(verb)


def add_sampling_flags(group: _ActionsContainer) -> None:
    group.add_argument("--negatives", metavar="N", help="rank the relevant items among N sampled ones")
    group.add_argument("--negatives-by", metavar="uniform|popularity", help="how they are drawn (default: uniform)")
    group.add_argument("--negatives-seed", metavar="N", help="the seed of that draw (default: 0)")


def sampling_keys(args: Namespace) -> Record | None:
    """The job file's `sample_candidates`, if any of its flags was given."""
    keys = {"negatives": args.negatives, "by": args.negatives_by, "seed": args.negatives_seed}
    return keys if any(keys.values()) else None


def run(args: Namespace) -> int:
    from sparkrec.cli.folders import empty_folder
    from sparkrec.cli.session import open_session
    from sparkrec.engine.errors import reading
    from sparkrec.tasks.evaluate.sampling.steps import sample_candidates

    faults: list[str] = []
    spec, settings, _ = structure_job(_document(args), faults)
    with noting(faults):
        columns = parse_columns(spec.columns)
    with noting(faults):
        check_location(args.output)
    raise_faults(faults, "The arguments")
    assert spec.truth and spec.train
    spark = open_session(args)
    folder, sampling = empty_folder(spark, args.output), spec.sample_candidates or Sampling()
    candidates = sample_candidates(
        spec.truth.source, spec.train.source, **vars(sampling), **settings, columns=columns, spark=spark
    )
    log.info("Writing %s", redact(folder))
    with reading():
        candidates.write.mode("append").parquet(folder)
    return 0


def _document(args: Namespace) -> Record:
    sources = {"truth": {"data": args.truth}, "train": {"data": args.train}}
    columns = describe_inputs(args, {role: [source] for role, source in sources.items()})
    return sources | {
        "columns": columns,
        "threshold": args.threshold,
        "gains": pairs([args.gains], "--gains") or None,
        "sample_candidates": sampling_keys(args),
    }
