"""Translate JavaScript's names, operators, literals and assignments."""

from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Final

from mapreduce.functions.compiled.building import Builder, Uncompilable
from mapreduce.functions.compiled.javascript.names import Closure, Globals, Variables
from mapreduce.functions.compiled.javascript.syntax import (
    Syntax,
    bare,
    elements,
    entries,
    text_of,
    unsupported,
    value_of,
)
from mapreduce.native.machine import Kind, takes
from mapreduce.native.machine.tree import DOCUMENT, Node, assign, constant, is_kind, node

UNDEFINED: Final = node("js no value")

_NAMED_CONSTANTS: Final = {
    "undefined": UNDEFINED,
    "Infinity": constant(float("inf")),
    "NaN": constant(float("nan")),
}
_PREFIXES: Final = {"!": "js !", "-": "js negative", "+": "js Number", "typeof": "js typeof"}
_TESTS: Final = {f"js {name}" for name in ("!", "<", "<=", ">", ">=", "==", "!=", "===", "!==")}
_PROPERTIES: Final = ("member_expression", "subscript_expression")


def expect(value: Node, *kinds: Kind) -> Node:
    """The value, if it is of one of these kinds. Otherwise the program gives up."""
    return node("js expect", value, constant(sum(1 << kind for kind in kinds)))


def truth(value: Node) -> Node:
    return value if value.operation in _TESTS else node("js Boolean", value)


def _is_nullish(value: Node) -> Node:
    return is_kind(value, Kind.MISSING, Kind.NONE)


