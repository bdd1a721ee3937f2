"""Run compiled tasks on threads, which start at once and share their runs without files."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import Any, Final

from mapreduce.data.cutting import gathered
from mapreduce.data.partitions import Bundle, Unreachable
from mapreduce.shuffle.runs import Scratch
from mapreduce.shuffle.tasks import CompiledSteps, Done, NeedsInterpreter, Parcel

Numbered = tuple[int, Any]
"""A task's number, and its partition or its part of the keys."""

_TASKS_PER_THREAD: Final = 4
_LARGEST_BUNDLE: Final = 48 * 1024 * 1024
_PATIENCE_SECONDS: Final = 0.15


class Threads(Parcel):
    """Runs tasks on threads, and is their parcel too, so that its `check` can stop them.

    No function of the user's runs here, since a thread cannot be stopped in one.
    """

    def __init__(self, steps: CompiledSteps, count: int, scratch: Scratch) -> None:
        super().__init__(steps)
        self._compiled, self._count, self._scratch = steps, count, scratch
        self._is_stopping = False
        self._waited = self._worked = 0.0
        self._used_before = time.process_time()

    def check(self, will_interpret: bool = False) -> None:
        if will_interpret or self._is_stopping:
            raise NeedsInterpreter

    def run(
        self, task: Callable[..., Done], inputs: Iterator[Numbered], size: int
    ) -> Generator[tuple[int, Done], None, Iterator[Numbered]]:
        """Yield each task's size and result, until one needs a worker. Return the inputs left.

        Partitions that come to `size` in all are bundled, since fewer runs take less merging.
        """
        share = min(size // (_TASKS_PER_THREAD * self._count), _LARGEST_BUNDLE)
        bundles = gathered(inputs, share, lambda each: each[1].size or 1)
        waiting: deque[tuple[list[Numbered], Future[Done] | None]] = deque()
        self._is_stopping = False
        with ThreadPoolExecutor(self._count, "docstore") as threads:
            try:
                while not self._is_held_up():
                    for some in bundles:
                        future = self._submit(threads, task, some)
                        waiting.append((some, future))
                        if not future or len(waiting) >= 2 * self._count:
                            break
                    if not waiting or not (future := waiting[0][1]):
                        break
                    if isinstance(future.exception(), NeedsInterpreter | Unreachable):
                        break
                    finished, _ = waiting.popleft()
                    yield sum(each.size for _, each in finished), future.result()
            finally:
                self._is_stopping = True
        return chain(*(some for some, _ in waiting), inputs)

    def _submit(
        self, threads: ThreadPoolExecutor, task: Callable[..., Done], some: list[Numbered]
    ) -> Future[Done] | None:
        """Start one task for all of these inputs, unless any of them needs a worker."""
        steps = self._compiled
        own = tuple(steps.for_a_thread(x) if steps.is_compiled(x) else None for _, x in some)
        if None in own:
            return None
        number, _ = some[0]
        return threads.submit(self._timed, task, number, Bundle(own) if len(own) > 1 else own[0])

    def _timed(self, task: Callable[..., Done], number: int, each: object) -> Done:
        self.check()
        started, used = time.monotonic(), time.thread_time()
        done = task(self, self._scratch, number, each)
        worked = time.thread_time() - used
        self._worked += worked
        self._waited += time.monotonic() - started - worked
        return done

    def _is_held_up(self) -> bool:
        """Whether the threads mostly wait, because another thread keeps the interpreter's lock.

        They also wait when other programs keep the cores busy, but workers would do no better.
        """
        used_elsewhere = time.process_time() - self._used_before - self._worked
        lost = min(self._waited, used_elsewhere * self._count)
        return lost > _PATIENCE_SECONDS * self._count + 0.75 * self._worked
