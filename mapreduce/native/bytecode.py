"""All that the engine knows about CPython's bytecode."""

import dis
import inspect
import sys
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dis import Instruction
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter
from types import CodeType, FunctionType

from mapreduce.native.fields import EACH, Fields, along, union

_LOADS = {"LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW"}
_ENDS_IN_LOAD = {"LOAD_FAST_LOAD_FAST", "LOAD_FAST_BORROW_LOAD_FAST_BORROW", "STORE_FAST_LOAD_FAST"}
_STORES = {"STORE_FAST": 1, "STORE_FAST_LOAD_FAST": 1, "STORE_FAST_STORE_FAST": 2}
_CALLS = {"CALL", "CALL_KW", "CALL_FUNCTION_EX"}
_ONE_VALUE = _LOADS | {"LOAD_CONST", "LOAD_SMALL_INT"}
# With one of these, a function can reach its argument without naming it.
_INTROSPECTION = frozenset(
    {"locals", "vars", "eval", "exec", "breakpoint", "set_trace"}
    | {"_getframe", "currentframe", "stack", "f_locals"}
)


def attribute_reads(code: CodeType) -> dict[int, str]:
    """The fields that `code` reads as `x.name` without calling them, by instruction offset."""
    steps = list(dis.get_instructions(code))
    called = _plain_callees(steps)
    return {
        step.offset: step.argval for step in steps if _is_read(step) and step.offset not in called
    }


def _is_read(step: Instruction) -> bool:
    """`get` and Python's special names are never fields."""
    is_attribute = step.opname == "LOAD_ATTR" and not _is_method(step)
    return is_attribute and step.argval != "get" and not step.argval.startswith("__")


def _is_method(step: Instruction) -> bool:
    if sys.version_info >= (3, 12):
        return step.opname == "LOAD_ATTR" and bool((step.arg or 0) & 1)
    return step.opname == "LOAD_METHOD"


def _plain_callees(steps: Sequence[Instruction]) -> set[int]:
    """Find what is called without being loaded as a method, such as `x.name` in `x.name(*args)`.

    Such a call has a NULL on the stack: above the callee from Python 3.13, and earlier below it.
    """
    steps = [step for step in steps if step.opname not in ("NOP", "EXTENDED_ARG")]
    if sys.version_info >= (3, 13):
        return {step.offset for step, after in pairwise(steps) if after.opname == "PUSH_NULL"}
    return {
        _callee_above(steps, index)
        for index, step in enumerate(steps)
        if step.opname == "PUSH_NULL" or (step.opname == "LOAD_GLOBAL" and (step.arg or 0) & 1)
    }


def _callee_above(steps: Sequence[Instruction], index: int) -> int:
    """Follow one path from a NULL to its call, to the step that last put a value just above it."""
    depth, callee = 0, -1
    while index < len(steps):
        step = steps[index]
        is_jump = step.opcode in dis.hasjrel
        jumps = step.opname in ("JUMP_FORWARD", "FOR_ITER", "SEND")  # Loops are stepped over.
        depth += dis.stack_effect(step.opcode, step.arg, jump=jumps)
        if step.opname in _CALLS and depth == 1:
            break
        if depth == 2 and not is_jump and step.opname not in ("POP_TOP", "KW_NAMES", "PRECALL"):
            callee = step.offset
        index = bisect_left(steps, step.argval, key=attrgetter("offset")) if jumps else index + 1
    return callee


def names_in(code: CodeType) -> Iterator[str]:
    """Every global, attribute and string that `code` or its inner functions mention."""
    for block in with_inner(code):
        yield from block.co_names
        yield from (constant for constant in block.co_consts if isinstance(constant, str))


