"""A job, checked as far as it can be without Spark.

A task's own options stand in a block under its name, and its shared ones at the top. An evaluation has no block,
and a task that has no options of its own is switched on, as in `monitor: true`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from sparkrec.api.job_file.keys import JobKeys
from sparkrec.api.job_file.structure import structure_options, structure_switch
from sparkrec.config.common import TaskConfig
from sparkrec.config.dates import parse_date
from sparkrec.config.document import with_dates
from sparkrec.config.identity import Run
from sparkrec.config.judging import held_to_earlier_runs
from sparkrec.config.options import by_key
from sparkrec.errors import noting, raise_faults, suggest
from sparkrec.records import Record
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.task import TASKS, Task

EVALUATE, _ZONE = "evaluate", "timezone"


@dataclass(frozen=True)
class Job:
    keys: JobKeys
    run: Run
    tasks: Sequence[TaskConfig]


def parse_job(document: Record, where: str) -> Job:
    faults: list[str] = []
    known = all_keys()
    faults += [f"There is no key {key!r}. {suggest(str(key), known)}" for key in document if key not in known]
    given, keys, run = _own_keys(document, faults)
    given, tasks = _with_switches_as_blocks(given, faults), []
    chosen = _chosen(given)
    clashes = list(_clashes(chosen, given))
    faults += [*clashes, *_unused_zone(given, chosen)]
    for task in [] if clashes else chosen:
        with noting(faults):
            tasks.append(task.config(**_options(task, given, faults), columns=keys.columns))
    if run and len(tasks) == len(chosen):
        faults += _faults_of_storing(keys, tasks)
    raise_faults(faults, where)
    assert run is not None
    return Job(keys, run, tasks)


def without_tasks(document: Record) -> Job | None:
    """Which run a job is and where it goes, if that much of it is sound."""
    faults: list[str] = []
    _, keys, run = _own_keys(_only(document, by_key(JobKeys.options)), faults)
    return Job(keys, run, []) if run and not faults else None


def _own_keys(document: Record, faults: list[str]) -> tuple[Record, JobKeys, Run | None]:
    """What the document gives, with its dates filled in; and the part of it that is no task's."""
    as_of = parse_date("as_of", None)
    with noting(faults):
        as_of = parse_date("as_of", document.get("as_of"))
    given = {key: value for key, value in with_dates(document, as_of, faults).items() if value is not None}
    keys, run = JobKeys(), None
    with noting(faults):
        keys = JobKeys(**structure_options(JobKeys, _only(given, by_key(JobKeys.options)), faults))
        run = Run.new_attempt(keys.name, keys.as_of, keys.run_id)
    return given, keys, run


def all_keys() -> list[str]:
    """Those that can stand at the top of a job file."""
    of_tasks = (key for task in TASKS.values() for key in _shared(task))
    return list(dict.fromkeys([*by_key(JobKeys.options), *of_tasks, *(name for name in TASKS if name != EVALUATE)]))


def _shared(task: Task) -> list[str]:
    return [key for key, option in by_key(task.config.options).items() if option.is_shared]


def _only(given: Record, keys: Sequence[str] | Record) -> Record:
    return {key: value for key, value in given.items() if key in keys}


def _with_switches_as_blocks(given: Record, faults: list[str]) -> Record:
    """A task that is switched on gets an empty block, and one that is switched off gets none."""
    bare = [name for name, task in TASKS.items() if _shared(task) == list(by_key(task.config.options))]
    switches = {name: given[name] for name in bare if name != EVALUATE and not isinstance(given.get(name, {}), dict)}
    switched_on = [name for name, value in switches.items() if structure_switch(value, faults, name)]
    return {key: value for key, value in given.items() if key not in switches} | {name: {} for name in switched_on}


def _left_for_evaluation(given: Record) -> list[str]:
    taken = {key for name, task in TASKS.items() if name in given and name != EVALUATE for key in _shared(task)}
    return [key for key in _shared(TASKS[EVALUATE]) if key in given and key not in taken]


def _chosen(given: Record) -> list[Task]:
    """The tasks that have a block, and then an evaluation if there is none, or if keys are left for it."""
    blocks = [task for name, task in TASKS.items() if name in given and name != EVALUATE]
    return blocks + [TASKS[EVALUATE]] * bool(not blocks or _left_for_evaluation(given))


def _clashes(chosen: Sequence[Task], given: Record) -> Iterator[str]:
    for one, other in combinations(chosen, 2):
        if set(one.tables) & set(other.tables):
            for key in _left_for_evaluation(given) if other.name == EVALUATE else [other.name]:
                yield f"A job with `{one.name}` cannot have `{key}` too. Give that a job of its own."


def _options(task: Task, given: Record, faults: list[str]) -> Record:
    """A shared key stands at the top, so that a job has one value for it. Only the zone can also be a block's own."""
    block = given.get(task.name, {})
    if misplaced := [key for key in _shared(task) if isinstance(block, dict) and key in block and key != _ZONE]:
        faults += [f"{task.name}: `{key}` belongs at the top of the job, outside this block." for key in misplaced]
    shared = structure_options(task.config, _only(given, _shared(task)), faults)
    return shared | structure_options(task.config, block, faults, f"{task.name}.")


def _unused_zone(given: Record, chosen: Sequence[Task]) -> Iterator[str]:
    blocks = [given.get(task.name) for task in chosen if _ZONE in _shared(task)]
    own = [block.get(_ZONE) if isinstance(block, dict) else None for block in blocks]
    if _ZONE in given and own and all(zone not in (None, given[_ZONE]) for zone in own):
        yield f"`{_ZONE}` is {given[_ZONE]} at the top of the job, and {own[0]} in its block. Give it once."


def _faults_of_storing(keys: JobKeys, tasks: Sequence[TaskConfig]) -> list[str]:
    faults: list[str] = []
    if held_to_earlier_runs(tasks) and not keys.has("output"):
        faults.append("A rule is against the previous run, so the job needs the `output` that holds it.")
    for task in (task for task in tasks if isinstance(task, Settings)):
        with noting(faults):
            task.k.stored(keys.per_user_k)
    return faults
