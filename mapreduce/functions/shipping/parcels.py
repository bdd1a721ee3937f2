"""A job's steps with the user's functions in them: the very functions, or copies for workers."""

import linecache
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property, partial
from types import FunctionType, MethodType

from mapreduce.data.partitions import Partition
from mapreduce.data.pickling import SameProcessPickler, ValuePickler
from mapreduce.errors import JobError, refusal
from mapreduce.functions.javascript.runtime import Runtime
from mapreduce.functions.shipping import copying
from mapreduce.functions.shipping.shared_state import SharedState
from mapreduce.functions.shipping.trials import Copy, Trial
from mapreduce.shuffle.runs import Part
from mapreduce.shuffle.tally import Tally
from mapreduce.shuffle.tasks import Done, Parcel, Steps, Task

HELD_LOCKS: ContextVar[frozenset[int]] = ContextVar("held_locks", default=frozenset())
"""The numbers of the locks that the code which starts a job holds until the job ends.

They travel with the job, so that a worker never waits for one of them.
"""

_MODULES_LOCK = threading.RLock()
"""Held while a scope stands in the user's real modules, and while those are being copied."""


class Originals(Parcel):
    """The user's very functions. They stay in this process, so they may share what they like."""

    def __init__(
        self, steps: Steps, functions: Sequence[object], scope: Mapping[str, object]
    ) -> None:
        super().__init__(steps)
        self._functions, self._scope, self.pickler = functions, scope, SameProcessPickler()

    @contextmanager
    def open(self) -> Iterator[tuple[Steps, ValuePickler]]:
        with _lent(self._scope, self._functions), super().open() as opened:
            yield opened


class Copies(Parcel):
    """Copies of the user's functions, which behave alike in this process and in a worker."""

    has_functions = True

    def __init__(
        self, steps: Steps, functions: Sequence[object], scope: Mapping[str, object]
    ) -> None:
        super().__init__(steps)
        # A scope needs globals of its own, even for a function from an installed package.
        scoped = {each.__module__ for each in python_functions(functions)} if scope else set()
        try:
            with _MODULES_LOCK:
                self._data, copied = copying.dumps((steps, functions, scope), scoped)
        except Exception as error:
            raise refusal(
                f"the job cannot be sent to workers: {error}; create that object inside the "
                "function, or pass workers=1 to run in this process"
            ) from error
        self._held_locks, self._home = HELD_LOCKS.get(), os.getpid()
        self.pickler = ValuePickler(copied.classes)
        # A notebook's cell is in no file, from which a worker could quote it in a traceback.
        # The mark of a cell in linecache is that its entry's second item, the file's time, is None.
        files = {each.__code__.co_filename for each in python_functions(functions)}
        cached = ((name, linecache.cache.get(name)) for name in files)
        self._cells = {name: entry for name, entry in cached if entry and entry[1:2] == (None,)}

    def __getstate__(self) -> dict[str, object]:
        sent = "_data", "_decimals", "_held_locks", "_home", "_cells"
        return {name: vars(self)[name] for name in sent}

    def _new_copy(self) -> Copy:
        (steps, functions, scope), copied = copying.loads(self._data)
        for function in python_functions(functions):
            function.__globals__.update(scope)
        runtimes = [each.start() for each in functions if isinstance(each, Runtime)]
        return Copy(steps, [each for each in functions if callable(each)], runtimes, copied)

    @cached_property
    def _state(self) -> SharedState:
        """The state of the one copy that this process runs its tasks with."""
        copy = self._new_copy()
        linecache.cache.update(self._cells)
        if copy.copied.looks_up_modules and os.getpid() != self._home:
            copy.copied.imports.install()
        return SharedState(copy)

    @contextmanager
    def open(self) -> Iterator[tuple[Steps, ValuePickler]]:
        copy = self._state.copy
        pickler = ValuePickler(copy.copied.classes)
        held = HELD_LOCKS.set(HELD_LOCKS.get() | self._held_locks)
        try:
            with self._decimal_context():
                yield copy.steps, pickler
        except JobError as error:
            with suppress(Exception):  # The cause's text is in the message either way.
                error.pickled_cause = pickler.dumps(error.__cause__)
            raise
        finally:
            HELD_LOCKS.reset(held)

    def first_document_hook(self) -> Callable[[], None] | None:
        return None if self._state.is_settled else self._state.settle

    def after_task(self, task: Task, source: Partition | Part) -> None:
        if not self._state.after_task(Trial(task, source, self._state.copy, self._new_copy)):
            task.tally.unchecked.add(os.getpid())
        task.tally.filled = self._state.filled

    def end_phase(self) -> Done:
        with self.open():
            self._state.end_phase()
        return Done([], Tally(filled=self._state.filled))

    def refuse_alterations(self) -> None:
        self._state.refuse_alterations("reduce", allows_filling=False)

    def restore_cause(self, error: JobError) -> None:
        error.__cause__ = None
        with suppress(Exception):  # Not every exception that pickles can be rebuilt.
            error.__cause__ = self.pickler.loads(error.pickled_cause)


def python_functions(callables: Iterable[object]) -> Iterator[FunctionType]:
    """The plain functions behind partials, methods, decorators and callable objects."""
    for outer in callables:
        if isinstance(outer, partial):
            yield from python_functions([outer.func])
        elif isinstance(outer, MethodType):
            yield from python_functions([outer.__func__])
        elif isinstance(outer, FunctionType):
            yield outer
        elif callable(outer) and isinstance(call := type(outer).__call__, FunctionType):
            yield call
        if hasattr(outer, "__wrapped__"):
            yield from python_functions([outer.__wrapped__])


@contextmanager
def _lent(scope: Mapping[str, object], callables: Iterable[object]) -> Iterator[None]:
    """Put `scope` among the functions' real globals for a while."""
    if not scope:
        yield
        return
    with _MODULES_LOCK:
        namespaces = [function.__globals__ for function in python_functions(callables)]
        hidden = [{name: names[name] for name in scope if name in names} for names in namespaces]
        try:
            for names in namespaces:
                names.update(scope)
            yield
        finally:
            for names, before in zip(namespaces, hidden, strict=True):
                for name in scope:
                    names.pop(name, None)
                names.update(before)
