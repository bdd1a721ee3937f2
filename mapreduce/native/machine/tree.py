"""A program as plain data, which each language's front end builds and any process can load."""

from typing import Final, NamedTuple

from mapreduce.native.machine.model import Kind


class Node(NamedTuple):
    operation: str
    """A name from the `OPERATIONS` table of one of the machine's modules."""
    operands: tuple["Node", ...] = ()
    value: object = None
    """A constant, or the number of the slot that holds a variable."""


def node(operation: str, *operands: Node, value: object = None) -> Node:
    return Node(operation, operands, value)


def constant(value: object) -> Node:
    return Node("constant", (), value)


def variable(slot: int) -> Node:
    return Node("variable", (), slot)


def assign(target: Node, value: Node) -> Node:
    return Node("assign", (value,), target.value)


def is_kind(value: Node, *kinds: Kind) -> Node:
    return node("is_kind", value, constant(sum(1 << kind for kind in set(kinds))))


def only_if(test: Node, value: Node) -> Node:
    return node("if", test, value, node("give_up"))


NONE: Final = constant(None)
UNSET: Final = Node("unset")
"""What a variable holds before it is assigned, and what stands for an argument left out."""

DOCUMENT: Final = variable(0)
"""The input of a map or a filter."""
KEY: Final = variable(0)
VALUES: Final = variable(1)
"""The two inputs of a reduce."""