class Expressions(ABC):
    def __init__(self, builder: Builder, outside: Globals) -> None:
        self.builder, self.outside = builder, outside
        self.variables: Variables = ChainMap()
        self.undeclared: dict[str, Node] = {}
        """Globals that the function assigns before it reads them, which so carry no state."""
        self.surely_assigned: set[str] = set()
        self.tables: list[str] = []
        """The globals that it reads and that hold an object or an array."""
        self.changes_objects = False

    @abstractmethod
    def call(self, syntax: Syntax) -> Node: ...

    @contextmanager
    def perhaps(self) -> Iterator[None]:
        """Translate code that may not run, or may not run to its end."""
        before = set(self.surely_assigned)
        yield
        self.surely_assigned = before

    def expression(self, syntax: Syntax) -> Node:
        with self.builder.within(syntax.line):
            return self._expression(bare(syntax))

    def _expression(self, syntax: Syntax) -> Node:
        operator = syntax["operator"].text if "operator" in syntax.fields else ""
        match syntax.kind:
            case "identifier" | "shorthand_property_identifier" | "undefined":
                return self._named(syntax.text)
            case "this" if self._is_the_document(syntax):
                self.builder.note_field(None)
                return DOCUMENT
            case "member_expression" | "subscript_expression":
                return self._property(syntax)
            case "call_expression" | "new_expression":
                return self.call(syntax)
            case "array":
                return node("[]", *map(self.expression, elements(syntax)))
            case "object":
                pairs = [(constant(k), self.expression(v)) for k, v in entries(syntax).items()]
                return node("{}", *(each for pair in pairs for each in pair))
            case "template_string":
                return node(".join", constant(""), node("[]", *map(self._piece, syntax.parts)))
            case "sequence_expression":
                return node("block", *map(self.expression, syntax.parts))
            case "unary_expression" if operator in _PREFIXES:
                return node(_PREFIXES[operator], self.expression(syntax["argument"]))
            case "binary_expression":
                return self._binary(operator, self.expression(syntax["left"]), syntax["right"])
            case "ternary_expression":
                test = truth(self.expression(syntax["condition"]))
                return node("if", test, *map(self._optional, syntax.parts[1:]))
            case "assignment_expression":
                return self.store(syntax["left"], lambda: self.expression(syntax["right"]))
            case "augmented_assignment_expression" if takes(f"js {operator[:-1]}", 2):
                right = syntax["right"]
                return self._update(syntax["left"], lambda x: self._binary(operator[:-1], x, right))
            # Parsers differ on where a statement ends if a line breaks before the operator.
            case "update_expression" if "\n" not in syntax.text:
                return self._stepped(syntax, constant(-1 if operator == "++" else 1))
        return constant(value_of(syntax))

    def _optional(self, syntax: Syntax) -> Node:
        with self.perhaps():
            return self.expression(syntax)

    def _piece(self, syntax: Syntax) -> Node:
        if syntax.kind == "template_substitution":
            return node("js String", self.expression(syntax.parts[0]))
        return constant(text_of(syntax))

    def _binary(self, operator: str, left: Node, right: Syntax) -> Node:
        if operator == "in":
            return node("js in", left, self.builder.searched(self.expression(right)))
        if takes(f"js {operator}", 2):
            return node(f"js {operator}", left, self.expression(right))
        if operator not in ("&&", "||", "??"):
            raise Uncompilable(f"uses the operator {operator}")
        other = self._optional(right)

        def either(held: Node) -> Node:
            test = _is_nullish(held) if operator == "??" else truth(held)
            return node("if", test, *((held, other) if operator == "||" else (other, held)))

        return self.builder.once(left, either)

    def _named(self, name: str) -> Node:
        if name in self.variables:
            value = self.variables[name].value
            if value is None:
                raise Uncompilable(f"reads {name} before it is declared")
            if isinstance(value, Node):
                return value
        elif name in self.outside.values:
            if not isinstance(data := self.outside.values[name], Closure):
                if isinstance(data, dict | list):
                    self.tables.append(name)
                return self.builder.outside(name, data)
        elif name in _NAMED_CONSTANTS:
            return _NAMED_CONSTANTS[name]
        elif name in self.surely_assigned:
            return self.undeclared[name]
        elif name not in self.outside.built_ins:
            raise Uncompilable(f"reads {name}, which it may not have assigned")
        raise Uncompilable(f"uses {name} as a value")

    def _is_the_document(self, syntax: Syntax) -> bool:
        this = self.variables.get("this")
        return syntax.kind == "this" and this is not None and this.value is DOCUMENT

    def _key(self, syntax: Syntax) -> Node:
        if syntax.kind == "member_expression":
            return constant(syntax["property"].text)
        return self.expression(syntax["index"])

    def _property(self, syntax: Syntax) -> Node:
        is_field = self._is_the_document(syntax["object"])
        owner = DOCUMENT if is_field else self.expression(syntax["object"])
        with self.perhaps():
            key = self._key(syntax)
        name = key.value if key.operation == "constant" and isinstance(key.value, str) else None
        if is_field:
            self.builder.note_field(name)
        if "optional_chain" in syntax.fields:
            # If the chain goes on past an undefined, the program gives up there.
            return self.builder.once(
                self.builder.searched(owner),
                lambda x: node("if", _is_nullish(x), UNDEFINED, node("js get", x, key)),
            )
        if name and self.builder.is_input(owner):
            return self.builder.remembered(node("js get", owner, key))
        return node("js get", self.builder.searched(owner), key)

    def changed(self, syntax: Syntax) -> Node:
        """An object or an array that is about to be changed."""
        self.changes_objects = True
        if self.builder.is_input(owner := self.expression(syntax)):
            raise Uncompilable("changes its document")
        return owner

    def store(self, target: Syntax, value: Callable[[], Node]) -> Node:
        """`value` is translated in its turn, which is after the parts of the target."""
        if target.kind in _PROPERTIES:
            return node("js put", self.changed(target["object"]), self._key(target), value())
        given = value()
        return assign(self._assigned(target), given)

    def _assigned(self, target: Syntax) -> Node:
        name, outside = target.text, self.outside
        if target.kind not in ("identifier", "shorthand_property_identifier_pattern"):
            raise unsupported(target)
        if variable := self.variables.get(name):
            if variable.is_constant or not isinstance(variable.value, Node):
                raise Uncompilable(f"assigns to {name}")
            return variable.value
        if name in outside.values or name in outside.built_ins:
            raise Uncompilable(f"assigns to the global {name}")
        self.surely_assigned.add(name)
        return self.undeclared.setdefault(name, self.builder.variable())

    def _update(self, target: Syntax, new: Callable[[Node], Node]) -> Node:
        if target.kind not in _PROPERTIES:
            return self.store(target, lambda: new(self.expression(target)))

        def put(owner: Node, key: Node) -> Node:
            return node("js put", owner, key, new(node("js get", owner, key)))

        owner, key = self.changed(target["object"]), self._key(target)
        if owner.operation == "variable" and key.operation == "constant":
            return put(owner, key)
        return self.builder.once(owner, lambda held: self.builder.once(key, lambda k: put(held, k)))

    def _stepped(self, syntax: Syntax, less: Node) -> Node:
        """`++` and `--`. Both subtract, since adding would join text."""
        target, old = syntax["argument"], self.builder.variable()
        if syntax.text.startswith(("++", "--")):
            return self._update(target, lambda value: node("js -", value, less))
        step = self._update(target, lambda value: node("js -", assign(old, value), less))
        return node("block", step, node("js Number", old))
