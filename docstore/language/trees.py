"""Trees of paths, and the three things done with one: keep, drop and assign."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Final

from docstore.language.expressions.scope import is_call
from docstore.language.paths import Path
from docstore.language.values import MISSING, Doc
from mapreduce.errors import codes, refusal

Tree = dict[str, Any]
"""Paths with their common beginnings shared. Each ends in None, or in an expression."""

KEEPS_SCALARS: Final = "\0"
"""Marks a branch of an inclusion whose scalars an assignment will turn into documents."""


def flatten(spec: Doc, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each dotted path with its value, reading `{"a": {"b": 1}}` as `{"a.b": 1}`."""
    for name, value in spec.items():
        if isinstance(value, dict) and value and not is_call(value):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def tree_of(leaves: Iterable[tuple[Path, Any]]) -> Tree:
    """Join paths into a tree, refusing one that lies within another."""
    tree: Tree = {}
    for path, leaf in leaves:
        node = tree
        for part in path[:-1]:
            node = node.setdefault(part, {}) if type(node) is dict else node
        if type(node) is not dict or path[-1] in node:
            dotted = ".".join(path)
            raise refusal(
                f"path collision at {dotted!r}; name a field or its parts, not both",
                codes.PATH_COLLISION,
            )
        node[path[-1]] = leaf
    return tree


def include(document: Doc, tree: Tree) -> Doc:
    """Keep the tree's fields, in the document's order. A scalar on the way to one is dropped."""
    return {
        name: value if (below := tree[name]) is None else _within(value, below, include)
        for name, value in document.items()
        if name in tree and (tree[name] is None or _survives(value, tree[name]))
    }


def _survives(value: object, tree: Tree) -> bool:
    return isinstance(value, dict | list) or KEEPS_SCALARS in tree


def exclude(document: Doc, tree: Tree) -> Doc:
    return {
        name: value if (below := tree.get(name)) is None else _within(value, below, exclude)
        for name, value in document.items()
        if name not in tree or tree[name] is not None
    }


def _within(value: object, tree: Tree, shape: Callable[[Doc, Tree], Doc]) -> object:
    if type(value) is list:
        kept = value if shape is exclude else [x for x in value if _survives(x, tree)]
        return [_within(element, tree, shape) for element in kept]
    return shape(value, tree) if isinstance(value, dict) else value


def assign(value: object, tree: Tree, root: Doc) -> Any:
    """Set computed fields in a copy: in each element of an array, and in place of a scalar."""
    if type(value) is list:
        return [assign(element, tree, root) for element in value]
    result = dict(value) if isinstance(value, dict) else {}
    for name, node in tree.items():
        computed = assign(result.get(name), node, root) if type(node) is dict else node(root)
        if computed is MISSING:
            result.pop(name, None)
        else:
            result[name] = computed
    return result
