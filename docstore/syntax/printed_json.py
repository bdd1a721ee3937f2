"""Read a document as a shell printed it. Unlike a query, it is data, so nothing is guessed."""

import re
from typing import Any, NoReturn

from bson import Binary

from docstore.syntax.loose_json import Reader
from mapreduce.native.scalars import as_bson_scalar

_SHORTENED = re.compile(r"\[(?:Object|Array)\]|\.\.\. \d+ more |^Type \"it\" for more")
_LEADING_ZERO = re.compile(r"[-+]?0[0-9]")


def printed_value(text: str) -> Any:
    """Extended JSON's tags are left as they are. Raises ValueError."""
    return _PrintedReader(text, "JSON").whole()


class _PrintedReader(Reader):
    name_mend = ""
    syntax_mend = "; mend the record that starts here"

    def refuse(self, cause: str) -> NoReturn:
        near = self.text[max(0, self.at - 20) : self.at + 20]
        if _SHORTENED.search(near):
            cause = "the shell left part of this out; print it with EJSON.stringify, or export it"
        raise ValueError(f"bad {self.what} near {near!r}: {cause}") from None

    def document(self, fields: dict[str, object]) -> object:
        return fields

    def number(self, digits: str) -> float:
        if _LEADING_ZERO.match(digits):
            self.refuse(f'{digits} is no number; for text, write "{digits}"')
        return super().number(digits)

    def called(self, name: str, arguments: list[object]) -> object:
        if arguments in ([], [None]) and name not in ("MinKey", "MaxKey"):
            self.refuse(f"{name}() would be a new value at each read; write the value in it")
        value = super().called(name, arguments)
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            self.refuse(f"{int(value)} does not fit {name}; write it as NumberDecimal")
        if isinstance(value, Binary) and value.subtype == 0:
            return bytes(value)
        return as_bson_scalar(value)

    def unknown_escape(self, escape: str) -> str:
        if len(escape) == 4:
            return chr(int(escape[2:], 16))
        if escape != r"\v":
            self.refuse(f"there is no escape {escape}; a backslash is written twice")
        return "\v"
