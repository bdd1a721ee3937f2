"""Make a job's functions of the code in `--map`, `--reduce` and `--finalize`."""

import ast
import linecache
from typing import Final

from docstore.language.values import Doc
from mapreduce.errors import refusal

PARAMETERS: Final = {"map": "this", "reduce": "key, values", "finalize": "key, value"}


def function_of(role: str, code: str, names: Doc) -> object:
    """The code is a whole function, or else a body whose last expression is its value."""
    if code.lstrip().startswith("function"):
        return code
    try:
        body = ast.parse(code.strip(), f"--{role}").body or [ast.Pass()]
    except SyntaxError as error:
        raise refusal(f"--{role} is not Python: {error.msg}, in {error.text or code!r}") from None
    match body:
        case [*_, ast.FunctionDef(name=name)]:
            pass
        case [*earlier, ast.Expr(value=ast.Lambda() as function)]:
            name = f"_{role}"
            body = [*earlier, *ast.parse(f"{name} = {ast.unparse(function)}").body]
        case _:
            name = f"_{role}"
            body = _wrapped(body, name, role)
    source, file = ast.unparse(ast.Module(body, [])) + "\n", f"--{role}"
    # Tracebacks and the compiler both look for a function's source here.
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), names)
    return names[name]


def _wrapped(body: list[ast.stmt], name: str, role: str) -> list[ast.stmt]:
    """Imports go above the function, where they run once and do not stop it from compiling."""
    imports = [each for each in body if isinstance(each, ast.Import | ast.ImportFrom)]
    [function] = ast.parse(f"def {name}({PARAMETERS[role]}): pass").body
    assert isinstance(function, ast.FunctionDef)
    function.body = [each for each in body if each not in imports] or function.body
    match function.body[-1]:
        case ast.Expr(value=value) if role != "map" or isinstance(value, ast.Tuple):
            function.body[-1] = ast.Return(value)  # A map that returns a pair is told to emit it.
    gives = ast.Return | ast.Yield | ast.YieldFrom | ast.Raise
    if role != "map" and not any(isinstance(each, gives) for each in ast.walk(function)):
        raise refusal(f"--{role} would give only null; end it with an expression, or use return")
    return [*imports, function]
