"""Translate the expressions of one Python function."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from types import FunctionType
from typing import Final

from mapreduce.functions.compiled.building import Builder, Uncompilable, checked_constant
from mapreduce.functions.compiled.python import formats
from mapreduce.functions.compiled.python.calls import FUNCTIONS, by_rule, method_rule
from mapreduce.functions.compiled.python.names import NOT_FIXED, Names, names_bound
from mapreduce.native.machine.tree import DOCUMENT, NONE, UNSET, Node, assign, constant, node

OPERATORS: Final[dict[type, str]] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"},
    **{ast.Pow: "**", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.RShift: ">>"},
    **{ast.USub: "negative", ast.UAdd: "positive", ast.Not: "not", ast.And: "and", ast.Or: "or"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
    **{ast.In: "in", ast.NotIn: "not in", ast.Is: "is", ast.IsNot: "is not"},
}
_PARTS_OF_TIMES: Final = frozenset(
    {"year", "month", "day", "hour", "minute", "second", "microsecond", "days", "seconds"}
)
_ISO_PARTS: Final = {"year": "iso_year", "week": "iso_week", "weekday": ".isoweekday"}


def unsupported(syntax: ast.AST) -> Uncompilable:
    return Uncompilable(f"has {ast.unparse(syntax).splitlines()[0]:.60}")


class Expressions(ABC):
    def __init__(self, builder: Builder, names: Names, is_called_lazily: bool) -> None:
        self.builder, self.names = builder, names
        self._is_called_lazily, self._is_lazy = is_called_lazily, False
        self.out_of_turn: set[ast.expr] = set()

    @abstractmethod
    def store(self, target: ast.expr, value: Node) -> Node: ...

    @abstractmethod
    def helper(self, function: FunctionType, call: ast.Call) -> Node: ...

    @property
    def is_lazy(self) -> bool:
        return self._is_lazy or self._is_called_lazily

    def expression(self, syntax: ast.expr) -> Node:
        manner = self._lazily() if syntax in self.out_of_turn else nullcontext()
        with self.builder.within(syntax.lineno), manner:
            translated = self._expression(syntax)
        if translated is DOCUMENT:
            self.builder.note_field(None)
        return translated

    def _expression(self, syntax: ast.expr) -> Node:
        if (value := self.names.fixed(syntax)) is not NOT_FIXED:
            return self.builder.outside(ast.unparse(syntax), value)
        match syntax:
            case ast.Constant(value):
                return checked_constant(repr(value), value)
            case ast.Name(name):
                return self.names.variables[name]
            case ast.Attribute(ast.Call(ast.Attribute(day, "isocalendar"), [], []), name):
                return self._iso_part(syntax, day, name)
            case ast.Subscript(ast.Call(ast.Attribute(day, "isocalendar"), [], []), index):
                names = dict(zip("012", _ISO_PARTS, strict=True))
                return self._iso_part(syntax, day, names.get(ast.unparse(index), ""))
            case ast.Attribute(owner, name):
                return self.attribute(self.owner(owner, ast.Constant(name)), name)
            case ast.Subscript(owner, ast.Slice(start, stop, step)):
                bounds = (self.expression(each) if each else NONE for each in (start, stop, step))
                return node("slice", self.expression(owner), *bounds)
            case ast.Subscript(owner, key):
                read = node("item", self.owner(owner, key), self.expression(key))
                return self._read(read, is_fixed=_text_in(key) is not None)
            case ast.BinOp(ast.Constant(str(template)), ast.Mod(), values):
                parts = values.elts if isinstance(values, ast.Tuple) else [values]
                return formats.percent_formatted(self.builder, template, self._all(parts))
            case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
                return node(OPERATORS[type(operator)], *self._all([left, right]))
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return checked_constant(repr(-number), -number)
            case ast.UnaryOp(operator, operand) if type(operator) in OPERATORS:
                return node(OPERATORS[type(operator)], self.expression(operand))
            case ast.BoolOp(operator, operands):
                return node(OPERATORS[type(operator)], *self._all(operands))
            case ast.Compare(left, [ast.In() | ast.NotIn() as operator], [right]):
                return node(
                    OPERATORS[type(operator)], self.expression(left), self._searched(right, left)
                )
            case ast.Compare(left, operators, others):
                return self._chain(self.expression(left), operators, others)
            case ast.IfExp(test, then, otherwise):
                return node("if", *self._all([test, then, otherwise]))
            case ast.NamedExpr(target, value) if not self._is_lazy:
                return self.store(target, self.expression(value))
            case ast.JoinedStr(parts):
                return formats.joined(self._all(parts))
            case ast.FormattedValue(value, -1, None | ast.JoinedStr([] | [ast.Constant()]) as spec):
                text = "".join(map(ast.literal_eval, spec.values)) if spec else ""
                return formats.formatted(self.builder, self.expression(value), text)
            case ast.Call():
                return self._call(syntax)
        return self._container(syntax)

    def _all(self, parts: Sequence[ast.expr]) -> list[Node]:
        return list(map(self.expression, parts))

    def _container(self, syntax: ast.expr) -> Node:
        match syntax:
            case ast.List(parts):
                return node("[]", *self._all(parts))
            case ast.Tuple(parts) | ast.Set(parts):
                items, is_tuple = self._all(parts), isinstance(syntax, ast.Tuple)
                if all(isinstance(each, ast.Constant) for each in parts):
                    return constant((tuple if is_tuple else frozenset)(x.value for x in items))
                return node("()", *items) if is_tuple else node("set", node("()", *items))
            case ast.Dict(keys, values) if None not in keys:
                pairs = [self._all(pair) for pair in zip(filter(None, keys), values, strict=True)]
                if len(set(map(_text_in, keys)) - {None}) == len(keys):
                    return node("{}", *(part for pair in pairs for part in pair))
                return node("dict", node("()", *(node("()", *pair) for pair in pairs)))
            case ast.ListComp(item, loops):
                return self._listed(item, loops)
            case ast.SetComp(item, loops):
                return node("set", self._listed(item, loops))
            case ast.DictComp(key, value, loops):
                pair = ast.copy_location(ast.Tuple([key, value]), syntax)
                return node("dict", self._listed(pair, loops))
        raise unsupported(syntax)

    def owner(self, syntax: ast.expr, key: ast.expr) -> Node:
        if self.names.is_the_document(syntax):
            self.builder.note_field(_text_in(key))
            return DOCUMENT
        return self.expression(syntax)

    def _searched(self, syntax: ast.expr, wanted: ast.expr) -> Node:
        match syntax:
            case ast.Call(ast.Attribute(owner, "keys"), [], []):
                return node("keys", self.expression(owner))
        return self.owner(syntax, wanted)

    def attribute(self, owner: Node, name: str) -> Node:
        if name == "get" or name.startswith("__"):
            raise Uncompilable(f"reads the attribute {name}")
        if name not in _PARTS_OF_TIMES:
            return self._read(node("attribute", owner, value=name), is_fixed=True)

        def field_or_part(held: Node) -> Node:
            field = node("attribute", held, value=name)
            return node("if", node("has_attributes", held), field, node(name, held))

        return self.builder.once(owner, field_or_part)

    def _read(self, read: Node, is_fixed: bool) -> Node:
        owner, *others = read.operands
        if is_fixed and self.builder.is_input(owner):
            return self.builder.remembered(read)
        return read._replace(operands=(self.builder.searched(owner), *others))

    def _iso_part(self, syntax: ast.expr, day: ast.expr, name: str) -> Node:
        if name not in _ISO_PARTS:
            raise unsupported(syntax)
        return node(_ISO_PARTS[name], self.expression(day))

    def _chain(
        self, left: Node, operators: Sequence[ast.cmpop], others: Sequence[ast.expr]
    ) -> Node:
        operator, right = OPERATORS[type(operators[0])], self.expression(others[0])
        if operator.startswith("is") and ast.unparse(others[0]) not in ("None", "True", "False"):
            raise Uncompilable(f"tests whether something is {ast.unparse(others[0])}")
        if len(operators) == 1:
            return node(operator, left, right)
        middle = self.builder.variable()
        first = node(operator, left, assign(middle, right))
        return node("and", first, self._chain(middle, operators[1:], others[1:]))

    def _call(self, call: ast.Call) -> Node:
        function = self.names.fixed(call.func)
        if function is NOT_FIXED and isinstance(call.func, ast.Attribute):
            owner = self.names.fixed(call.func.value)
            rule = method_rule(call.func.attr, len(call.args))
            if rule and not callable(owner):
                return by_rule(rule, self, call, call.func.value)
        for known, rule in FUNCTIONS.items():
            if function is known:
                if not ast.unparse(call.func).endswith(getattr(known, "__name__", "")):
                    self.builder.rely_on(ast.unparse(call.func))  # It is a variable of the user's.
                return by_rule(rule, self, call)
        if isinstance(function, FunctionType):
            return self.helper(function, call)
        raise Uncompilable(f"calls {ast.unparse(call.func)}")

    def _called(self, function: ast.expr, argument: Node) -> Node:
        match function:
            case ast.Lambda(ast.arguments([], [parameter], None, [], _, None, []), result):
                name = parameter.arg
            case _:
                name = "the item"  # No variable of the user's can have this name.
                call = ast.Call(function, [ast.copy_location(ast.Name(name), function)], [])
                result = ast.copy_location(call, function)
        with self._lazily(), self._naming({name: argument}):
            return self.expression(result)

    def iterable(self, syntax: ast.expr, is_looped_over: bool = False) -> Node:
        """If it `is_looped_over`, the user's code runs between one item and the next."""

        def source(part: ast.expr) -> Node:
            inner = self.iterable(part, is_looped_over)
            return node("frozen", inner) if is_looped_over else inner

        function = self.names.fixed(syntax.func) if isinstance(syntax, ast.Call) else NOT_FIXED
        match syntax:
            case ast.GeneratorExp(item, loops) if not is_looped_over:
                with self._lazily():
                    return self._listed(item, loops)
            case ast.Call(ast.Attribute(owner, "keys"), [], []) if function is NOT_FIXED:
                keys = node("keys", self.expression(owner))
                return keys if is_looped_over else node("list", keys)
            case ast.Call(ast.Attribute(owner, "items" | "values" as view), [], []) if (
                function is NOT_FIXED
            ):
                whole = self.expression(owner)
                return node(view, node("frozen", whole) if is_looped_over else whole)
            case ast.Call(_, [items, *start], []) if function is enumerate and len(start) < 2:
                self.out_of_turn.update(start)
                return node("enumerate", source(items), *self._all(start))
            case ast.Call(_, [ast.Starred(rows)], []) if function is zip and not is_looped_over:
                return node("zip", node("tuple", self.iterable(rows)))
            case ast.Call(_, [mapping, items], []) if function is map and not is_looped_over:
                return self.mapped(mapping, self.iterable(items))
            case ast.Call(_, [first, *others], []) if function is zip:
                leading = source(first)
                with self._lazily():  # What they changed would be missing from the first's copy.
                    return node("zip", node("()", leading, *map(source, others)))
            case ast.Call(_, [ast.Name() | ast.Attribute() as items], []) if function is reversed:
                return node("slice", source(items), NONE, NONE, constant(-1))
            case ast.Call() if function is range:
                item = ast.copy_location(ast.Name("the item", ast.Store()), syntax)
                return self._listed(item, [ast.comprehension(item, syntax, [], 0)])
            case _ if is_looped_over and (function is set or isinstance(syntax, ast.SetComp)):
                raise Uncompilable("loops over a set, whose order only the interpreter knows")
        return self.expression(syntax)

    def mapped(self, function: ast.expr, items: Node) -> Node:
        results, item = self.builder.variable(), self.builder.variable()
        filling = node(".append", results, self._called(function, item))
        loop = node("for", items, filling, value=item.value)
        return node("block", assign(results, node("[]")), loop, results)

    def loop(self, target: ast.expr, source: ast.expr, body: Callable[[], Node]) -> Node:
        return self._loop(self._source(source), target, body)

    def _source(self, source: ast.expr) -> Node:
        """A loop that still lacks its variable and its body."""
        match source:
            case ast.Call(function, [_, *_] as given, []) if (
                self.names.fixed(function) is range and len(given) <= 3
            ):
                bounds = [constant(0)] * (len(given) == 1) + self._all(given)
                return node("for_range", *[*bounds, constant(1)][:3])
            case ast.Call(function) if self.names.fixed(function) is range:
                raise unsupported(source)
        return node("for", self.iterable(source, is_looped_over=True))

    def _loop(self, start: Node, target: ast.expr, body: Callable[[], Node]) -> Node:
        if isinstance(target, ast.Name):
            item, statements = self.names.variables[target.id], body()
        else:
            item = self.builder.variable()
            statements = node("block", self.store(target, item), body())
        return node(start.operation, *start.operands, statements, value=item.value)

    def each(self, syntax: ast.expr, action: Callable[[Node], Node]) -> Node:
        if isinstance(syntax, ast.GeneratorExp):
            with self._lazily():
                return self.comprehension(syntax.elt, syntax.generators, action)
        item = self.builder.variable()
        return node("for", self.iterable(syntax), action(item), value=item.value)

    def _listed(self, item: ast.expr, loops: Sequence[ast.comprehension]) -> Node:
        items = self.builder.variable()
        filling = self.comprehension(item, loops, lambda value: node(".append", items, value))
        return node("block", assign(items, node("[]")), filling, items)

    def comprehension(
        self, item: ast.expr, loops: Sequence[ast.comprehension], action: Callable[[Node], Node]
    ) -> Node:
        def within(index: int) -> Node:
            if index == len(loops):
                return action(self.expression(item))
            loop = loops[index]

            def body() -> Node:
                tests, inner = self._all(loop.ifs), within(index + 1)
                return node("if", node("and", *tests), inner, NONE) if tests else inner

            return self._loop(self._source(loop.iter) if index else first, loop.target, body)

        first = self._source(loops[0].iter)  # Only this part sees the names around it.
        own = {name: self.builder.variable() for each in loops for name in names_bound(each.target)}
        with self._naming(own):
            return node("block", *(assign(each, UNSET) for each in own.values()), within(0))

    @contextmanager
    def _naming(self, own: dict[str, Node]) -> Iterator[None]:
        outer, self.names.variables = self.names.variables, self.names.variables | own
        yield
        self.names.variables = outer

    @contextmanager
    def _lazily(self) -> Iterator[None]:
        """We run this at another time than Python does, so it must change nothing."""
        outer, self._is_lazy = self._is_lazy, True
        yield
        self._is_lazy = outer

    def note_effect(self, changed: ast.expr | None) -> None:
        is_private = changed is not None and self.names.is_own_container(changed)
        if self._is_lazy or (self._is_called_lazily and not is_private):
            raise Uncompilable("emits, counts or changes something within a generator or an option")
        if isinstance(changed, ast.Name) and changed.id not in self.names.variables:
            raise Uncompilable(f"changes {changed.id}, which it shares with other calls")


def _text_in(syntax: ast.expr | None) -> str | None:
    match syntax:
        case ast.Constant(str(text)):
            return text
    return None
