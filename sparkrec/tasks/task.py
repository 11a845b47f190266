"""What a task is, and how it becomes a Python call, a verb and a block of a job file.

A task's folder has a `config.py` with its `TaskConfig`, and a `steps.py` whose `run(config, reader, cache)` returns an
`Outcome`. Only the steps need Spark, so they are imported when they are first run.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, cast

from sparkrec.config.common import TaskConfig
from sparkrec.errors import needing_pyspark
from sparkrec.findings.tables import AnyTable, add_tables
from sparkrec.report.parts import TASK_REPORTS, TaskReport
from sparkrec.report.sections.plain import plain_report

if TYPE_CHECKING:
    from sparkrec.api.result import Result

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


@dataclass(frozen=True)
class Task:
    """`tables` are those that it writes. Tasks that have none in common but `gates` can share a job."""

    config: type[TaskConfig]
    tables: Sequence[AnyTable]

    @property
    def name(self) -> str:
        return self.config.task_name()

    @property
    def steps(self) -> str:
        """The name of the module with its `run`."""
        return f"{__package__}.{self.name}.steps"


# By name, in the order in which `sparkrec/__init__.py` imports them.
TASKS: dict[str, Task] = {}


def register(
    config: Callable[Arguments, TaskConfig], *, tables: Sequence[AnyTable], report: TaskReport | None = None
) -> Callable[Arguments, "Result"]:
    """Adds a task that gives a `Result`, and returns its Python call. Without a `report`, its tables are printed."""
    task = Task(cast(type[TaskConfig], config), tables)
    TASKS[task.name] = task
    add_tables(tables)
    TASK_REPORTS[task.name] = report or plain_report(tables)
    return _call(task.name, task.config, lambda runner, asked: runner.run_call(asked))


class Tool(Generic[Returned]):
    """Steps that return DataFrames, and nothing to store. `steps` names the module with their `run`."""

    def __init__(self, name: str, steps: str) -> None:
        self._name, self._steps = name, steps

    def call(self, config: Callable[Arguments, TaskConfig]) -> Callable[Arguments, Returned]:
        kind = cast(type[TaskConfig], config)
        return _call(self._name, kind, lambda runner, asked: runner.run_tool(asked, self._steps))


def _call(name: str, config: type[TaskConfig], run: Callable[[Any, TaskConfig], Any]) -> Callable[..., Any]:
    """A function with the config's parameters and docstring, as `help` shows them."""

    def call(*by_position: Any, **by_name: Any) -> Any:
        asked = config(*by_position, **by_name)
        with needing_pyspark():
            runner = import_module("sparkrec.api.runner")
        return run(runner, asked)

    options = config.options.values()
    arguments = "".join(f"\n    {option.name}: {option.help}" for option in options)
    call.__name__, call.__qualname__, call.__module__ = name, name, "sparkrec"
    call.__doc__ = f"{inspect.getdoc(config)}\n\nArgs:{arguments}"
    cast(Any, call).__signature__ = inspect.Signature([option.parameter for option in options])
    return call
