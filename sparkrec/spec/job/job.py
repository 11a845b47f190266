"""A job, checked as far as it can be without Spark."""

from collections.abc import Iterator
from dataclasses import dataclass

from sparkrec.errors import noting, raise_faults
from sparkrec.records import Record
from sparkrec.spec.columns import Columns, parse_columns
from sparkrec.spec.cutoffs import Cutoffs
from sparkrec.spec.dates import parse_date
from sparkrec.spec.identity import Run, check_rerun
from sparkrec.spec.job.document import with_dates
from sparkrec.spec.job.keys import JobSpec, SourceSpec
from sparkrec.spec.job.structure import structure_job
from sparkrec.spec.settings import SERVED, Settings
from sparkrec.spec.sources import OPTIONAL_INPUTS, Sources
from sparkrec.spec.values import check_location


@dataclass(frozen=True)
class Job:
    """A job that only measures business effect has no `settings`."""

    spec: JobSpec
    run: Run
    columns: Columns
    settings: Settings | None

    @property
    def sources(self) -> Sources:
        spec = self.spec
        population: object = spec.population
        if isinstance(spec.population, SourceSpec):
            population = SERVED if spec.population.data == SERVED else spec.population.source
        truth, train, items, segments = (
            source and source.source for source in (spec.truth, spec.train, spec.items, spec.segments)
        )
        return Sources([(recs.name, recs.source) for recs in spec.recs], truth, train, items, segments, population)


def parse_job(document: Record, where: str) -> Job:
    faults: list[str] = []
    as_of = parse_date("as_of", None)
    with noting(faults):
        as_of = parse_date("as_of", document.get("as_of"))
    spec, unfit = structure_job(with_dates(document, as_of, faults), faults)
    present = {key for key, value in document.items() if value is not None}
    faults.extend(_missing_or_doubled(present))
    with noting(faults):
        check_rerun(replace=spec.replace, reuse=spec.reuse)
    with noting(faults):
        run = Run.new_attempt(spec.name, spec.as_of, spec.run_id)
    with noting(faults):
        columns = parse_columns(spec.columns)
    with noting(faults):
        check_location(spec.output or ".")
    settings = None
    if _evaluates(present):
        inputs = {*(present & set(OPTIONAL_INPUTS)), *(["train"] if "split" in present else [])}
        # A key that did not fit may have held the model that another key names.
        unknown = [None] if unfit & {"recs", "baselines"} else []
        with noting(faults):
            settings = Settings.parse(vars(spec), inputs, [*(recs.name for recs in spec.recs), *unknown])
        with noting(faults):
            Cutoffs.parse(spec.k).stored(spec.per_user_k)
    raise_faults(faults, where)
    return Job(spec, run, columns, settings)


def _evaluates(present: set[str]) -> bool:
    return "impact" not in present or bool(present & {"recs", "truth", "split", "baselines", "gate"})


def _missing_or_doubled(present: set[str]) -> Iterator[str]:
    if "split" in present and present & {"truth", "train"}:
        yield "A `split` makes the train and the truth, so the job cannot have those too."
    if _evaluates(present) and not present & {"truth", "split"}:
        yield "There is no `truth`, and no `split` to make one."
