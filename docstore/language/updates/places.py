"""Where an update writes: positional paths, and changing the value at one place."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any, Final

from docstore.language.clauses import Clause, Expr, Logic, leaves, parse_filter
from docstore.language.filters import compile_clause
from docstore.language.paths import DBREF_FIELDS, Path, get, split, value_at
from docstore.language.updates.modifiers import UNSET, Modifier
from docstore.language.values import MISSING, Array, Doc, Predicate
from mapreduce.errors import brief, codes, refusal

_ELEMENTS: Final = re.compile(r"\$\[(.*)\]")
_IDENTIFIER: Final = re.compile(r"[a-z][a-zA-Z0-9]*")
_MOST_PADDING: Final = 1_500_000


def update_path(dotted: str) -> Path:
    path = split(dotted)
    if "" in path:
        raise refusal(
            f"the path {dotted!r} has an empty part; name a field in each", codes.EMPTY_FIELD_NAME
        )
    if path[0].startswith("$") and path[0] not in DBREF_FIELDS:
        raise refusal(
            f"the path {dotted!r} cannot start with $; name a field first",
            codes.DOLLAR_PREFIXED_FIELD_NAME,
        )
    if path.count("$") > 1:
        raise refusal(f"the path {dotted!r} has two positional $; use $[name] and array_filters")
    return path


def is_positional(part: str) -> bool:
    return part == "$" or bool(_ELEMENTS.fullmatch(part))


def element_tests(filters: Array, paths: Iterable[Path]) -> dict[str, Predicate]:
    """For each `$[name]` in the paths, the test of an element."""
    tests: dict[str, Predicate] = {}
    for spec in filters:
        tree = parse_filter(spec if isinstance(spec, dict) else {})
        names = set(map(_first_name, leaves(tree, ("$and", "$or", "$nor"))))
        if len(names) != 1 or not _IDENTIFIER.fullmatch(name := names.pop()):
            raise refusal(
                f"an array filter is on one name, as in {{'x.qty': 1}}: {brief(spec)}",
                codes.FAILED_TO_PARSE,
            )
        if f"$[{name}]" in tests:
            raise refusal(f"two array filters are on {name!r}; join them", codes.FAILED_TO_PARSE)
        tests[f"$[{name}]"] = _on(name, compile_clause(tree).matches)
    used = {part for path in paths for part in path if _ELEMENTS.fullmatch(part)} - {"$[]"}
    if odd := used ^ tests.keys():
        raise refusal(
            f"{min(odd)} needs both a place in a path and one of the array_filters",
            codes.FAILED_TO_PARSE,
        )
    return tests | {"$[]": lambda element: True}


def _first_name(clause: Clause) -> str:
    return clause.path[0] if not isinstance(clause, Logic | Expr) and clause.path else ""


def _on(name: str, matches: Callable[[Doc], bool]) -> Predicate:
    return lambda element: matches({name: element})


def expanded(
    document: Doc, path: Path, tests: Mapping[str, Predicate], position: Callable[[], int | None]
) -> Iterator[Path]:
    """The plain paths that a positional one stands for in a document."""
    depth = next((at for at, part in enumerate(path) if part == "$" or part in tests), None)
    if depth is None:
        yield path
        return
    above, part, below = path[:depth], path[depth], path[depth + 1 :]
    if part == "$":
        if (matched := position()) is None:
            raise refusal(f"the filter matched no element for {'.'.join(path)!r}; add a condition")
        indexes = [matched]
    elif type(array := value_at(document, above)) is list:
        indexes = [at for at, element in enumerate(array) if tests[part](element)]
    else:
        raise refusal(f"{'.'.join(above)!r} must be an array for {part}; filter on its $type")
    for index in indexes:
        yield from expanded(document, (*above, str(index), *below), tests, position)


def refuse_conflicts(paths: Iterable[Path], code: int = codes.CONFLICTING_UPDATE_OPERATORS) -> None:
    for outer, inner in pairwise(sorted(paths)):
        if inner[: len(outer)] == outer:
            raise refusal(
                f"updating {'.'.join(inner)!r} conflicts with updating {'.'.join(outer)!r}; "
                "change each field once",
                code,
            )


def modify(document: Doc, path: Path, modifier: Modifier) -> None:
    """Change one place, in the document itself."""
    parent: Any = document
    for depth, part in enumerate(path, 1):
        is_index = type(parent) is list and part.isascii() and part.isdigit() and len(part) < 20
        if not is_index and not isinstance(parent, dict):
            if modifier is UNSET:
                return
            place = ".".join(path[: depth - 1])
            raise refusal(
                f"{place!r} holds {brief(parent)}, which can have no field {part!r}",
                codes.PATH_NOT_VIABLE,
            )
        old = value_at(parent, (str(int(part)),)) if is_index else get(parent, part, MISSING)
        if old is MISSING and not modifier.creates:
            return
        new = modifier.change(old) if depth == len(path) else {} if old is MISSING else old
        if is_index:
            if int(part) - len(parent) > _MOST_PADDING:
                raise refusal(
                    f"index {part} lies over {_MOST_PADDING:,} past the array's end",
                    codes.CANNOT_BACKFILL_ARRAY,
                )
            parent += [None] * (int(part) + 1 - len(parent))
            parent[int(part)] = None if new is MISSING else new
        elif new is MISSING:
            del parent[part]
        else:
            parent[part] = new
        parent = new
