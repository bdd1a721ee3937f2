import struct
import time

import psutil

from docstore import emit


def by_key(this):
    emit(this.k, this.v)


def total(key, values):
    return sum(values)


def listed(key, values):
    return list(values)


def first(key, values):
    return values[0]


def as_dict(results):
    return {row["_id"]: row["value"] for row in results}


def numbers(count, keys=3):
    return [{"_id": n, "k": n % keys, "v": n} for n in range(count)]


def roomier(options):
    """With `memory=1` each emit makes a file. A large input spills many times over without that."""
    return options | {"memory": 5000} if "memory" in options else options


def exactly(value):
    """A form in which values are equal only if their types, their bits and their order are."""
    if isinstance(value, dict):
        return type(value), [(exactly(key), exactly(each)) for key, each in value.items()]
    if isinstance(value, list | tuple):
        return type(value), list(map(exactly, value))
    if isinstance(value, set | frozenset):
        return type(value), sorted(map(repr, value))
    return type(value), repr(value), struct.pack("d", value) if type(value) is float else None


def output_of(process):
    out, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    return out.strip()


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
