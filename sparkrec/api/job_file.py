"""Reads a job file, and checks it as far as that is possible without Spark.

A task's own options stand in a block under its name, and its shared ones at the top. An evaluation has no block,
and a task that has no options of its own is switched on, as in `monitor: true`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, is_dataclass
from functools import cache
from itertools import combinations
from typing import Any, get_origin

from cattrs import Converter, transform_error
from cattrs.errors import ForbiddenExtraKeysError
from cattrs.gen import make_dict_structure_fn, override

from sparkrec.api.task import TASKS, Task
from sparkrec.config import kinds
from sparkrec.config.columns import Columns, parse_columns
from sparkrec.config.common import Dated, TaskConfig
from sparkrec.config.dates import Filled, TimeLike, parse_date
from sparkrec.config.document import with_dates
from sparkrec.config.identity import DEFAULT_NAME, Run, check_rerun, parse_labels
from sparkrec.config.judging import held_to_past_runs
from sparkrec.config.kinds import Named
from sparkrec.config.options import UNFIT, Config, Kind, Option, by_key
from sparkrec.config.source import JobSource, Source
from sparkrec.config.values import as_list, check_location, pairs
from sparkrec.errors import ConfigError, noting, raise_faults, suggest
from sparkrec.findings.rows import GATES
from sparkrec.metrics.kinds import Metric
from sparkrec.records import Record
from sparkrec.tasks.evaluate.config.settings import Settings

EVALUATE = "evaluate"
ColumnNames = dict[str, str | list[str] | None]
COLUMNS = Kind(lambda _, names: parse_columns(names or {}), ColumnNames)

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}


@dataclass(frozen=True)
class Mlflow:
    """Where a job logs to MLflow. Without an `experiment`, it is MLflow's current one."""

    experiment: str | None = None


def _as_given(written: object, metavar: str) -> Kind:
    return Kind(lambda _, value: value, written, metavar)


def _file(key: str, path: str | None) -> str | None:
    if str(path).lower() in ("true", "false", "yes", "no"):
        raise ConfigError(f"`{key}` must be a file's path, not {path!r}. Give - to print it, or leave it out.")
    return path


_FILE = Kind(_file, str)
_LABELS = Kind(
    lambda _, given: parse_labels(given),
    dict[str, str | None],
    "NAME=VALUE,...",
    read=lambda texts: {label: value for text in texts for label, value in pairs(text).items()},
    is_repeated=True,
)


class JobKeys(Config):
    """The keys of a job that belong to no task: which run it is, and where its results go."""

    name: Option[str, str] = Option(_as_given(str, "NAME"), "The job's name.", default=DEFAULT_NAME)
    as_of: Option[str | None, str | None] = Option(
        _as_given(str, "DATE"), "The date that the run is about; by default today, in UTC.", default=None
    )
    run_id: Option[str | None, str | None] = Option(
        _as_given(str, "ID"),
        "The id to store the run under. The default is NAME-DATE with --as-of, and a new id otherwise.",
        default=None,
    )
    output: Option[str | None, str | None] = Option(
        _as_given(str, "LOCATION"), "Store the run in Delta tables: under a path, or in a catalog schema.", default=None
    )
    labels: Option[dict[str, str] | None, dict[str, str]] = Option(
        _LABELS, "Text to store with the run, such as model_version=v8.", default=None
    )
    previous: Option[str | None, str | None] = Option(
        _as_given(str, "RUN_ID"),
        "Accept this stored run as the new reference. Rules against earlier runs then ignore the runs before it, in "
        "later runs too.",
        default=None,
    )
    replace: Option[bool, bool] = Option(kinds.SWITCH, "Replace the run if it has finished.", default=False)
    reuse: Option[bool, bool] = Option(kinds.SWITCH, "Return the stored result if the run has finished.", default=False)
    per_user_k: Option[list[str] | None, list[str] | None] = Option(
        _as_given(list[str], "10|none"), "The cut-offs whose per-user rows are stored.", default=None
    )
    single_writer: Option[bool, bool] = Option(
        kinds.SWITCH, "Confirm that only one job at a time writes to this location. S3 needs this.", default=False
    )
    report: Option[str | None, str | None] = Option(_FILE, "The HTML report.", default=None, flags=[])
    markdown: Option[str | None, str | None] = Option(_FILE, "The summary.", default=None, flags=[])
    mlflow: Option[Mlflow | None, Mlflow | None] = Option(
        _as_given(Mlflow, "EXPERIMENT"), "Log the figures, settings and report to MLflow.", default=None
    )
    columns: Option[ColumnNames | None, Columns] = Option(COLUMNS, "Names for all inputs.", default=None, flags=[])
    spark: Option[dict[str, str] | None, dict[str, str] | None] = Option(
        _as_given(dict[str, str], ""), "Spark settings.", default=None, flags=[]
    )

    def settle(self) -> Iterator[str]:
        faults: list[str] = []
        with noting(faults):
            check_rerun(replace=self.replace, reuse=self.reuse)
        with noting(faults):
            check_location(self.output or ".")
        yield from faults


