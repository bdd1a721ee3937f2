"""Print docs/reference.md from the signatures and docstrings of the public names.

Signatures come from the source, because each version of Python prints an annotation in its own way.
"""

import ast
import inspect
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import is_typeddict

import docstore
import mapreduce

PACKAGES = ("docstore", "mapreduce")
WIDTH = 100
INTRODUCTION = """\
# Python API

Each public name, as `help()` describes it. `scripts/reference.py` writes this page.
The groups of `**options`, and the other names in the signatures, are under [Types](#types).
[Jobs](jobs.md#options) and [Reading each format](reading.md#options) say what the options mean."""

types: dict[str, str] = {}
"""The definition of each alias and group of options that the page has named so far."""


@cache
def statements(module: str) -> list[ast.stmt]:
    """Parse a module, or its stub if it is compiled."""
    path = Path(inspect.getfile(sys.modules[module]))
    if path.suffix != ".py":
        path = path.with_name(f"{module.rpartition('.')[2]}.pyi")
    return ast.parse(path.read_text(encoding="utf-8")).body


def definition(module: str, name: str) -> tuple[str, ast.stmt] | None:
    """Follow imports to the module and the statement that define `name`, if it is ours."""
    for node in reversed(statements(module)):  # A function's overloads come before it.
        match node:
            case ast.FunctionDef(name=found) | ast.ClassDef(name=found) if found == name:
                return module, node
            case ast.Assign(targets=[ast.Name(id=found)]) if found == name:
                return module, node
            case ast.ImportFrom(module=str(origin)) if origin.startswith(PACKAGES):
                if name in (alias.name for alias in node.names):
                    return definition(origin, name)
    return None


def note_types(module: str, code: ast.AST) -> None:
    """Add to `types` each alias and group of options that `code` names, and what those name."""
    names = {node.id for node in ast.walk(code) if isinstance(node, ast.Name)}
    for name in sorted(names - set(types)):
        match definition(module, name):
            case home, ast.Assign() as node:
                types[name] = ast.unparse(node)
                note_types(home, node)
            case home, ast.ClassDef() as node if is_typeddict(getattr(sys.modules[home], name)):
                types[name] = ast.unparse(node)
                note_types(home, node)


def signature(module: str, name: str, function: ast.FunctionDef) -> str:
    """Write a call's parameters and result, on several lines if one is too short."""
    note_types(module, function.args)
    text = re.sub(r"^(self|cls)(, |$)", "", ast.unparse(function.args))
    text = re.sub(r"(?<=\S)=(?=\S)", " = ", text)
    result = ""
    if function.returns and function.name != "__init__":
        note_types(module, function.returns)
        result = " -> " + ast.unparse(function.returns).strip("'")
    if len(line := f"{name}({text}){result}") <= WIDTH:
        return line
    parameters = re.split(r", (?=\*|\w+: )", text)
    return f"{name}(\n" + "".join(f"    {each},\n" for each in parameters) + f"){result}"


def fenced(language: str, code: str) -> str:
    """The language is never "python", which marks the blocks that the tests run as one program."""
    return f"```{language}\n{code}\n```"


def described(docstring: str | None) -> Iterator[str]:
    for paragraph in inspect.cleandoc(docstring or "").split("\n\n"):
        yield fenced("pycon", paragraph) if paragraph.startswith(">>>") else paragraph


def methods(module: str, name: str) -> dict[str, ast.FunctionDef]:
    """The last definition of each function in a class, so not its overloads."""
    [node] = (x for x in statements(module) if isinstance(x, ast.ClassDef) and x.name == name)
    return {each.name: each for each in node.body if isinstance(each, ast.FunctionDef)}


def members(cls: type) -> Iterator[str]:
    """Describe each documented method, but for those that a public base class describes."""
    public = [base for base in cls.__mro__[1:] if base.__name__ in docstore.__all__]
    if public:
        yield f"It also has the methods of [{public[0].__name__}](#{public[0].__name__.lower()})."
    seen = {name for base in public for name in dir(base) if name not in vars(cls)}
    for base in (each for each in cls.__mro__ if each.__module__.startswith(PACKAGES)):
        for name, node in methods(base.__module__, base.__name__).items():
            docstring = ast.get_docstring(node)
            if docstring and not name.startswith("_") and name not in seen:
                seen.add(name)
                yield f"### {cls.__name__}.{name}"
                if not isinstance(vars(base)[name], property):
                    yield fenced("py", signature(base.__module__, name, node))
                yield from described(docstring)


def entry(title: str, value: object) -> Iterator[str]:
    yield f"## {title}"
    if value is docstore.MongoClient:  # Calls return the other classes, so nobody constructs them.
        constructor = methods(value.__module__, title)["__init__"]
        yield fenced("py", signature(value.__module__, title, constructor))
    elif not isinstance(value, type):
        module, node = definition(value.__module__, value.__name__)
        yield fenced("py", signature(module, title, node))
    yield from described(value.__doc__)
    if isinstance(value, type):
        yield from members(value)


def page() -> Iterator[str]:
    entries = {name: getattr(docstore, name) for name in docstore.__all__}
    for name in mapreduce.__all__:
        if callable(value := getattr(mapreduce, name)) and value not in entries.values():
            entries[f"mapreduce.{name}"] = value
    titles = sorted(entries, key=lambda title: (title[0].isupper(), title))
    yield INTRODUCTION
    yield ",\n".join(f"[{title}](#{title.lower().replace('.', '')})" for title in titles)
    shared = sorted(set(mapreduce.__all__) & set(docstore.__all__) - {"map_reduce"})
    yield f"These are in `docstore`. The engine, `mapreduce`, has `{'`, `'.join(shared)}` too."
    yield from list(described(docstore.__doc__))[1:]
    for title in titles:
        yield from entry(title, entries[title])
    yield "## Types"
    yield fenced("py", "\n\n".join(types[name] for name in sorted(types)))


print(*page(), sep="\n\n")
