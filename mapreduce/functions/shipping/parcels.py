"""A parcel holds a job's steps, and opens wherever a task runs."""

import decimal
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property, partial
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from mapreduce.data.pickling import ComparablePickler, SameProcessPickler, ValuePickler
from mapreduce.errors import JobError, refusal
from mapreduce.functions.shipping import copying
from mapreduce.functions.shipping.held_locks import HELD_LOCKS
from mapreduce.functions.shipping.lent_scope import MODULES_LOCK, lent, python_functions
from mapreduce.functions.shipping.shared_state import Foreign, Outcome, SharedState, Trial
from mapreduce.native.scalars import DECIMAL128
from mapreduce.shuffle.tally import Tally

T_co = TypeVar("T_co", covariant=True)


class Rerun(Protocol):
    phase: str

    def run(self, steps: Any, pickler: ValuePickler, is_doubled: bool) -> Outcome: ...


class Parcel(Protocol[T_co]):
    pickler: ValuePickler
    """Reads the job's values back in the process that made the parcel."""
    has_functions: bool
    """Whether any code of the user's is in it."""

    def open(self) -> AbstractContextManager[tuple[T_co, ValuePickler]]:
        """The contents, ready to run, and the pickler for their values."""

    def first_document_hook(self) -> Callable[[], None] | None:
        """What to call once the functions have had their one chance to set anything up."""

    def check(self, tally: Tally, last_task: Rerun | None) -> None:
        """Refuse functions that carry state from one call to the next.

        After a task, this may put the work off and say so in `tally`. With no task, it does not.
        """

    def refuse_alterations(self, phase: str) -> None:
        """The part of `check` that needs no input to run again."""

    def restore_cause(self, error: JobError) -> None:
        """Give an error from `open` back its `__cause__`, where it lost it on the way."""


class Originals(Generic[T_co]):
    """The user's very functions, which stay in this process."""

    def __init__(
        self, contents: T_co, callables: Sequence[object], scope: Mapping[str, Any]
    ) -> None:
        self._contents, self._callables, self._scope = contents, callables, scope
        self.pickler: ValuePickler = SameProcessPickler()
        self.has_functions = True

    @contextmanager
    def open(self) -> Iterator[tuple[T_co, ValuePickler]]:
        with lent(self._scope, self._callables), decimal.localcontext(prec=DECIMAL128.prec):
            yield self._contents, self.pickler

    def first_document_hook(self) -> None:
        """They may share what they like."""

    def check(self, tally: Tally, last_task: Rerun | None) -> None:
        """They may share what they like."""

    def refuse_alterations(self, phase: str) -> None:
        """They may share what they like."""

    def restore_cause(self, error: JobError) -> None:
        """The job ran in this process, so the error still has its cause."""


class _Copy(NamedTuple):
    contents: Any
    callables: Sequence[object]
    copied: copying.Copied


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
        self._decimals, self._held_locks = decimal.getcontext().copy(), HELD_LOCKS.get()
        self.has_functions, self._home = bool(callables), os.getpid()
        self.pickler = ValuePickler(copied.classes)

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("_data", "_decimals", "_held_locks", "_home")}

    def _new_copy(self) -> _Copy:
        (contents, callables, scope), copied = copying.loads(self._data)
        for function in python_functions(callables):
            function.__globals__.update(scope)
        return _Copy(contents, callables, copied)

    @cached_property
    def _in_use(self) -> tuple[_Copy, SharedState]:
        copy = self._new_copy()
        if copy.copied.looks_up_modules and os.getpid() != self._home:
            copy.copied.imports.install()
        return copy, SharedState(copy.copied, copy.callables)

    @contextmanager
    def open(self) -> Iterator[tuple[T_co, ValuePickler]]:
        copy, _ = self._in_use
        pickler = ValuePickler(copy.copied.classes)
        try:
            with self._as_the_caller():
                yield copy.contents, pickler
        except JobError as error:
            with suppress(Exception):  # Its text is in the message either way.
                error.pickled_cause = pickler.dumps(error.__cause__)
            raise

    @contextmanager
    def _as_the_caller(self) -> Iterator[None]:
        held = HELD_LOCKS.set(HELD_LOCKS.get() | self._held_locks)
        try:
            with decimal.localcontext(self._decimals, prec=DECIMAL128.prec):
                yield
        finally:
            HELD_LOCKS.reset(held)

    def first_document_hook(self) -> Callable[[], None] | None:
        state = self._in_use[1]
        return None if state.is_settled else state.settle

    def check(self, tally: Tally, last_task: Rerun | None) -> None:
        if "_in_use" not in vars(self):
            return
        copy, state = self._in_use
        if last_task is None:
            state.end_phase()
        else:
            rerun = partial(self._rerun, last_task)
            trial = Trial(
                last_task.phase, lambda: rerun(self._new_copy(), False), partial(rerun, copy)
            )
            if not state.after_task(trial):
                tally.unchecked.add(os.getpid())
        tally.filled = state.filled

    def refuse_alterations(self, phase: str) -> None:
        self._in_use[1].refuse_alterations(phase)

    def _rerun(self, task: Rerun, copy: _Copy, is_doubled: bool) -> Outcome:
        with self._as_the_caller():
            outcome = task.run(copy.contents, ComparablePickler(copy.copied.classes), is_doubled)
        foreign = [each for each in copy.callables if isinstance(each, Foreign)]
        return outcome._replace(numbers=frozenset().union(*(each.numbers() for each in foreign)))

    def restore_cause(self, error: JobError) -> None:
        error.__cause__ = None
        with suppress(Exception):  # Not every exception that pickles can be rebuilt.
            error.__cause__ = self.pickler.loads(error.pickled_cause)
