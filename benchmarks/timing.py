"""The stopwatch."""

import gc
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def timed(action: Callable[[], T]) -> tuple[float, T]:
    """Return the seconds that `action` took, and its result."""
    gc.collect()  # Earlier garbage is not this action's cost.
    start = time.perf_counter()
    result = action()
    return time.perf_counter() - start, result


def best_of(repeat: int, action: Callable[[], T]) -> tuple[float, T]:
    """Warm up once, then return the best time and the last result. Earlier results are freed."""
    action()
    earlier = [timed(action)[0] for _ in range(repeat - 1)]
    seconds, result = timed(action)
    return min([*earlier, seconds]), result
