"""One execution of a step, as adapters see it."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tablemill._errors import Error, from_engine
from tablemill._frames import Handed, load
from tablemill._frames.results import Written, save
from tablemill._worker import journal, modules, state
from tablemill._worker.secrets import Secrets


class Vars(Mapping[str, Any]):
    """The project's variables. It notes which are read, so that only those make the step stale."""

    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values
        self.read: set[str] = set()
        self.read_all = False

    def __getitem__(self, name: str) -> Any:
        self.read.add(str(name))
        if name not in self._values:
            raise UndefinedVariableError(name)
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        self.read_all = True
        return iter(self._values)

    def __len__(self) -> int:
        self.read_all = True
        return len(self._values)

    def __repr__(self) -> str:
        return repr(dict(self))


class UndefinedVariableError(Error, KeyError):
    def __init__(self, name: str) -> None:
        message = f"undefined variable `{name}`"
        hint = f"set it under `[vars]` in `tablemill.toml`, or pass `--var {name}=…`"
        super().__init__(message, {"kind": "step", "message": message, "hint": hint})


class Task:
    def __init__(self, request: dict[str, Any], ask: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
        self.root = modules.ROOT
        self.entry: dict[str, Any] = request["entry"]
        self.inputs: dict[str, Handed] = {handed["alias"]: handed for handed in request["inputs"]}
        self.outputs: list[dict[str, str]] = request["outputs"]
        self.plots = Path(request["plots"])
        self.vars = Vars(request["vars"])
        self.secrets = Secrets(request["secrets"], lambda name: self.ask({"secret": name}))
        self.state = state.decode(request["state"])
        self.continues: bool = request["continues"]
        self.handed: list[Handed] = list(self.inputs.values())
        """All that the step has been given so far."""
        self.asked_whole: set[str] = set()
        self._ask = ask
        self._asking = threading.Lock()

    def need(self, table: str, form: str) -> Handed:
        """A late input, once the engine has brought it up to date."""
        self.handed.append(self._given(table=table, form=form))
        return self.handed[-1]

    def portion(self, alias: str, portion: str, form: str) -> Handed:
        """Of a declared input: `all`, the `unread` rows, or those `read` when the step last ran."""
        self.handed.append(
            self._given(table=self.inputs[alias]["table"], form=form, declared=[alias, portion])
        )
        return self.handed[-1]

    def ask(self, question: Any) -> Any:
        """Older versions of an input, data from a connection, a secret, or the run's id."""
        return self._answer({"ask": question})

    def _given(self, **need: Any) -> Handed:
        handed: Handed = self._answer({"need": need})
        return handed

    def _answer(self, message: dict[str, Any]) -> Any:
        # The step's threads and forked processes share one line to the engine.
        with self._asking, journal.locked():
            answer = self._ask(message)
        if "refuse" in answer:
            raise from_engine(json.dumps(answer["refuse"]), answer["refuse"]["message"])
        return answer["give"]

    def read(self, table: str, form: str) -> Any:
        return load(self.need(table, form))

    def save(self, result: Any) -> list[Written]:
        return save(result, self.outputs, self.handed)

    def conclude(self, outputs: list[Written], loaded: modules.Loaded) -> dict[str, Any]:
        observed = {
            "vars": sorted(self.vars.read),
            "all_vars": self.vars.read_all,
            "asked_whole": sorted(self.asked_whole),
            "modules": loaded.files(),
            "packages": sorted(loaded.packages),
        }
        return {"outputs": outputs, "state": state.encode(self.state), "observed": observed}
