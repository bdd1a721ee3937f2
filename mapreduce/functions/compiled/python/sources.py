"""Find a function's syntax tree, and trust it only if it compiles to the function's own code."""

import __future__

import ast
import linecache
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Final

from mapreduce.functions.compiled.building import Uncompilable
from mapreduce.native.bytecode import with_inner

Definition = ast.FunctionDef | ast.Lambda

_FILE_NAME: Final = "<read by docstore>"
_FUTURE_FLAGS: Final = __future__.annotations.compiler_flag


def definition_of(function: FunctionType) -> Definition:
    code = function.__code__
    for _ in "as it was last read", "as it is now":
        source = ""
        with suppress(Exception):  # Tools such as doctest put a reader of their own in its place.
            source = "".join(linecache.getlines(code.co_filename, function.__globals__))
        if source and (definition := _definition(code, source)):
            return definition
        linecache.checkcache(code.co_filename)
    state = "was edited or rewritten after it was read" if source else "cannot be found"
    raise Uncompilable(f"the source of {function.__name__} {state}")


@lru_cache(maxsize=256)
def _definition(code: CodeType, source: str) -> Definition | None:
    # The user saw any warnings when the source was first compiled. This filter is for ours alone,
    # since `catch_warnings` would lose track of the program's filters if threads shared them.
    warnings.filterwarnings("ignore", module=_FILE_NAME)
    with suppress(SyntaxError, ValueError, RecursionError):
        module = _parsed(source)
        near = [each for each in module.body if _spans(each, code.co_firstlineno)]
        # A notebook compiles each statement alone. In a file, its imports affect the code too.
        if any(_compiles_to(code, statements) for statements in (near, module.body)):
            return max(_candidates(code, near), key=lambda each: _fit(code, each), default=None)
    return None


@lru_cache(maxsize=4)
def _parsed(source: str) -> ast.Module:
    return ast.parse(source, _FILE_NAME)


def _first_line(node: ast.stmt | ast.expr) -> int:
    if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.AsyncFunctionDef):
        return min(each.lineno for each in [node, *node.decorator_list])
    return node.lineno


def _spans(statement: ast.stmt, line: int) -> bool:
    return _first_line(statement) <= line <= (statement.end_lineno or 0)


def _compiles_to(code: CodeType, statements: list[ast.stmt]) -> bool:
    flags = code.co_flags & _FUTURE_FLAGS | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    compiled = compile(ast.Module(statements, []), _FILE_NAME, "exec", flags, dont_inherit=True)
    return code in with_inner(compiled)


def _candidates(code: CodeType, statements: list[ast.stmt]) -> Iterator[Definition]:
    found = [
        each
        for statement in statements
        for each in ast.walk(statement)
        if isinstance(each, ast.Lambda if code.co_name == "<lambda>" else ast.FunctionDef)
        and _first_line(each) == code.co_firstlineno
    ]
    # Several lambdas may share a line, and only the columns of their instructions tell them apart.
    return (each for each in found if len(found) == 1 or _fit(code, each)[0])


def _fit(code: CodeType, definition: Definition) -> tuple[int, int]:
    """How many of the code's instructions lie in a lambda's body. Of equals, the innermost wins."""
    if not isinstance(body := definition.body, ast.expr):
        return 0, 0
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    places = [each for each in code.co_positions() if None not in each and each[2:] != (0, 0)]
    inside = sum(start <= (a, left) and (b, right) <= end for a, b, left, right in places)
    return inside, definition.col_offset