@dataclass(frozen=True)
class Job:
    keys: JobKeys
    run: Run
    tasks: Sequence[TaskConfig]


def parse_job(document: Record, where: str) -> Job:
    """Turns a job file's document into a `Job`, or raises all of its faults at once. `where` names the file."""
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
    """Returns which run a job is and where it goes, if that much of it is sound."""
    faults: list[str] = []
    _, keys, run = _own_keys(_only(document, by_key(JobKeys.options)), faults)
    return Job(keys, run, []) if run and not faults else None


def all_keys() -> list[str]:
    """Lists the keys that can stand at the top of a job file."""
    of_tasks = (key for task in TASKS.values() for key in _shared(task))
    return list(dict.fromkeys([*by_key(JobKeys.options), *of_tasks, *(name for name in TASKS if name != EVALUATE)]))


def structure_options(config: type[Config], written: object, faults: list[str], place: str = "") -> Record:
    """Returns the config's arguments by name. A value that does not fit is `UNFIT`, and is added to the `faults`.

    `place` says where in the file the keys stand, such as "impact.".
    """
    if not isinstance(written, dict):
        faults.append(f"{place[:-1]}: This must hold keys and values, not {written!r}.")
        return {name: UNFIT for name, option in config.options.items() if option.is_required}
    options = by_key(config.options)
    arguments: Record = {}
    for key, value in written.items():
        if key not in options:
            faults.append(f"{place[:-1]}: There is no key {key!r}. {suggest(str(key), options)}")
        elif value is not None and (inner := options[key].inner_config):
            arguments[options[key].name] = structure_options(inner, value, faults, f"{place}{key}.")
        elif value is not None:
            arguments[options[key].name] = _structure(value, options[key].kind.written, faults, place + key)
    for option in (each for each in options.values() if place and each.is_required and each.name not in arguments):
        faults.append(f"{place[:-1]}: `{option.key}` is missing. {option.help}")
        arguments[option.name] = UNFIT
    return arguments


def structure_switch(value: object, faults: list[str], place: str) -> bool:
    """Reads a switch. One that does not fit is taken as on, so that the rest of the job is checked as it was meant."""
    return _structure(value, bool, faults, place) is not False


def _own_keys(document: Record, faults: list[str]) -> tuple[Record, JobKeys, Run | None]:
    """Returns the document with its dates filled in, the keys that are no task's, and the run."""
    as_of = parse_date("as_of", None)
    with noting(faults):
        as_of = parse_date("as_of", document.get("as_of"))
    given = {key: value for key, value in with_dates(document, as_of, faults).items() if value is not None}
    keys, run = JobKeys(), None
    with noting(faults):
        keys = JobKeys(**structure_options(JobKeys, _only(given, by_key(JobKeys.options)), faults))
        run = Run.new_attempt(keys.name, keys.as_of, keys.run_id)
    return given, keys, run


def _shared(task: Task) -> list[str]:
    return [key for key, option in by_key(task.config.options).items() if option.is_shared]


def _only(given: Record, keys: Sequence[str] | Record) -> Record:
    return {key: value for key, value in given.items() if key in keys}


def _with_switches_as_blocks(given: Record, faults: list[str]) -> Record:
    """Gives a task that is switched on an empty block, and one that is switched off none."""
    bare = [name for name, task in TASKS.items() if _shared(task) == list(by_key(task.config.options))]
    switches = {name: given[name] for name in bare if name != EVALUATE and not isinstance(given.get(name, {}), dict)}
    switched_on = [name for name, value in switches.items() if structure_switch(value, faults, name)]
    return {key: value for key, value in given.items() if key not in switches} | {name: {} for name in switched_on}


def _blocks(given: Record) -> list[Task]:
    """Returns the tasks that have a block. A name that is also a setting is a block only if it holds keys."""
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
    """Returns the tasks that have a block, and then an evaluation if there is none, or if keys are left for it."""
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
    """Returns the top keys that hold for a task. One that it could have in its block goes to a task that could not."""
    claimed = {key for other in chosen for key in _only_at_top(other)}
    return [key for key in _shared(task) if key in _only_at_top(task) or key not in claimed]


def _options(task: Task, chosen: Sequence[Task], given: Record, faults: list[str]) -> Record:
    block = given.get(task.name, {})
    if misplaced := [key for key in _only_at_top(task) if isinstance(block, dict) and key in block]:
        faults += [f"{task.name}: `{key}` belongs at the top of the job, outside this block." for key in misplaced]
    shared = structure_options(task.config, _only(_shared_values(task, given), _from_top(task, chosen)), faults)
    return shared | structure_options(task.config, block, faults, f"{task.name}.")


def _unused_keys(given: Record, chosen: Sequence[Task]) -> Iterator[str]:
    """Finds the keys at the top that are of no use, since every task that takes one has another value in its block."""
    for key, value in given.items():
        takers = [task for task in chosen if key in _from_top(task, chosen)]
        own = [block.get(key) if isinstance(block := given.get(task.name), dict) else None for task in takers]
        if own and all(each not in (None, value) for each in own) and key not in _only_at_top(takers[0]):
            yield f"`{key}` has one value at the top of the job, and another in `{takers[0].name}`. Give it once."


