"""Translate a Python function's statements, and with them the helpers that it calls."""

import ast
import inspect
from collections.abc import Mapping, Sequence
from functools import partial
from types import FunctionType

from mapreduce.errors.tracebacks import is_users_file
from mapreduce.functions.compiled.building import Builder, Uncompilable
from mapreduce.functions.compiled.python.expressions import OPERATORS, Expressions, unsupported
from mapreduce.functions.compiled.python.names import Names
from mapreduce.functions.compiled.python.sources import definition_of
from mapreduce.native.machine.tree import DOCUMENT, NONE, UNSET, Node, assign, constant, node


def translated(builder: Builder, function: object, arguments: Sequence[Node]) -> Node:
    """An expression that calls one of a job's functions."""
    if not isinstance(function, FunctionType):
        raise Uncompilable(f"is a {type(function).__name__}, not a plain function")
    call = _Function(builder, function, (), is_called_lazily=False).call(arguments, {})
    return node("check_returned", call) if builder.is_map else call


class _Function(Expressions):
    """One call of a function. Each call of a helper is translated anew, with its own variables."""

    def __init__(
        self,
        builder: Builder,
        function: FunctionType,
        callers: tuple[FunctionType, ...],
        is_called_lazily: bool,
    ) -> None:
        self._function, self._callers = function, callers
        self._definition = definition_of(function)
        self._is_the_map = builder.is_map and not callers
        self._is_generator = inspect.isgeneratorfunction(function)
        super().__init__(builder, Names(builder, function, self._definition), is_called_lazily)

    def call(self, positional: Sequence[Node], named: Mapping[str, Node]) -> Node:
        with self.builder.within(self._definition.lineno):
            if self._is_generator and not self._is_the_map:
                raise Uncompilable(f"uses {self._function.__name__}, which is a generator")
            forgetting = [assign(each, UNSET) for each in self.names.variables.values()]
            binding = self._bound(positional, named)
            body = self._definition.body
            statements = self._block(body) if isinstance(body, list) else self._return(body)
        return node("body", *(forgetting if self._callers else ()), *binding, statements)

    def _bound(self, positional: Sequence[Node], named: Mapping[str, Node]) -> list[Node]:
        """Assign each parameter its argument, in the order in which the call has them."""
        function, declared = self._function, self._definition.args
        signature = inspect.Signature.from_callable(function, follow_wrapped=False)
        if declared.vararg or declared.kwarg or "__signature__" in vars(function):
            raise Uncompilable(f"uses {function.__name__}, which takes any arguments")
        try:
            given = signature.bind(*positional, **named).arguments
        except TypeError:
            raise Uncompilable(f"calls {function.__name__} with the wrong arguments") from None
        steps = []
        for name in dict.fromkeys([*list(given)[: len(positional)], *named, *signature.parameters]):
            default = signature.parameters[name].default
            value = given[name] if name in given else self.builder.outside(name, default)
            if value is DOCUMENT:
                if name not in self.names.assigned:
                    self.names.variables[name] = DOCUMENT
                    continue
                self.builder.note_field(None)
            parameter = self.names.variables.setdefault(name, self.builder.variable())
            steps.append(assign(parameter, value))
        return steps

    def helper(self, function: FunctionType, call: ast.Call) -> Node:
        is_beside = function.__globals__ is self._function.__globals__
        if not is_beside and not is_users_file(function.__code__.co_filename):
            raise Uncompilable(f"calls {ast.unparse(call.func)}")
        if function in (callers := (*self._callers, self._function)):
            raise Uncompilable(f"calls {function.__name__} from within itself")
        self.builder.rely_on(ast.unparse(call.func))
        positional = list(map(self._argument, call.args))
        named = {each.arg or "": self._argument(each.value) for each in call.keywords}
        return _Function(self.builder, function, callers, self.is_lazy).call(positional, named)

    def _argument(self, syntax: ast.expr) -> Node:
        """Passing the document on reads none of its fields yet."""
        return DOCUMENT if self.names.is_the_document(syntax) else self.expression(syntax)

    def _block(self, statements: Sequence[ast.stmt]) -> Node:
        parts = []
        for statement in statements:
            with self.builder.within(statement.lineno):
                parts.append(self._statement(statement))
        parts = [each for each in parts if each is not NONE]
        return parts[0] if len(parts) == 1 else node("block", *parts)

    def _statement(self, statement: ast.stmt) -> Node:
        match statement:
            case ast.Pass() | ast.Expr(ast.Constant()):
                return NONE
            case ast.Expr(ast.Yield(value)):
                return self._emitting(self.expression(value)) if value else NONE
            case ast.Expr(ast.YieldFrom(ast.GeneratorExp() as pairs)):
                return self._return_pairs(pairs)
            case ast.Expr(value):
                return self.expression(value)
            case ast.Assign([ast.Tuple() as target], value):
                return self.store(target, self.iterable(value))
            case ast.Assign([target], value) | ast.AnnAssign(
                ast.Name() as target, _, ast.expr() as value
            ):
                return self.store(target, self.expression(value))
            case ast.Assign(targets, value):
                return self.builder.once(
                    self.expression(value),
                    lambda held: node("block", *(self.store(each, held) for each in targets)),
                )
            case ast.AugAssign(target, operator, value) if type(operator) in OPERATORS:
                name = OPERATORS[type(operator)]
                return self._augmented(target, "+=" if name == "+" else name, value)
            case ast.If(test, then, otherwise):
                return node("if", self.expression(test), self._block(then), self._block(otherwise))
            case ast.For(target, source, body, []):
                return self.loop(target, source, partial(self._block, body))
            case ast.While(test, body, []):
                return node("while", self.expression(test), self._block(body))
            case ast.Break() | ast.Continue():
                return node("break" if isinstance(statement, ast.Break) else "continue")
            case ast.Return(value):
                return self._return(value)
            case ast.Try(body, handlers, otherwise, []):
                # The machine gives up where Python would raise, so it never runs a handler. They
                # are translated only to learn that they change nothing, and which fields they read.
                for handler in handlers:
                    self._check_handler(handler)
                return self._block([*body, *otherwise])
            case ast.Raise(None | ast.Name(), None):
                return node("give_up")
            case ast.Raise(ast.Call(kind, arguments, []), None) if self._is_built_in(kind):
                self._all(arguments)
                return node("give_up")
            case ast.Assert(test, message):
                self._all([message] if message else [])
                return node("if", self.expression(test), NONE, node("give_up"))
        raise unsupported(statement)

    def _check_handler(self, handler: ast.ExceptHandler) -> None:
        caught = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
        if handler.name or not all(map(self._is_built_in, filter(None, caught))):
            raise unsupported(handler)
        self._block(handler.body)

    def _is_built_in(self, kind: ast.expr) -> bool:
        named = self.names.fixed(kind)
        return (
            isinstance(named, type)
            and named.__module__ == "builtins"
            and issubclass(named, BaseException)
        )

    def _return(self, value: ast.expr | None) -> Node:
        if self._is_the_map and not self._is_generator and isinstance(value, ast.GeneratorExp):
            return node("block", self._return_pairs(value), node("return", NONE))
        return node("return", self.expression(value) if value else NONE)

    def _return_pairs(self, pairs: ast.GeneratorExp) -> Node:
        return self.comprehension(pairs.elt, pairs.generators, self._emitting)

    def _emitting(self, pair: Node) -> Node:
        if pair.operation == "()" and len(pair.operands) == 2:
            return node("emit", *pair.operands)
        return node("emit_pair", pair)

    def store(self, target: ast.expr, value: Node) -> Node:
        match target:
            case ast.Name(name):
                return assign(self.names.variables[name], value)
            case ast.Tuple([*parts, ast.Starred(rest)]):
                items, count = self.builder.variable(), constant(len(parts))
                first = node("slice", items, NONE, count, NONE)
                others = node("slice", items, count, NONE, NONE)
                stores = self.store(ast.Tuple(parts), first), self.store(rest, others)
                return node("block", assign(items, node("list", value)), *stores)
            case ast.Tuple(parts) | ast.List(parts):
                items = self.builder.variable()
                unpacking = assign(items, node("unpacked", value, constant(len(parts))))
                reads = (node("item", items, constant(index)) for index in range(len(parts)))
                return node("block", unpacking, *map(self.store, parts, reads))
        operation, owner, key = self._place(target)
        return node(operation, value, owner, key)

    def _place(self, target: ast.expr) -> tuple[str, Node, Node]:
        """The operation that sets a container's part, the container, and the part's key."""
        if not isinstance(target, ast.Subscript | ast.Attribute):
            raise unsupported(target)
        self.note_effect(target.value)
        if self.builder.is_input(owner := self.expression(target.value)):
            raise Uncompilable("changes its document")
        if isinstance(target, ast.Subscript):
            return "set_item", owner, self.expression(target.slice)
        self.attribute(owner, target.attr)  # This refuses a name that is never a field's.
        return "set_attribute", owner, constant(target.attr)

    def _augmented(self, target: ast.expr, operator: str, value: ast.expr) -> Node:
        if isinstance(target, ast.Name):
            # Where nothing may be changed, `+=` must not extend a list.
            held, given = self.names.variables[target.id], self.expression(value)
            return assign(held, node(operator, self._unchanging(held), given))
        operation, container, index = self._place(target)
        owner, key = self.builder.variable(), self.builder.variable()
        if isinstance(target, ast.Attribute):
            old = self.attribute(owner, target.attr)
        else:
            old = node("item", owner, key)
        new = node(operator, self._unchanging(old), self.expression(value))
        return node(
            "block", assign(owner, container), assign(key, index), node(operation, new, owner, key)
        )

    def _unchanging(self, value: Node) -> Node:
        return node("frozen", value) if self.is_lazy else value
