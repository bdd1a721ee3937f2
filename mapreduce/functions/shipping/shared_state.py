"""Catch a job that carries state between documents. Each worker would see only its own copy.

Most changes to what the functions can reach are refused outright. A few are what a cache or a
table loaded on first use would make too. For those, some input is run again, by the used copy of
the job and by a fresh one, and the job goes on only if they agree.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum, auto
from inspect import CO_GENERATOR
from typing import Final, NamedTuple

from mapreduce.errors import shared_state_changed
from mapreduce.functions.shipping.reach import Contents, Keeper, Reach, Record
from mapreduce.functions.shipping.trials import Copy, Trial
from mapreduce.native.bytecode import names_in

_ALWAYS_CHEAP_SECONDS: Final = 0.0005
_WORK_PER_CHECK: Final = 100
_QUICK_SECONDS: Final = 1


class Change(Enum):
    LOADED = auto()
    """A variable that had no value has been given one."""
    CACHED = auto()
    """A `functools.cache` has been used."""
    INTERNAL = auto()
    """An installed package's object has changed within, or a variable of JavaScript's has."""
    OPAQUE = auto()
    """Such an object's array has changed, or some object in a large table has."""
    GREW = auto()
    """A dict has more keys, and its others are as they were."""
    FILLED = auto()
    """A list or a set that was empty has been filled."""
    ALTERED = auto()


class Finding(NamedTuple):
    name: str
    change: Change


class _Budget:
    """Keeps something costly to a small share of a worker's time."""

    def __init__(self) -> None:
        self._next = 0.0

    @property
    def allows(self) -> bool:
        return time.monotonic() >= self._next

    def spend(self, action: Callable[[], object]) -> None:
        started = time.monotonic()
        action()
        cost = time.monotonic() - started
        self._next = 0 if cost < _ALWAYS_CHEAP_SECONDS else started + cost * _WORK_PER_CHECK


