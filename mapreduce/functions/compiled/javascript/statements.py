"""Translate a JavaScript function's statements, and with them the functions that it calls."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Final

from mapreduce.functions.compiled.building import Builder, Uncompilable
from mapreduce.functions.compiled.javascript.calls import Calls
from mapreduce.functions.compiled.javascript.expressions import UNDEFINED, expect, truth
from mapreduce.functions.compiled.javascript.names import (
    Closure,
    Globals,
    Variable,
    Variables,
    declared_by,
)
from mapreduce.functions.compiled.javascript.syntax import FUNCTIONS, Syntax, elements, unsupported
from mapreduce.native.machine import Kind
from mapreduce.native.machine.tree import DOCUMENT, NONE, Node, assign, constant, node

_WORK_OF_A_NODE: Final = 4
_TRUE, _FALSE = constant(True), constant(False)


class Translation(Calls):
    """Of one of a job's functions. Each call within it is translated in place."""

    def __init__(self, builder: Builder, outside: Globals) -> None:
        super().__init__(builder, outside)
        self._callers: list[Syntax] = []
        self._work = builder.variable()

    def of(self, function: Closure, arguments: Sequence[Node]) -> Node:
        """An expression that calls the function as `bridge.js` does."""
        if self.builder.is_map:
            tree = self.inlined(function, [], DOCUMENT)
        else:
            given = [node("js arriving", each) for each in arguments]
            tree = node("js leaving", self.inlined(function, given))
        if self.tables and self.changes_objects:
            raise Uncompilable(f"changes an object, which may be part of {self.tables[0]}")
        return tree

    def inlined(
        self, function: Closure, arguments: Sequence[Node], this: Node | None = None
    ) -> Node:
        syntax, body = function.syntax, function.syntax["body"]
        if "async" in syntax.tokens:
            raise unsupported(syntax)
        if syntax in self._callers:
            raise Uncompilable("calls a function from within itself")
        around = function.variables.new_child()
        if syntax.kind != "arrow_function":
            around.update(this=Variable(this), arguments=Variable(None))
        if syntax.kind == "function_expression" and "name" in syntax.fields:
            around[syntax["name"].text] = Variable(function)
        self._callers.append(syntax)
        with self._scope(around), self.perhaps():
            steps = self._bound(syntax, arguments)
            if body.kind != "statement_block":
                steps.append(self.expression(body))
            else:
                steps += self._hoisted(body)
                steps.append(node("body", *self._statements(body), node("return", UNDEFINED)))
        self._callers.pop()
        return node("block", *steps)

    @contextmanager
    def _scope(self, around: Variables | None = None) -> Iterator[None]:
        before = self.variables
        self.variables = (before if around is None else around).new_child()
        yield
        self.variables = before

    def _bound(self, function: Syntax, arguments: Sequence[Node]) -> list[Node]:
        single = function.fields.get("parameter")
        parameters = [single] if single else function["parameters"].parts
        steps = []
        for index, parameter in enumerate(parameters):
            given = arguments[index] if index < len(arguments) else UNDEFINED
            steps.append(self._initialised(parameter, given, "let"))
        return steps + [x for x in arguments[len(parameters) :] if x.operation != "variable"]

    def _hoisted(self, body: Syntax) -> list[Node]:
        """Declare a function's `var`s and inner functions, which exist from its start."""
        own, steps = self.variables.maps[0], []
        for part in body.walk(into_functions=False):
            for name in declared_by(part, "var"):
                if name not in own and name != "arguments":
                    own[name] = Variable(held := self.builder.variable())
                    steps.append(assign(held, UNDEFINED))
        for part in body.parts:
            if part.kind == "function_declaration":
                own[part["name"].text] = Variable(Closure(part, self.variables))
        return steps

    def _statements(self, block: Syntax) -> list[Node]:
        for part in block.parts:
            if part.kind == "lexical_declaration":
                self._reserve(part)
        is_whole_body = block is self._callers[-1]["body"]
        return [
            self._statement(part)
            for part in block.parts
            if not (is_whole_body and part.kind == "function_declaration")
        ]

    def _reserve(self, declaration: Syntax) -> None:
        """A `let` or a `const` hides outer names from the start of its block."""
        for name in declared_by(declaration, "let", "const"):
            self.variables[name] = Variable(None)

    def _nested(self, statement: Syntax) -> Node:
        with self._scope(), self.perhaps():
            return self._statement(statement)

    def _statement(self, syntax: Syntax) -> Node:
        with self.builder.within(syntax.line):
            match syntax.kind, syntax.parts:
                case "empty_statement", _:
                    return NONE
                case "expression_statement", [value]:
                    return self.expression(value)
                case "statement_block", _:
                    with self._scope():
                        return node("block", *self._statements(syntax))
                case "variable_declaration" | "lexical_declaration", parts:
                    return node("block", *(self._declared(x, syntax.tokens[0]) for x in parts))
                case "if_statement", [condition, then, *rest]:
                    test = truth(self.expression(condition))
                    otherwise = self._nested(rest[0].parts[0]) if rest else NONE
                    return node("if", test, self._nested(then), otherwise)
                case "for_statement" | "while_statement", _:
                    with self._scope():
                        return self._loop_while(syntax)
                case "for_in_statement", [_, _, _] if "await" not in syntax.tokens:
                    with self._scope():
                        return self._loop_over(syntax)
                case "break_statement" | "continue_statement", []:
                    return node(syntax.tokens[0])
                case "return_statement", []:
                    return node("return", UNDEFINED)
                # A line break after `return` ends the statement, which tree-sitter may not see.
                case "return_statement", [value] if value.line == syntax.line:
                    return node("return", self.expression(value))
                case "switch_statement", [value, cases]:
                    return self._switch(self.expression(value), cases)
            raise unsupported(syntax)

    def _declared(self, declarator: Syntax, keyword: str) -> Node:
        target, value = declarator["name"], declarator.fields.get("value")
        if value is None:
            return NONE if keyword == "var" else self._initialised(target, UNDEFINED, keyword)
        # Only a declaration in its variable's own block is sure to run before what follows it.
        if value.kind in FUNCTIONS and target.text in self.variables.maps[0]:
            self.variables[target.text] = Variable(Closure(value, self.variables))
            return NONE
        return self._initialised(target, self.expression(value), keyword)

    def _initialised(self, target: Syntax, value: Node, keyword: str | None) -> Node:
        """Give a name, or the names in a pattern, a value. The keyword is their declaration's."""
        held = self.builder.variable()
        if target.kind == "array_pattern":
            value = expect(value, Kind.LIST)
            reads = [(constant(index), part) for index, part in enumerate(elements(target))]
        elif target.kind == "object_pattern":
            value = expect(value, Kind.DICT, Kind.ENCODED)
            reads = [(constant(part.text), part) for part in target.parts]
        elif "identifier" not in target.kind:
            raise unsupported(target)
        elif keyword in ("let", "const"):
            self.variables[target.text] = Variable(held, keyword == "const")
            return assign(held, value)
        else:
            return self.store(target, lambda: value)
        stores = (self._initialised(x, node("js get", held, key), keyword) for key, x in reads)
        return node("block", assign(held, value), *stores)

    def counted(self, body: Node, test: Node = NONE) -> Node:
        """A loop's body, which gives up in the end, since only QuickJS has the limit on time."""
        work = _WORK_OF_A_NODE * (_size_of(body) + _size_of(test))
        turn = node("js turn", self._work, value=work)
        return node("block", turn, *(body.operands if body.operation == "block" else [body]))

    def _loop_while(self, loop: Syntax) -> Node:
        start = NONE
        if first := loop.fields.get("initializer"):
            self._reserve(first)
            is_statement = first.kind.endswith(("declaration", "statement"))
            start = self._statement(first) if is_statement else self.expression(first)
        condition = loop["condition"]
        test = _TRUE if condition.kind == "empty_statement" else truth(self.expression(condition))
        body = self._nested(loop["body"])
        if "increment" in loop.fields:
            # The step goes before the test, where `continue` reaches it too.
            has_begun = self.builder.variable()
            with self.perhaps():
                step = self.expression(loop["increment"])
            start = node("block", start, assign(has_begun, _FALSE))
            test = node("block", node("if", has_begun, step, assign(has_begun, _TRUE)), test)
        return node("block", start, node("while", test, self.counted(body, test)))

    def _loop_over(self, loop: Syntax) -> Node:
        self._reserve(loop)
        source, each = self.expression(loop["right"]), self.builder.variable()
        is_of = loop["operator"].text == "of"
        source = expect(source, Kind.LIST) if is_of else node("js properties", source)
        keyword = loop["kind"].text if "kind" in loop.fields else None
        with self.perhaps():
            first = self._initialised(loop["left"], each, keyword)
            body = self.counted(node("block", first, self._nested(loop["body"])))
        return node("for", source, body, value=each.value)

    def _switch(self, value: Node, cases: Syntax) -> Node:
        """A loop of one turn, which `break` leaves."""
        held, has_matched, steps = self.builder.variable(), self.builder.variable(), []
        for part in cases.walk(into_functions=False):
            if part.kind == "continue_statement":
                raise unsupported(part)
        for case in cases.parts:
            label = case.fields.get("value")
            statements = [each for each in case.parts if each is not label]
            is_an_early_default = not label and case is not cases.parts[-1]
            if is_an_early_default or any(x.kind == "lexical_declaration" for x in statements):
                raise unsupported(case)
            with self._scope(), self.perhaps():
                with self.perhaps():
                    matches = node("js ===", held, self.expression(label)) if label else _TRUE
                test = assign(has_matched, node("or", has_matched, matches))
                body = node("block", *map(self._statement, statements))
                steps.append(node("if", test, body, NONE))
        once = node("while", _TRUE, node("block", *steps, node("break")))
        return node("block", assign(held, value), assign(has_matched, _FALSE), once)


def _size_of(tree: Node) -> int:
    return 1 + sum(map(_size_of, tree.operands))
