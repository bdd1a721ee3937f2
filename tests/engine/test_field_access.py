"""`this.name` means the same in every statement and expression, on every Python.

Each generated function runs as a job, and again with its attribute reads spelt out as calls.
"""

import ast
import os
import random
import sys
import textwrap
from contextlib import nullcontext

import pytest

import docstore
from docstore import emit
from mapreduce.native import Document

ROUNDS = int(os.environ.get("ROUNDS", "1"))

DOCUMENTS = [
    {"a": 1, "items": [{"qty": 2, "keys": "k"}, {}], "values": 0, "in_": {"copy": 3, "b": None}},
    {"b": "text", "items": [], "in_": {"items": [5]}, "pop": True},
    {"items": [{"values": [1]}], "in_": {}},
]
FIELDS = [
    *("this.a", "this.b", "this.absent", "this.items", "this.values", "this.pop", "this.update"),
    *("this.in_.copy", "this.in_.items", "this.in_.b", "this['in_'].keys", "(this\n.values)"),
    *("this.get('a')", "this.get('b', 0)", "('a' in this)", "this.in_.get('copy')"),
]
METHODS = [
    *("len(this.in_.items())", "len(this.in_.keys(*()))", "len(this.in_.values(**{}))"),
    *("len(this\n.in_\n.items(*[]))", "this.in_.copy(*(() if this.a else []))"),
    *("len(this.keys(*[x for x in ()]))", "this.in_.setdefault(*(this.b or 'c',))"),
    "this.in_.fromkeys(*[[1], this.values])",
]
EXPRESSIONS = [
    *("($ or $)", "($ and $)", "(not $)", "($ if $ else $)", "($ is None)", "($ != [])"),
    *("($ == $ != $)", "[$, $]", "($, *[$])", "{'k': $, **{'j': $}}", "[$][0]", "[$, $][::-1]"),
    *("same($)", "same(*[$])", "same(value=$)", "(lambda: $)()", "(lambda x=$: x)()"),
    *("(same if $ else same)($)", "[same][0]($)", "same(same)($)", "[$ for _ in 'x']"),
    *("[x.keys for x in this.items]", "[x.values for x in this.items if $]", "str($).upper()"),
    *("list($ for _ in 'x')", "{1: $ for _ in 'x'}[1]", "len({str($) for _ in 'x'})"),
    *("f'{this.values!r:>5}{this.absent}'", "(kept := this.items)", "(1 + bool($))"),
]
STATEMENTS = [
    *("emit(0, $)", "yield 0, $", "yield from [(0, $)]", "x = $\nemit(0, x)"),
    *("x, y = $, $\nemit(0, [x, y])", "x: object = $\nemit(0, x)", "x = []\nx += [$]\nemit(0, x)"),
    *("assert $", "assert $, 'message'", "assert this.values is None, $", "assert not $, $"),
    *("if $:\n    @\nelse:\n    @", "if $:\n    return", "while $:\n    @\n    break"),
    *("for each in this.items:\n    emit(0, [each.qty, each.values])\nelse:\n    @", "del [$][0]"),
    *("for _ in [$]:\n    @\n    continue", "with nullcontext($) as x:\n    emit(0, x)\n    @"),
    "try:\n    @\nexcept AssertionError as e:\n    emit(0, str(e))\nfinally:\n    emit(0, $)",
    "try:\n    raise KeyError($) from None\nexcept* KeyError:\n    emit(0, $)",
    "match $:\n  case None if $:\n    @\n  case this.values:\n    @\n  case _:\n    @",
    "def inner(x=$):\n    return [x, $]\nemit(0, inner())",
    "class Inner:\n    x = $\nemit(0, Inner.x)",
    "import math\nemit(0, [math.floor(1.5), $])",
    "this.in_.pop = $\nemit(0, this.in_.pop)",
]


def expression(draw, depth):
    forms = EXPRESSIONS if depth and draw.random() < 0.6 else FIELDS * 2 + METHODS
    first, *rest = draw.choice(forms).split("$")
    return first + "".join(expression(draw, depth - 1) + each for each in rest)


def statement(draw, form, depth):
    lines = []
    for line in form.splitlines():
        if line.endswith("@"):
            inner = draw.choice(STATEMENTS if depth else STATEMENTS[:2])
            lines.append(textwrap.indent(statement(draw, inner, depth - 1), line[:-1]))
        else:
            first, *rest = line.split("$")
            lines.append(first + "".join(f"({expression(draw, 2)}){each}" for each in rest))
    return "\n".join(lines)


class SpellingOut(ast.NodeTransformer):
    def visit_Call(self, node):
        if not isinstance(node.func, ast.Attribute):
            return self.generic_visit(node)
        method, node.func = node.func, ast.Constant(None)
        self.generic_visit(node).func = self.generic_visit(method)
        return node

    def visit_match_case(self, node):
        if isinstance(node.pattern, ast.MatchValue):  # It must stay a dotted name.
            value = self.visit(node.pattern.value)
            node.pattern = ast.MatchAs(name="matched")
            node.guard = ast.Compare(ast.Name("matched", ast.Load()), [ast.Eq()], [value])
        return self.generic_visit(node)

    def visit_Attribute(self, node):
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            return node
        return ast.Call(ast.Name("read", ast.Load()), [node.value, ast.Constant(node.attr)], [])


def read(value, name):
    return dict.get(value, name) if isinstance(value, dict) else getattr(value, name)


class Plain(dict):
    __setattr__ = dict.__setitem__


def plain(value):
    if isinstance(value, dict):
        return Plain({name: plain(each) for name, each in value.items()})
    return [plain(each) for each in value] if isinstance(value, list) else value


def function(tree, emit):
    names = {"emit": emit, "same": lambda value: value, "read": read, "nullcontext": nullcontext}
    exec(compile(ast.fix_missing_locations(tree), "<generated>", "exec"), names)
    return names["map"]


def expected(source, document):
    values = []
    map = function(SpellingOut().visit(ast.parse(source)), lambda _, x: values.append(repr(x)))
    try:
        for _, value in map(plain(document)) or ():
            values.append(repr(value))
    except AssertionError as error:
        return f"AssertionError: {error}"
    return values


def actual(source, document):
    map = function(ast.parse(source), emit)
    try:
        return [
            repr(x["value"]) for x in docstore.scan([document]).map_reduce(map, None, workers=1)
        ]
    except docstore.JobError as error:
        return f"{type(error.__cause__).__name__}: {error.__cause__}"


@pytest.mark.filterwarnings("ignore::docstore.MissingFieldWarning", "ignore::SyntaxWarning")
@pytest.mark.parametrize("form", STATEMENTS)
def test_a_field_is_read_and_a_method_is_called(form):
    draw = random.Random(form)
    for _ in range(25 * ROUNDS):
        source = "def map(this):\n" + textwrap.indent(statement(draw, form, 1), "    ")
        if "class Inner" in source:  # Python refuses := in a comprehension in a class's body.
            source = source.replace("kept := ", "")
        for document in DOCUMENTS:
            assert actual(source, document) == expected(source, document), source


def test_a_field_that_is_replaced_during_its_first_read_is_not_read_from_freed_memory():
    """The profiler stands for another thread, which may run while the reading code is analysed."""
    document, new, profiler = Document(items=["old"]), ["new"], sys.getprofile()

    def replace(_frame, event, _argument):
        if event == "call":
            document["items"] = new

    sys.setprofile(replace)
    items = document.items
    sys.setprofile(profiler)
    assert items is new
