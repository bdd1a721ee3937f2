"""From what a shell takes to plain JavaScript. Every line keeps its number."""

import re
from collections.abc import Iterator

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

_HELPER = re.compile(
    rb"(?<![\w$.])(use|show)[ \t]+([\w\x80-\xff][\w\x80-\xff.-]*)[ \t]*(?:;|(?=\r?$|//|/\*|}))",
    re.MULTILINE,
)
_USE_STRICT = re.compile(rb"['\"]use strict['\"]")
_HOLDS_STATEMENTS = re.compile(r"\w+_(statement|clause)|statement_block|switch_\w+")


def rewritten(text: str, shown: slice) -> str:
    """Pass each outermost expression's value to `$statement`, which prints those in `shown`.

    So does each call in a block, which may start a promise that fails. A thrown value passes
    through `$thrown`. No function is changed, as its text may be sent on.
    """
    source = _with_helpers_called(re.sub(r"\A#!", "//", text).encode(errors="replace"))
    root = _parsed(source)
    statements = [each for each in root.named_children if each.type != "comment"]
    printed = set(statements[shown])
    wrapped = [(_value(each), b"$thrown((%b))") for each in _statements("throw_statement", root)]
    wrapped += [
        (_value(each), b"$statement((%%b), %d)" % (each in printed))
        for each in _statements("expression_statement", root)
        if (each.parent == root or _value(each).type == "call_expression")
        and not _USE_STRICT.match(source, each.start_byte)
    ]
    pieces, end = [], 0
    for value, call in sorted(wrapped, key=lambda each: each[0].start_byte):
        pieces += [source[end : value.start_byte], call % source[value.start_byte : value.end_byte]]
        end = value.end_byte
    return b"".join([*pieces, source[end:]]).decode()


def _value(statement: Node) -> Node:
    return next(each for each in statement.named_children if each.type != "comment")


def _statements(kind: str, root: Node) -> Iterator[Node]:
    """The statements of one kind that are in no function, and have no syntax error."""
    pending = [root]
    while pending:
        if (node := pending.pop()).type == kind and not node.has_error:
            yield node
        pending += [each for each in node.named_children if _HOLDS_STATEMENTS.fullmatch(each.type)]


def is_unfinished(text: str) -> bool:
    """Whether a bracket or a template is still open, so that a prompt should read another line."""
    pending, depth, quotes = [_parsed(text.encode(errors="replace"))], 0, 0
    while pending:
        node = pending.pop()
        pending += node.children
        if not node.is_missing:
            depth += (node.type in ("(", "[", "{", "${")) - (node.type in (")", "]", "}"))
            quotes += node.type == "`"
    return depth > 0 or quotes % 2 == 1


def _with_helpers_called(source: bytes) -> bytes:
    """Turn `use shop` into a call. With a name in its place, the parser says whether it is code."""
    root = _parsed(_HELPER.sub(lambda line: b"_" * (len(line[0]) - 1) + b";", source))

    def called(line: re.Match[bytes]) -> bytes:
        node = root.descendant_for_byte_range(*line.span(1))
        return b'$%b("%b");' % line.groups() if node and node.type == "identifier" else line[0]

    return _HELPER.sub(called, source)


def _parsed(source: bytes) -> Node:
    return Parser(Language(tree_sitter_javascript.language())).parse(source).root_node
