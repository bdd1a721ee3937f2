"""Rewrite `Math.max(...values)` and the like with `apply`, which `environment.js` lets take more.

QuickJS refuses to spread over 65,534 arguments, and a program has no way to intercept that.
"""

import re
from typing import Final

_CALL: Final = re.compile(
    rb"""(?P<owner>Math(?=\.(?:max|min|hypot)\Z)|String(?=\.from(?:CharCode|CodePoint)\Z)
    |[\w$.]+(?=\.(?:push|unshift|concat)\Z))\.\w+""",
    re.VERBOSE,
)


def with_spreads_applied(text: str) -> str:
    """Every line keeps its number."""
    if "..." not in text:
        return text
    import tree_sitter_javascript
    from tree_sitter import Language, Parser

    source = bytearray(text.encode())
    root = Parser(Language(tree_sitter_javascript.language())).parse(bytes(source)).root_node
    nodes, insertions = [] if root.has_error else [root], []
    while nodes:
        nodes += (node := nodes.pop()).named_children
        if node.type == "call_expression" and node.child_count == 2:
            function, given = node.children
            call = _CALL.fullmatch(function.text or b"")
            if call and any(each.type == "spread_element" for each in given.children):
                owner = b"this" if call["owner"] == b"super" else call["owner"]
                insertions += [
                    (given.start_byte, b".apply"),
                    (given.start_byte + 1, owner + b", ["),
                    (given.end_byte - 1, b"]"),
                ]
    for at, inserted in sorted(insertions, reverse=True):
        source[at:at] = inserted
    return source.decode()
