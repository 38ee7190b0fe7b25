"""The decorators, their triggers, and the context that a function may ask for."""

import datetime
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

from tablemill._transform import register
from tablemill.dialects.tabsdata.connectors import Dest, Src
from tablemill.dialects.tabsdata.errors import ApiException, out_of_scope, texts

if TYPE_CHECKING:
    from tablemill._worker.task import Task

REGISTRY = "__tabsdata_functions__"


class Trigger:
    pass


@dataclass
class AllTablesTrigger(Trigger):
    """A commit to any input."""


@dataclass
class TablesTrigger(Trigger):
    tables: list[str]


@dataclass
class CronTrigger(Trigger):
    mask: str


@dataclass
class Declared:
    """What a decorator makes of a function."""

    func: Callable[..., Any]
    kind: str
    inputs: list[str]
    outputs: list[str]
    connector: Src | Dest | None
    trigger: dict[str, Any] | None

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError(f"a {self.kind} is not called directly; its `.func` is the function")


Decorator = Callable[[Callable[..., Any]], Declared]


def publisher(
    source: Src, output_tables: list[str], trigger_by: Any = None, on_tables: Any = None
) -> Decorator:
    """Reads `source` through the collection's connection. Without `trigger_by`, it runs only when asked."""
    if not isinstance(source, Src):
        raise ApiException("`source` must be a source, such as `LocalFileSrc(paths=[…])`")
    if isinstance(trigger_by, AllTablesTrigger):
        raise ApiException(
            "a publisher has no input tables to trigger it", "use `TablesTrigger` or `CronTrigger`"
        )
    return _decorator("publisher", [], texts("output_tables", output_tables), source, trigger_by, on_tables)


def transformer(
    input_tables: list[str], output_tables: list[str], trigger_by: Any = None, on_tables: Any = None
) -> Decorator:
    """Makes tables in its own collection from tables in any."""
    inputs, outputs = texts("input_tables", input_tables), texts("output_tables", output_tables)
    return _decorator("transformer", inputs, outputs, None, trigger_by, on_tables)


def subscriber(destination: Dest, input_tables: list[str], trigger_by: Any = None) -> Decorator:
    """Writes one frame to each of `destination`'s paths or tables, through the collection's connection."""
    if not isinstance(destination, Dest):
        raise ApiException("`destination` must be a destination, such as `LocalFileDest(paths=[…])`")
    return _decorator("subscriber", texts("input_tables", input_tables), [], destination, trigger_by, None)


def stream_publisher(*arguments: Any, **options: Any) -> NoReturn:
    out_of_scope("stream publishers", "use a `publisher` with a `CronTrigger`")


def _decorator(
    kind: str,
    inputs: list[str],
    outputs: list[str],
    connector: Src | Dest | None,
    trigger_by: Any,
    on_tables: Any,
) -> Decorator:
    if on_tables:
        out_of_scope(
            "`on_tables` and `dataquality`", "put `checks` on a SQL or Python step that reads the table"
        )
    trigger = _trigger(trigger_by)

    def declare(function: Callable[..., Any]) -> Declared:
        declared = Declared(function, kind, inputs, outputs, connector, trigger)
        register(REGISTRY, lambda line: (declared, line))
        return declared

    return declare


def _trigger(trigger: Any) -> dict[str, Any] | None:
    if trigger is None or isinstance(trigger, AllTablesTrigger):
        return None
    if isinstance(trigger, CronTrigger):
        return {"cron": str(trigger.mask)}
    tables = trigger.tables if isinstance(trigger, TablesTrigger) else trigger
    return {"tables": texts("trigger_by", tables, empty=True)}


class Secret:
    """A text that does not show when it is printed."""

    def __init__(self, value: str | None = None) -> None:
        self._value = value

    def value(self) -> str | None:
        return self._value

    def __repr__(self) -> str:
        return "Secret(***)"


class TrxCtx:
    """Given to a last parameter with this annotation."""

    def __init__(self, task: "Task") -> None:
        self._task = task
        self.project = task.root.name
        self.collection: str = task.entry["collection"]
        self.function: str = task.entry["name"]

    @functools.cached_property
    def _run(self) -> Any:
        return self._task.ask("run")

    @property
    def exec_plan_id(self) -> str:
        return str(self._run["id"])

    trx_id = execution_id = transaction_id = exec_plan_id

    @property
    def triggered_on(self) -> datetime.datetime:
        start = datetime.datetime.fromtimestamp(0, datetime.UTC)
        return start + datetime.timedelta(milliseconds=self._run["milliseconds"])

    @property
    def exec_plan_ts(self) -> str:
        return self.triggered_on.isoformat()

    def get_attr(self, key: str) -> Any:
        return self._task.state.get(key)

    def set_attr(self, key: str, value: Any) -> None:
        """Saves a value for the next run. It is published with the outputs, or not at all."""
        self._task.state[key] = value

    def add_metadata(self, key: str, value: Any) -> None:
        """Writes it to the run's log."""
        print(f"{key}: {value}")

    def secret(self, name: str, key: str | None = None) -> Secret:
        """`name.key` is the project's secret `name_key`."""
        return Secret(self._task.secrets[(name if key is None else f"{name}.{key}").replace(".", "_")])

    @property
    def secret_names(self) -> list[str]:
        return list(self._task.secrets)
