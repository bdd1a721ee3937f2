"""Compile a projection: keep or drop a tree of fields, then trim the arrays that it names."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Final

from docstore.language.filters import compile_filter, element_match
from docstore.language.paths import DBREF_FIELDS, Path, descend, fields_of, split, split_strictly
from docstore.language.values import INT32, Doc, is_nan, is_number, is_true
from mapreduce.errors import refusal
from mapreduce.fields import Fields, union

Tree = dict[str, "Tree | None"]
"""Paths with their common beginnings shared; None ends one."""

Step = Callable[[Doc, Doc], Doc]
"""Takes the result so far and the original document, and gives the next result."""


@dataclass(frozen=True, slots=True)
class Projection:
    apply: Callable[[Doc], Doc]
    fields: Fields


@dataclass(frozen=True, slots=True)
class _Entry:
    """What a projection asks for at one path."""

    path: Path
    kind: str  # "include", "exclude", "$", or an operator's name
    step: Step | None = None
    also_reads: tuple[Fields, ...] = ()


def compile_projection(spec: Doc, query: Doc) -> Projection:
    """Check and compile a projection. `query` is the filter that a positional `$` refers to."""
    entries = [_entry(dotted, value, query) for dotted, value in flatten(spec)]
    tree_of([entry.path for entry in entries])  # Refuses a collision among any of them.
    steps = [entry.step for entry in entries if entry.step]
    if _is_inclusion(entries):
        paths = [entry.path for entry in entries if entry.kind not in ("exclude", "$elemMatch")]
        if all(entry.path[0] != "_id" for entry in entries):
            paths.append(("_id",))
        shape, tree = include, tree_of(paths)
        also_read = (fields for entry in entries for fields in entry.also_reads)
        fields = union({}, *map(fields_of, paths), *also_read)
    else:
        shape, tree = exclude, tree_of([each.path for each in entries if each.kind == "exclude"])
        fields = None

    def apply(document: Doc) -> Doc:
        result = shape(document, tree)
        for step in steps:
            result = step(result, document)
        return result

    return Projection(apply, fields)


def flatten(spec: Doc, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each dotted path with its value, reading `{"a": {"b": 1}}` as `{"a.b": 1}`."""
    for name, value in spec.items():
        if not isinstance(value, dict) or _is_operator(next(iter(value), "")):
            yield prefix + name, value
        elif value:
            yield from flatten(value, f"{prefix}{name}.")
        else:
            raise refusal(f"the projection of {prefix + name!r} is empty; use 1 or 0", 51270)


def _is_operator(name: str) -> bool:
    return name.startswith("$") and name not in DBREF_FIELDS


def tree_of(paths: list[Path]) -> Tree:
    """Join paths into a tree, refusing one that lies within another."""
    tree: Tree = {}
    for path in paths:
        node: Tree | None = tree
        for part in path[:-1]:
            node = None if node is None else node.setdefault(part, {})
        if node is None or path[-1] in node:
            dotted = ".".join(path)
            raise refusal(
                f"path collision at {dotted!r}; name a field or its parts, not both", 31249
            )
        node[path[-1]] = None
    return tree


def include(document: Doc, tree: Tree) -> Doc:
    """Keep the tree's fields, in the document's order. A scalar on the way to one is dropped."""
    return {
        name: value if (below := tree[name]) is None else _within(value, below, include)
        for name, value in document.items()
        if name in tree and (tree[name] is None or isinstance(value, dict | list))
    }


def exclude(document: Doc, tree: Tree) -> Doc:
    return {
        name: value if (below := tree.get(name)) is None else _within(value, below, exclude)
        for name, value in document.items()
        if name not in tree or tree[name] is not None
    }


def _within(value: Any, tree: Tree, shape: Callable[[Doc, Tree], Doc]) -> Any:
    if type(value) is list:
        kept = value if shape is exclude else [x for x in value if isinstance(x, dict | list)]
        return [_within(element, tree, shape) for element in kept]
    return shape(value, tree) if isinstance(value, dict) else value


