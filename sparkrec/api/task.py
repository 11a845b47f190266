"""Makes a task's steps into a Python call, a verb of the command line and a block of a job file."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

from sparkrec.config.common import TaskConfig
from sparkrec.errors import needing_pyspark
from sparkrec.findings.rows import AnyTable, add_tables
from sparkrec.report.parts import TASK_REPORTS, TaskReport
from sparkrec.report.tables import plain_report
from sparkrec.tasks.outcome import Outcome

if TYPE_CHECKING:
    from sparkrec.api.result import Result
    from sparkrec.data.read import Reader
    from sparkrec.engine.cache import Cache

Arguments = ParamSpec("Arguments")
AnyConfig = TypeVar("AnyConfig", bound=TaskConfig)
Returned = TypeVar("Returned")
Steps = Callable[[AnyConfig, "Reader", "Cache"], Returned]


@dataclass(frozen=True)
class Task:
    """`tables` are those that the task writes. Tasks that have none in common but `gates` can share a job."""

    config: type[TaskConfig]
    steps: Steps[Any, Outcome]
    tables: Sequence[AnyTable]

    @property
    def name(self) -> str:
        return self.config.task_name()


# By name, in the order of `api/calls.py`.
TASKS: dict[str, Task] = {}


def task(
    config: Callable[Arguments, AnyConfig], *, tables: Sequence[AnyTable], report: TaskReport | None = None
) -> Callable[[Steps[AnyConfig, Outcome]], Callable[Arguments, "Result"]]:
    """Registers the decorated steps, and makes them a function that takes the config's arguments and gives a `Result`.

    Without a `report`, the task's tables are printed as they are.
    """

    def register(steps: Steps[AnyConfig, Outcome]) -> Callable[Arguments, "Result"]:
        added = Task(cast(type[TaskConfig], config), steps, tables)
        TASKS[added.name] = added
        add_tables(tables)
        TASK_REPORTS[added.name] = report or plain_report(tables)
        return _public_function(steps.__name__, added.config, lambda runner, asked: runner.run_call(asked))

    return register


def tool(
    config: Callable[Arguments, AnyConfig],
) -> Callable[[Steps[AnyConfig, Returned]], Callable[Arguments, Returned]]:
    """Like `task`, for steps that return DataFrames and have nothing to store."""
    kind = cast(type[TaskConfig], config)
    return lambda steps: _public_function(steps.__name__, kind, lambda runner, asked: runner.run_tool(asked, steps))


def _public_function(name: str, config: type[TaskConfig], run: Callable[[Any, TaskConfig], Any]) -> Callable[..., Any]:
    """Returns a function with the config's parameters and docstring, as `help` shows them."""

    def call(*by_position: Any, **by_name: Any) -> Any:
        asked = config(*by_position, **by_name)
        with needing_pyspark():
            from sparkrec.api import runner
        return run(runner, asked)

    options = config.options.values()
    arguments = "".join(f"\n    {option.name}: {option.help}" for option in options)
    call.__name__, call.__qualname__, call.__module__ = name, name, "sparkrec"
    call.__doc__ = f"{inspect.getdoc(config)}\n\nArgs:{arguments}"
    cast(Any, call).__signature__ = inspect.Signature([option.parameter for option in options])
    return call
