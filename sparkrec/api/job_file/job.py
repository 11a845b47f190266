"""A job, checked as far as it can be without Spark."""

from collections.abc import Iterator
from dataclasses import dataclass

from sparkrec.api.job_file.document import with_dates
from sparkrec.api.job_file.keys import JobSpec, SourceSpec
from sparkrec.api.job_file.off_policy import parse_off_policy
from sparkrec.api.job_file.structure import structure_job
from sparkrec.config.columns import Columns, parse_columns
from sparkrec.config.cutoffs import Cutoffs
from sparkrec.config.dates import parse_date
from sparkrec.config.identity import Run, check_rerun
from sparkrec.config.rule import PREVIOUS
from sparkrec.config.values import check_location
from sparkrec.errors import noting, raise_faults
from sparkrec.records import Record
from sparkrec.tasks.backtest.config import parse_settings
from sparkrec.tasks.evaluate.config.settings import SETTINGS, Settings
from sparkrec.tasks.evaluate.config.sources import ROLES, Sources, parse_population
from sparkrec.tasks.evaluate.sampling.plan import check_can_sample
from sparkrec.tasks.off_policy.config import OffPolicyPlan

_MAKE_TRUTH = {"split", "backtest"}


@dataclass(frozen=True)
class Job:
    """A job that only measures business effect, or makes off-policy estimates, has no `settings`."""

    spec: JobSpec
    run: Run
    columns: Columns
    settings: Settings | None
    sources: Sources
    off_policy: OffPolicyPlan | None = None


def parse_job(document: Record, where: str) -> Job:
    faults: list[str] = []
    as_of = parse_date("as_of", None)
    with noting(faults):
        as_of = parse_date("as_of", document.get("as_of"))
    spec, given, unfit = structure_job(with_dates(document, as_of, faults), faults)
    present = {key for key, value in document.items() if value is not None}
    faults.extend(_missing_or_doubled(present, len(spec.recs), unfit))
    with noting(faults):
        check_rerun(replace=spec.replace, reuse=spec.reuse)
    with noting(faults):
        run = Run.new_attempt(spec.name, spec.as_of, spec.run_id)
    with noting(faults):
        columns = parse_columns(spec.columns)
    with noting(faults):
        check_location(spec.output or ".")
    if "sample_candidates" in present:
        with noting(faults):
            check_can_sample(present)
    settings = None
    if _evaluates(present):
        inputs = {*(present & set(ROLES)), *(["train", "truth"] if present & _MAKE_TRUTH else [])}
        inputs |= {"candidates"} if "sample_candidates" in present else set()
        # A key that did not fit may have held the model that another key names.
        unknown = [None] if unfit & {"recs", "baselines"} else []
        parse = parse_settings if "backtest" in present else Settings.parse
        with noting(faults):
            settings = parse(given, inputs, [*(recs.name for recs in spec.recs), *unknown])
        with noting(faults):
            Cutoffs.parse(given.get("k", SETTINGS["k"].default)).stored(spec.per_user_k)
    if settings and not spec.output and "output" not in unfit and any(r.against == PREVIOUS for r in settings.gate):
        faults.append("A rule is against the previous run, so the job needs the `output` that holds it.")
    with noting(faults):
        sources = _sources(spec)
    with noting(faults):
        off_policy = parse_off_policy(spec, given, present)
    raise_faults(faults, where)
    return Job(spec, run, columns, settings, sources, off_policy)


def _sources(spec: JobSpec) -> Sources:
    given = {role: source.source for role in ROLES if (source := getattr(spec, role))}
    population = spec.population.source if isinstance(spec.population, SourceSpec) else spec.population
    recs = tuple((recs.name, recs.source) for recs in spec.recs)
    return Sources(recs, **given, population=parse_population(population))


def _evaluates(present: set[str]) -> bool:
    if "off_policy" in present:
        return False
    return "impact" not in present or bool(present & {"recs", "population", *ROLES, *SETTINGS, *_MAKE_TRUTH})


def _missing_or_doubled(present: set[str], models: int, unfit: set[str]) -> Iterator[str]:
    if "split" in present and present & {"truth", "train"}:
        yield "A `split` makes the train and the truth, so the job cannot have those too."
    if "backtest" in present and present & {"truth", "train", "split"}:
        yield "A `backtest` makes the train and the truth at each cut, so the job cannot have those, or a `split`."
    if "sample_candidates" in present and not present & _MAKE_TRUTH and not present >= {"truth", "train"}:
        yield "Sampling candidates needs a `truth` and a `train`, or a `split` to make them."
    if _evaluates(present) and not present & {"truth", *_MAKE_TRUTH} and models != 1 and "recs" not in unfit:
        yield "There is no `truth`, and no `split` to make one. Only one table of `recs` with labels needs neither."
