"""The tree of an expression, and the one parser that makes it.

A term is one of the nodes below, a list or a dict of terms, or any other value, which stands for
itself. An operator's operand keeps the shape in which it was written, and the operator checks that
shape when the tree is compiled. Each node prints as it was written, for the sake of error messages.
"""

from collections.abc import Container, Iterator
from dataclasses import dataclass

from docstore.language.paths import Path, split_strictly


@dataclass(frozen=True, slots=True)
class Reference:
    """A variable, or a path within one. `"$a.b"` is a path within `CURRENT`."""

    variable: str
    path: Path

    def __repr__(self) -> str:
        return repr(".".join((f"$${self.variable}", *self.path)).replace("$$CURRENT.", "$"))


@dataclass(frozen=True, slots=True)
class Literal:
    """The operand of `$literal`, in which nothing is an expression."""

    value: object

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True, slots=True)
class Operation:
    operator: str
    operand: object

    def __repr__(self) -> str:
        return repr({self.operator: self.operand})


def parse(spec: object, operators: Container[str]) -> object:
    """A term is left as it is. So is an unknown operator's dict, which compiling refuses."""
    if type(spec) is str and spec.startswith("$"):
        text = spec[2:] if spec[:2] == "$$" else f"CURRENT.{spec[1:]}"
        name, dot, rest = text.partition(".")
        return Reference(name, split_strictly(rest) if dot else ())
    if isinstance(spec, list):
        return [parse(each, operators) for each in spec]
    if not isinstance(spec, dict):
        return spec
    if len(spec) == 1 and (name := next(iter(spec))) in operators:
        operand = Literal(spec[name]) if name == "$literal" else parse(spec[name], operators)
        return Operation(name, operand)
    return {name: parse(spec[name], operators) for name in spec}


def nodes_in(term: object) -> Iterator[Reference | Operation]:
    """Every reference and operation in a term, the outer ones first."""
    if isinstance(term, Reference | Operation):
        yield term
    if isinstance(term, Operation):
        yield from nodes_in(term.operand)
    elif isinstance(term, list | dict):
        for each in dict.values(term) if isinstance(term, dict) else term:
            yield from nodes_in(each)
