from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from docstore.language.values import Doc, Expression

class Node:
    def __call__(self, document: Doc) -> Any: ...

class Cell(Node):
    value: Any
    def __init__(self, value: object = None) -> None: ...

class Field(Node):
    def __init__(self, path: tuple[str, ...], start: Expression | None = None) -> None: ...

class ArrayOf(Node):
    def __init__(self, elements: Iterable[Expression]) -> None: ...

class DocumentOf(Node):
    def __init__(self, fields: Mapping[str, Expression]) -> None: ...

class Call(Node):
    def __init__(
        self,
        function: Callable[..., object],
        operands: Iterable[Expression],
        types: Iterable[frozenset[type] | None],
        otherwise: Callable[..., object],
        stops_at_null: bool,
    ) -> None: ...

def unwound(documents: Iterable[Doc], name: str, is_borrowed: bool) -> Iterator[Doc]: ...
def add_pairs(
    add: Callable[[object, object], object],
    key: Expression,
    value: Expression,
    documents: Iterable[Doc],
) -> None: ...