def _is_inclusion(entries: list[_Entry]) -> bool:
    kinds = [entry.kind for entry in entries]
    if "$" in kinds and kinds.count("$") + kinds.count("$elemMatch") > 1:
        raise refusal(
            "a positional $ cannot be used with another or with $elemMatch; keep one", 31276
        )
    # `_id` may go against the rest, so it decides only when nothing else does.
    deciding = {each.kind for each in entries if each.path != ("_id",) or each.kind == "$"}
    if deciding & {"include", "$"}:
        if "exclude" in deciding:
            raise refusal("a projection cannot both include and exclude, except _id; do one", 31254)
        return True
    if "exclude" in deciding:
        return False
    return "include" in kinds or ("$elemMatch" in kinds and "$slice" not in kinds)


def _entry(dotted: str, value: Any, query: Doc) -> _Entry:
    is_flag = isinstance(value, bool) or is_number(value)
    if dotted.endswith(".$"):
        if not (is_flag and is_true(value)):
            raise refusal(f"the positional projection {dotted!r} can only include; use 1", 31395)
        return _positional(split_strictly(dotted.removesuffix(".$")), query)
    if "$" in split(dotted)[1:]:
        raise refusal(f"the positional $ in {dotted!r} must come last; end the path there", 31394)
    path = split_strictly(dotted)
    if is_flag:
        return _Entry(path, "include" if is_true(value) else "exclude")
    if isinstance(value, dict) and len(value) == 1:
        [(name, operand)] = value.items()
        if name in PROJECTION_OPERATORS:
            return PROJECTION_OPERATORS[name](path, operand)
    raise refusal(
        f"cannot project {dotted!r} as {value!r}: expressions are not supported; "
        f"use 1, 0, {' or '.join(PROJECTION_OPERATORS)}"
    )


def _slice(path: Path, operand: Any) -> _Entry:
    given = operand if isinstance(operand, list) else [operand]
    match operand, [_clamped(each) for each in given]:
        case list(), [int(skip), int(count)] if count > 0:
            pass
        case _, [int(count)] if given is not operand:
            skip, count = min(count, 0), abs(count)
        case _:
            raise refusal(f"$slice needs a count or [skip, count above 0], not {operand!r}", 28667)

    def trim(value: Any, rest: Path) -> Any:
        if not rest:
            return value[skip:][:count] if type(value) is list else value
        if type(value) is list:
            return [trim(each, rest) if isinstance(each, dict) else each for each in value]
        if isinstance(value, dict) and rest[0] in value:
            return {**value, rest[0]: trim(value[rest[0]], rest[1:])}
        return value

    return _Entry(path, "$slice", lambda result, original: trim(result, path))


def _clamped(value: Any) -> int | None:
    if not is_number(value):
        return None
    return 0 if is_nan(value) else int(max(INT32[0], min(value, INT32[-1])))


def _first_match(path: Path, operand: Any) -> _Entry:
    if len(path) > 1:
        raise refusal(f"$elemMatch cannot project the nested {'.'.join(path)!r}; use .$", 31275)
    name, index_in = path[0], element_match(operand).index_in

    def step(result: Doc, original: Doc) -> Doc:
        if (index := index_in(original.get(name))) is None:
            result.pop(name, None)
        else:
            result[name] = [original[name][index]]
        return result

    return _Entry(path, "$elemMatch", step, (fields_of(path),))


def _positional(path: Path, query: Doc) -> _Entry:
    matched = compile_filter(query)

    def step(result: Doc, original: Doc) -> Doc:
        array, rest = descend(result, path)
        if type(array) is not list:
            return result
        index = matched.position(original)
        if index is None or index >= len(array):
            raise refusal(
                f"the filter matched no element for '{'.'.join(path)}.$'; "
                "give it a condition on that array, outside $or and $not",
                51246,
            )
        return _replaced(result, path[: len(path) - len(rest)], [array[index]])

    return _Entry(path, "$", step, (matched.fields,))


def _replaced(document: Doc, path: Path, value: Any) -> Doc:
    name, rest = path[0], path[1:]
    return {**document, name: _replaced(document[name], rest, value) if rest else value}


PROJECTION_OPERATORS: Final[dict[str, Callable[[Path, Any], _Entry]]] = {
    "$slice": _slice,
    "$elemMatch": _first_match,
}
