"""A parcel holds a job's steps, and opens wherever a task runs."""

import decimal
import importlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from mapreduce.errors import JobError, refusal, shared_state_changed
from mapreduce.held_locks import HELD_LOCKS
from mapreduce.pickling import SameProcessPickler, ValuePickler
from mapreduce.scalars import DECIMAL128
from mapreduce.shipping import copying
from mapreduce.shipping.scope import MODULES_LOCK, lent, python_functions
from mapreduce.shipping.shared_state import SharedState

T_co = TypeVar("T_co", covariant=True)


class Parcel(Protocol[T_co]):
    pickler: ValuePickler
    """Reads the job's values back in the process that made the parcel."""

    def open(self, phase: str) -> AbstractContextManager[tuple[T_co, ValuePickler]]:
        """The contents, ready to run, and the pickler for their values."""

    def settle(self) -> None:
        """While it is open: what the functions have set up by now may not change again."""

    def restore_cause(self, error: JobError) -> None:
        """Give an error from `open` back its `__cause__`, where it lost it on the way."""


class Originals(Generic[T_co]):
    """The user's very functions, which stay in this process."""

    def __init__(
        self, contents: T_co, callables: Sequence[object], scope: Mapping[str, Any]
    ) -> None:
        self._contents, self._callables, self._scope = contents, callables, scope
        self.pickler: ValuePickler = SameProcessPickler()

    @contextmanager
    def open(self, phase: str) -> Iterator[tuple[T_co, ValuePickler]]:
        with lent(self._scope, self._callables), decimal.localcontext(prec=DECIMAL128.prec):
            yield self._contents, self.pickler

    def settle(self) -> None:
        """They may share what they like."""

    def restore_cause(self, error: JobError) -> None:
        """It never left."""


class _Unpacked(NamedTuple):
    contents: Any
    pickler: ValuePickler
    state: SharedState


class Copies(Generic[T_co]):
    """Copies of the user's functions, which behave alike in this process and in a worker."""

    def __init__(
        self, contents: T_co, callables: Sequence[object], scope: Mapping[str, Any]
    ) -> None:
        # A scope needs globals of its own, even for a function from an installed package.
        scoped = {each.__module__ for each in python_functions(callables)} if scope else set()
        try:
            with MODULES_LOCK:
                self._data, copied = copying.dumps((contents, callables, scope), scoped)
        except Exception as error:
            raise refusal(
                f"the job cannot be sent to workers: {error}; create that object inside the "
                "function, or pass workers=1 to run in this process"
            ) from error
        self._home, self._decimals = os.getpid(), decimal.getcontext().copy()
        self._held_locks = HELD_LOCKS.get()
        self.pickler = ValuePickler(copied.classes)

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("_data", "_home", "_decimals", "_held_locks")}

    @cached_property
    def _unpacked(self) -> _Unpacked:
        (contents, callables, scope), copied = copying.loads(self._data)
        for function in python_functions(callables):
            function.__globals__.update(scope)
        if os.getpid() != self._home:
            for name, module in copied.imported_late.items():
                entries = {key: value for key, value in vars(module).items() if key[:2] != "__"}
                try:
                    vars(importlib.import_module(name)).update(entries)
                except ModuleNotFoundError:  # On another machine, the copy is all there is.
                    module.__file__ = f"{name}.py"
                    sys.modules[name] = module
        return _Unpacked(contents, ValuePickler(copied.classes), SharedState(copied, callables))

    @contextmanager
    def open(self, phase: str) -> Iterator[tuple[T_co, ValuePickler]]:
        contents, pickler, state = self._unpacked
        held = HELD_LOCKS.set(HELD_LOCKS.get() | self._held_locks)
        try:
            with decimal.localcontext(self._decimals, prec=DECIMAL128.prec):
                yield contents, pickler
        except JobError as error:
            with suppress(Exception):  # Its text is in the message either way.
                error.pickled_cause = pickler.dumps(error.__cause__)
            raise
        finally:
            HELD_LOCKS.reset(held)
        if name := state.changed():
            raise shared_state_changed(phase, name)

    def settle(self) -> None:
        self._unpacked.state.settle()

    def restore_cause(self, error: JobError) -> None:
        error.__cause__ = None
        with suppress(Exception):  # Not every exception that pickles can be rebuilt.
            error.__cause__ = self.pickler.loads(error.pickled_cause)