def imports_in(code: CodeType) -> Iterator[str]:
    """The modules that `code` or its inner functions import as they run, with any leading dots."""
    for block in with_inner(code):
        steps = [each for each in dis.get_instructions(block) if each.opname != "EXTENDED_ARG"]
        for level, step in zip(steps, steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                yield "." * level.argval + step.argval


def with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_inner(constant)


def fields_read(function: object) -> Fields:
    """The fields that a function reads of its first argument; in any doubt, all of them."""
    if not isinstance(function, FunctionType) or sys.gettrace() is not None:
        return None
    return _fields_read(function.__code__)


@lru_cache(maxsize=256)
def _fields_read(code: CodeType) -> Fields:
    if not code.co_argcount or code.co_flags & inspect.CO_VARARGS:
        return None
    if not _INTROSPECTION.isdisjoint(code.co_names):
        return None
    return _Uses(code).fields(code.co_varnames[0])


class _Uses:
    """Follows what one function does with its local variables."""

    def __init__(self, code: CodeType) -> None:
        self._captured = code.co_cellvars
        self._steps = list(dis.get_instructions(code))
        self._reads = attribute_reads(code)

    def fields(self, variable: str, *followed: str) -> Fields:
        """What is read of any value that `variable` holds."""
        if variable in self._captured or variable in followed:
            return None
        uses = []
        for index, step in enumerate(self._steps):
            names = _locals_named(step)[_STORES.get(step.opname, 0) :]
            if variable not in names:
                continue
            if variable in names[:-1] or step.opname not in _LOADS | _ENDS_IN_LOAD:
                return None
            uses.append(self._used_at(index, variable, *followed))
        return union(*uses)

    def _used_at(self, load: int, *followed: str) -> Fields:
        if name := _tested_name(self._steps, load):
            return along(name)
        path, end = _path_from(self._steps, load + 1, self._reads, in_loop=len(followed) > 1)
        match [step.opname for step in self._steps[end : end + 3]]:
            case ["GET_ITER", "FOR_ITER", store] if path and store in _STORES:
                item = _locals_named(self._steps[end + 2])[0]
                return along(path, {EACH: self.fields(item, *followed)})
        return along(path)


def _locals_named(step: Instruction) -> tuple[str, ...]:
    if step.opcode not in dis.haslocal:
        return ()
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)


def _tested_name(steps: Sequence[Instruction], index: int) -> list[str]:
    """The name in `"name" in this`, where `steps[index]` loads `this`."""
    name, load, test = steps[index - 1 : index + 2]
    is_test = test.opname == "CONTAINS_OP" and load.opname in _LOADS and not load.is_jump_target
    return [name.argval] if is_test and _is_name(name) else []


def _path_from(
    steps: Sequence[Instruction], index: int, reads: dict[int, str], in_loop: bool
) -> tuple[list[str], int]:
    """Follow `.name`, `["name"]` and a closing `.get("name")` from the value just loaded.

    Returns the path, and the index of the step that then uses its value.
    """
    path: list[str] = []
    while True:
        step = steps[index]
        if step.offset in reads and _is_plain(step.argval):
            if (path or in_loop) and hasattr(list, step.argval):  # Perhaps an array's method.
                return path, index
            path.append(step.argval)
            index += 1
        elif _is_name(step) and _is_subscript(steps[index + 1]):
            path.append(step.argval)
            index += 2
        elif _is_method(step) and step.argval == "get" and _is_first_argument(steps, index + 1):
            return [*path, steps[index + 1].argval], index
        else:
            return path, index


def _is_first_argument(steps: Sequence[Instruction], index: int) -> bool:
    """Whether a constant name is a call's whole first argument, with at most a simple default."""
    if not _is_name(steps[index]):
        return False
    default = steps[index + 1]
    is_empty = default.opname in ("BUILD_LIST", "BUILD_MAP") and default.arg == 0
    count = 2 if default.opname in _ONE_VALUE or is_empty else 1
    call = steps[index + count]
    return call.opname in ("PRECALL", "CALL") and call.arg == count


def _is_subscript(step: Instruction) -> bool:
    return step.opname == "BINARY_SUBSCR" or (step.opname, step.argrepr) == ("BINARY_OP", "[]")


def _is_name(step: Instruction) -> bool:
    return step.opname == "LOAD_CONST" and isinstance(step.argval, str) and _is_plain(step.argval)


def _is_plain(name: str) -> bool:
    """Whether a name is only ever a field, and means that field in a server's projection too."""
    return bool(name) and not name.startswith("__") and not {".", "$", "\0"} & set(name)