class SharedState:
    """Watches the copy of a job with which this process runs its tasks."""

    def __init__(self, copy: Copy) -> None:
        self.copy, self._copied = copy, copy.copied
        for each in copy.runtimes:
            each.watch()
        self._reach = Reach(self._roots(), copy.copied.classes)
        self._looked_at = time.monotonic()
        self._checks, self._trials = _Budget(), _Budget()
        self.is_settled = False
        self._doubted: set[str] = set()
        """The names whose changes may be harmless."""
        self._is_tried = True
        """Whether a trial has followed the last such change."""
        self._tried: defaultdict[str, set[str]] = defaultdict(set)
        """The doubted names that each phase has had a trial for."""
        self._last: Trial | None = None
        self._is_checked = True
        self.filled: str | None = None
        """A name that the functions have put data in, which the caller will never see."""

    def settle(self) -> None:
        """Call this after a document. The very first may set up anything, if it then stays put."""
        self.is_settled = True
        self._note(self._findings())

    def after_task(self, trial: Trial) -> bool:
        """Do what checking is cheap now. If that is not all of it, return False."""
        self._last, self._is_checked = trial, self._checks.allows
        if self._is_checked:
            self._checks.spend(lambda: self.refuse_alterations(trial.phase))
        if self._trials.allows or self._doubted - self._tried[trial.phase]:
            self._trials.spend(lambda: self._try(trial))
        return self._is_checked and self._is_tried

    def end_phase(self) -> None:
        trial, self._last = self._last, None
        if trial is not None:
            if not self._is_checked:
                self.refuse_alterations(trial.phase)
            self._try(trial)

    def refuse_alterations(self, phase: str, allows_filling: bool = True) -> set[Change]:
        """Return the kinds of the other changes."""
        findings = self._findings()
        for runtime in self.copy.runtimes:
            for name, is_sure in runtime.changes().items():
                findings.append(Finding(name, Change.ALTERED if is_sure else Change.INTERNAL))
        for name, change in findings:
            if change is Change.ALTERED or (change is Change.FILLED and not allows_filling):
                raise shared_state_changed(phase, name)
        self._note(findings)
        return {change for _, change in findings}

    def _try(self, trial: Trial) -> None:
        untried = self._doubted - self._tried[trial.phase]
        if self._is_tried and not untried:
            return
        names = " or ".join(sorted(untried or self._doubted))
        if trial.depends_on_history():
            raise shared_state_changed(trial.phase, names)
        # For input that it has seen, a cache rewrites nothing, and scratch space ends as it did.
        if Change.OPAQUE in self.refuse_alterations(trial.phase):
            trial.run(self.copy)
            if Change.OPAQUE in self.refuse_alterations(trial.phase):
                raise shared_state_changed(trial.phase, names)
        self._tried[trial.phase] |= self._doubted
        self._is_tried = True

    def _can_emit(self) -> bool:
        codes = [each.__code__ for each in self._copied.functions]
        return any("emit" in names_in(each) or each.co_flags & CO_GENERATOR for each in codes)

    def _roots(self) -> list[object]:
        copied = self._copied
        definitions = [*copied.modules, *copied.imports.originals, *copied.classes]
        return [*definitions, *copied.functions, *self.copy.functions]

    def _findings(self) -> list[Finding]:
        changed, tables = self._reach.changed(), list(self._reach.changed_tables())
        is_new = (id(each) not in self._reach.records for each in self._copied.imports.originals)
        if changed or tables or any(is_new):
            self._reach = Reach(self._roots(), self._copied.classes, self._reach)
        findings = [finding for record, now in changed for finding in _judged(record, now)]
        for name, is_within_objects in tables:
            findings.append(Finding(name, Change.OPAQUE if is_within_objects else Change.ALTERED))
        return findings

    def _note(self, findings: list[Finding]) -> None:
        was_slow = time.monotonic() - self._looked_at > _QUICK_SECONDS
        self._looked_at = time.monotonic()
        for name, change in findings:
            if change in (Change.GREW, Change.FILLED, Change.ALTERED) and not self._can_emit():
                self.filled = name
            if change is Change.CACHED and not self._reach.gained:
                continue  # It hands out nothing that could be changed.
            may_be_a_load = change not in (Change.INTERNAL, Change.OPAQUE)
            if may_be_a_load and was_slow and self._reach.has_gained_much:
                continue  # A fresh copy would load a model a second time.
            self._doubted.add(name)
            self._is_tried = False


def _judged(record: Record, now: Contents) -> Iterator[Finding]:
    was = record.contents
    if was.position != now.position:
        yield Finding(record.name, Change.ALTERED)
    elif record.keeper is Keeper.LIBRARY and was.checksum != now.checksum:
        yield Finding(record.name, Change.OPAQUE)
    elif record.keeper is not Keeper.USER:
        is_cache = record.keeper is Keeper.CACHE
        yield Finding(record.name, Change.CACHED if is_cache else Change.INTERNAL)
    elif was.keys is None and not was.values:
        yield Finding(record.name, Change.FILLED)
    elif was.keys is None or now.keys is None or was.checksum != now.checksum:
        yield Finding(record.name, Change.ALTERED)
    else:
        yield from set(_judged_entries(record, dict(zip(now.keys, now.values, strict=True))))


def _judged_entries(record: Record, now: dict[object, object]) -> Iterator[Finding]:
    before = dict(zip(record.contents.keys or (), record.contents.values, strict=True))
    has_variables = record.has_variables
    for key in before.keys() - now.keys():
        yield Finding(str(key) if has_variables else record.name, Change.ALTERED)
    for key, value in now.items():
        name, old = str(key) if has_variables else record.name, before.get(key)
        if key not in before and not has_variables:
            yield Finding(name, Change.GREW)
        elif value is old:
            continue
        elif old is None or old is False or (type(old) in (dict, list, set, tuple) and not old):
            yield Finding(name, Change.LOADED)
        elif not (has_variables and _is_equal(old, value)):
            yield Finding(name, Change.ALTERED)


def _is_equal(old: object, new: object) -> bool:
    with suppress(Exception):  # An array has no single answer.
        return type(old) is type(new) and bool(old == new)
    return False
