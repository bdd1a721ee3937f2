"""JavaScript's syntax tree, from tree-sitter, and the values of its literals."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Final

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

from mapreduce.functions.compiled.building import Uncompilable

FUNCTIONS: Final = ("function_expression", "function_declaration", "arrow_function")

_DEEPEST: Final = 100
_ODD_CHARACTER: Final = re.compile(r"\r(?!\n)|[\0\u2028\u2029\ud800-\udfff]")
_NUMBER: Final = re.compile(r"(0|[1-9]\d*)?(\.\d*)?([eE][-+]?\d+)?")
_ESCAPE_OF_JSON: Final = re.compile(r"\\([bfnrt]|u(?![dD][89a-fA-F])[0-9a-fA-F]{4})")
_WORDS: Final = {"true": True, "false": False, "null": None}


@dataclass(frozen=True, eq=False)
class Syntax:
    kind: str
    text: str
    line: int
    parts: list["Syntax"]
    """Without comments, keywords and punctuation."""
    tokens: list[str]
    """The keywords and punctuation."""
    fields: Mapping[str, "Syntax"]

    def __getitem__(self, field: str) -> "Syntax":
        return self.fields[field]

    def walk(self, into_functions: bool = True) -> Iterator["Syntax"]:
        for part in self.parts:
            yield part
            if into_functions or part.kind not in FUNCTIONS:
                yield from part.walk(into_functions)


def parsed(text: str) -> Syntax:
    if _ODD_CHARACTER.search(text):
        raise Uncompilable("has a character that parsers read differently")
    root = Parser(Language(tree_sitter_javascript.language())).parse(text.encode()).root_node
    if root.has_error:
        raise Uncompilable("has syntax that only QuickJS can parse")
    return _converted(root, 0)


def _converted(node: Node, depth: int) -> Syntax:
    if depth > _DEEPEST:
        raise Uncompilable("nests too deeply")
    parts, tokens, fields = [], [], dict[str, Syntax]()
    for index, child in enumerate(node.children):
        if child.type == "comment":
            continue
        part = _converted(child, depth + 1)
        if child.is_named:
            parts.append(part)
        else:
            tokens.append(part.text)
        if field := node.field_name_for_child(index):
            fields.setdefault(field, part)
    text = (node.text or b"").decode()
    syntax = Syntax(node.type, text, node.start_point[0] + 1, parts, tokens, fields)
    if "identifier" in syntax.kind and "\\" in text:
        raise unsupported(syntax)
    return syntax


def unsupported(syntax: Syntax) -> Uncompilable:
    return Uncompilable(f"uses `{syntax.text.splitlines()[0]:.40}`")


def bare(syntax: Syntax) -> Syntax:
    """Without the parentheses around it."""
    return bare(syntax.parts[0]) if syntax.kind == "parenthesized_expression" else syntax


def elements(array: Syntax) -> list[Syntax]:
    """Those of an array or its pattern, which must have no hole and no last comma."""
    if array.tokens.count(",") != max(0, len(array.parts) - 1):
        raise unsupported(array)
    return array.parts


def entries(literal: Syntax) -> dict[str, Syntax]:
    """The name and the value of each property of an object."""
    found = {}
    for part in literal.parts:
        if part.kind not in ("pair", "shorthand_property_identifier"):
            raise unsupported(part)
        key = part.fields.get("key", part)
        if key.kind == "string":
            name = text_of(key)
        elif "identifier" in key.kind or re.fullmatch(r"0|[1-9]\d{0,8}", key.text):
            name = key.text
        else:
            raise unsupported(key)
        if name in found or name == "__proto__":
            raise unsupported(part)
        found[name] = part.fields.get("value", part)
    return found


def text_of(syntax: Syntax) -> str:
    """The value of a string, or of a piece of one."""
    if syntax.kind == "string":
        return "".join(map(text_of, syntax.parts))
    if syntax.kind == "string_fragment" and "\r" not in syntax.text:
        return syntax.text
    if _ESCAPE_OF_JSON.fullmatch(syntax.text):
        return str(json.loads(f'"{syntax.text}"'))
    if re.fullmatch(r"""\\['"`\\/]""", syntax.text):
        return syntax.text[1]
    raise unsupported(syntax)


def value_of(literal: Syntax) -> object:
    match literal.kind:
        case "string":
            return text_of(literal)
        case "number" if _NUMBER.fullmatch(literal.text):
            number = float(literal.text)
            return int(number) if number.is_integer() and number < 2**53 else number
        case "unary_expression" if literal.tokens == ["-"] and literal.parts[0].kind == "number":
            return -float(str(value_of(literal.parts[0])))
        case "array":
            return list(map(value_of, elements(literal)))
        case "object":
            return {name: value_of(each) for name, each in entries(literal).items()}
        case word if word in _WORDS:
            return _WORDS[word]
    raise unsupported(literal)
