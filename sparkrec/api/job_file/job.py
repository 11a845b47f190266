"""A job, checked as far as it can be without Spark.

A task's own options stand in a block under its name, and its shared ones at the top. An evaluation has no block,
and a task that has no options of its own is switched on, as in `monitor: true`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from sparkrec.api.job_file.keys import JobKeys
from sparkrec.api.job_file.structure import structure_options, structure_switch
from sparkrec.config.common import Dated, TaskConfig
from sparkrec.config.dates import parse_date
from sparkrec.config.document import with_dates
from sparkrec.config.identity import Run
from sparkrec.config.judging import held_to_earlier_runs
from sparkrec.config.options import by_key
from sparkrec.errors import noting, raise_faults, suggest
from sparkrec.findings.decisions import GATES
from sparkrec.records import Record
from sparkrec.tasks.evaluate.config.settings import Settings
from sparkrec.tasks.task import TASKS, Task

EVALUATE = "evaluate"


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
    faults += [*clashes, *_unused_keys(given, chosen)]
    for task in [] if clashes else chosen:
        with noting(faults):
            dated: Record = {"as_of": run and run.as_of} if issubclass(task.config, Dated) else {}
            tasks.append(task.config(**_options(task, chosen, given, faults), **dated, columns=keys.columns))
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


def _blocks(given: Record) -> list[Task]:
    """The tasks that have a block. A name that is also a setting of an evaluation is a block only if it holds keys."""
    settings = [key for key in _shared(TASKS[EVALUATE]) if not isinstance(given.get(key), dict)]
    return [task for name, task in TASKS.items() if name in given and name not in (EVALUATE, *settings)]


def _shared_values(task: Task, given: Record) -> Record:
    blocks = [each.name for each in _blocks(given)]
    return _only(given, [key for key in _shared(task) if key not in blocks])


def _left_for_evaluation(given: Record) -> list[str]:
    taken = {key for task in _blocks(given) for key in _shared(task)}
    return [
        key for key in _shared(TASKS[EVALUATE]) if key in _shared_values(TASKS[EVALUATE], given) and key not in taken
    ]


def _chosen(given: Record) -> list[Task]:
    """The tasks that have a block, and then an evaluation if there is none, or if keys are left for it."""
    blocks = _blocks(given)
    return blocks + [TASKS[EVALUATE]] * bool(not blocks or _left_for_evaluation(given))


def _clashes(chosen: Sequence[Task], given: Record) -> Iterator[str]:
    for one, other in combinations(chosen, 2):
        if set(one.tables) & set(other.tables) - {GATES}:
            for key in _left_for_evaluation(given) if other.name == EVALUATE else [other.name]:
                yield f"A job with `{one.name}` cannot have `{key}` too. Give that a job of its own."


def _only_at_top(task: Task) -> list[str]:
    return [key for key in _shared(task) if not by_key(task.config.options)[key].may_be_own]


def _from_top(task: Task, chosen: Sequence[Task]) -> list[str]:
    """The keys at the top that hold for a task. One that it could have in its block goes to a task that could not."""
    claimed = {key for other in chosen for key in _only_at_top(other)}
    return [key for key in _shared(task) if key in _only_at_top(task) or key not in claimed]


def _options(task: Task, chosen: Sequence[Task], given: Record, faults: list[str]) -> Record:
    block = given.get(task.name, {})
    if misplaced := [key for key in _only_at_top(task) if isinstance(block, dict) and key in block]:
        faults += [f"{task.name}: `{key}` belongs at the top of the job, outside this block." for key in misplaced]
    shared = structure_options(task.config, _only(_shared_values(task, given), _from_top(task, chosen)), faults)
    return shared | structure_options(task.config, block, faults, f"{task.name}.")


def _unused_keys(given: Record, chosen: Sequence[Task]) -> Iterator[str]:
    """A key at the top is of no use if every task that would take it has another value in its block."""
    for key, value in given.items():
        takers = [task for task in chosen if key in _from_top(task, chosen)]
        own = [block.get(key) if isinstance(block := given.get(task.name), dict) else None for task in takers]
        if own and all(each not in (None, value) for each in own) and key not in _only_at_top(takers[0]):
            yield f"`{key}` has one value at the top of the job, and another in `{takers[0].name}`. Give it once."


def _faults_of_storing(keys: JobKeys, tasks: Sequence[TaskConfig]) -> list[str]:
    faults: list[str] = []
    if held_to_earlier_runs(tasks) and not keys.has("output"):
        faults.append("A rule is against the previous run, so the job needs the `output` that holds it.")
    for task in (task for task in tasks if isinstance(task, Settings)):
        with noting(faults):
            task.k.stored(keys.per_user_k)
    return faults