def _faults_of_storing(keys: JobKeys, tasks: Sequence[TaskConfig]) -> list[str]:
    faults: list[str] = []
    if held_to_past_runs(tasks) and not keys.has("output"):
        faults.append("A rule is against the previous run, so the job needs the `output` that holds it.")
    for task in (task for task in tasks if isinstance(task, Settings)):
        with noting(faults):
            task.k.stored(keys.per_user_k)
    return faults


@dataclass
class _WrittenSource:
    """A source as a job file has it. `name` is a model's, in a list of them."""

    data: str
    name: str | None = None
    format: str | None = None
    where: str | None = None
    columns: ColumnNames = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    version: int | None = None

    def __post_init__(self) -> None:
        texts = {"data": self.data, "where": self.where}
        template = {key: text.template for key, text in texts.items() if isinstance(text, Filled)}
        data, where, columns = str(self.data), self.where and str(self.where), parse_columns(self.columns)
        self.source = JobSource(data, self.format, where, columns, self.options, self.version, template)


def _structure(value: object, kind: Any, faults: list[str], place: str) -> object:
    try:
        return _converter().structure(as_list(value) if get_origin(kind) is list else value, kind)
    except Exception as error:
        for line in transform_error(error, place, _worded):
            message, _, where = line.rpartition(" @ ")
            faults.append(f"{where}: {message}")
        return UNFIT


def _scalar(parse: Callable[[str], Any], what: str) -> Callable[[Any, Any], Any]:
    def hook(value: Any, _: Any) -> Any:
        try:
            if value is not None and not isinstance(value, dict | list):
                return parse(str(value))
        except (ValueError, KeyError):
            pass
        raise ConfigError(f"This must be {what}, not {'a mapping' if isinstance(value, dict) else repr(value)}.")

    return hook


def _number(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


@cache
def _converter() -> Converter:
    converter = Converter(forbid_extra_keys=True)
    hook, structure, text = converter.register_structure_hook, converter.structure, _scalar(str, "text")

    def with_template(value: Any, kind: Any) -> Any:
        """For the times, paths and filters whose templates `rules_id` goes by."""
        return value if isinstance(value, Filled) else text(value, kind)

    def named(value: Any, _: Any) -> Named:
        if isinstance(value, dict) and "data" not in value:
            return Named(structure(value, dict[str, Source]).items())
        several = structure(value if isinstance(value, list) else [value], list[_WrittenSource])
        return Named((each.name, each.source) for each in several)

    hook(str, text)
    hook(int, _scalar(int, "a whole number"))
    hook(float, _scalar(_number, "a number"))
    hook(bool, _scalar(lambda word: _BOOLEANS[word.lower()], "true or false"))
    hook(TimeLike | None, lambda value, kind: value and with_template(value, kind))
    hook(int | str | None, text)
    # A rule checks its own item group and segments.
    hook(tuple[str, str] | None, lambda value, _: value)
    converter.register_structure_hook_func(lambda kind: kind == list[str | tuple[str, str]], lambda value, _: value)
    hook(
        str | list[str] | None,
        lambda value, _: value and structure(value, list[str] if isinstance(value, list) else str),
    )
    hook(str | Metric, lambda value, _: structure(value, Metric if isinstance(value, dict) else str))
    converter.register_structure_hook_func(
        lambda kind: kind == list[str], lambda value, kind: [text(each, kind) for each in as_list(value)]
    )
    converter.register_structure_hook_factory(
        is_dataclass, lambda kind: _block(make_dict_structure_fn(kind, converter))
    )
    as_filled = override(struct_hook=with_template)
    hook(_WrittenSource, _block(make_dict_structure_fn(_WrittenSource, converter, data=as_filled, where=as_filled)))
    hook(Source, lambda value, _: structure(value, _WrittenSource).source)
    hook(Source | list[str], lambda value, _: structure(value, list[str] if isinstance(value, list) else Source))
    hook(Named, named)
    return converter


def _block(structure: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Makes the reader of a block. A key without a value is as if left out, and text can stand for the first key."""

    def hook(value: Any, kind: Any) -> Any:
        block = {fields(kind)[0].name: value} if isinstance(value, str) else value
        if not isinstance(block, dict):
            raise ConfigError(f"This must hold keys and values, not {value!r}.")
        return structure({str(key): inner for key, inner in block.items() if inner is not None}, kind)

    return hook


def _worded(error: BaseException, _: Any) -> str:
    if isinstance(error, ForbiddenExtraKeysError):
        known = [field.name for field in fields(error.cl)]
        return " ".join(f"There is no key {key!r}. {suggest(key, known)}" for key in sorted(error.extra_fields))
    if isinstance(error, KeyError):
        return "This is missing."
    return str(error) if isinstance(error, ConfigError) else "This must hold keys and values."
