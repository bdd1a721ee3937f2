"""What a name stands for: a function's variables, and the globals of the job."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

from mapreduce.functions.compiled.building import Uncompilable
from mapreduce.functions.compiled.javascript.syntax import (
    FUNCTIONS,
    Syntax,
    bare,
    parsed,
    unsupported,
    value_of,
)
from mapreduce.native.machine.tree import Node


class Closure(NamedTuple):
    syntax: Syntax
    variables: "Variables"


@dataclass
class Variable:
    value: Node | Closure | None
    """None until its `let` or `const` is reached."""
    is_constant: bool = False


Variables = ChainMap[str, Variable]


class Globals:
    """What a job defines as it loads. It may do nothing else then, such as alter a built-in."""

    def __init__(
        self,
        built_ins: Set[str],
        data: Mapping[str, object],
        functions: Mapping[str, str],
        files: Sequence[str],
    ) -> None:
        self.built_ins, self.values = built_ins, dict(data)
        self.texts = [*functions.values(), *files]
        self.values |= {name: function_in(text) for name, text in functions.items()}
        for file in files:
            for name, value in _definitions(parsed(file)):
                if name in self.values:
                    raise Uncompilable(f"is in a job that defines {name} twice")
                self.values[name] = _closure(value) if value.kind in FUNCTIONS else value_of(value)
        if redefined := built_ins & self.values.keys():
            raise Uncompilable(f"is in a job that redefines {min(redefined)}")


def function_in(text: str) -> Closure:
    match parsed(text).parts:
        case [Syntax("expression_statement", parts=[only])] if bare(only).kind in FUNCTIONS:
            return _closure(bare(only))
    raise Uncompilable("is in a job that runs code as it loads")


def _closure(function: Syntax) -> Closure:
    return Closure(function, ChainMap())


def _definitions(file: Syntax) -> Iterator[tuple[str, Syntax]]:
    for statement in file.parts:
        match statement:
            case Syntax("function_declaration"):
                yield statement["name"].text, statement
            case Syntax("variable_declaration" | "lexical_declaration"):
                yield from (_definition(each, "name", "value") for each in statement.parts)
            case Syntax("expression_statement", parts=[Syntax("assignment_expression") as each]):
                yield _definition(each, "left", "right")
            case Syntax("empty_statement") | Syntax(
                "expression_statement", parts=[Syntax("string")]
            ):
                pass
            case _:
                raise Uncompilable(f"is in a file that {unsupported(statement)} as it loads")


def _definition(syntax: Syntax, name: str, value: str) -> tuple[str, Syntax]:
    if syntax[name].kind != "identifier" or value not in syntax.fields:
        raise Uncompilable(f"is in a file that {unsupported(syntax)} as it loads")
    return syntax[name].text, syntax[value]


def declared_by(syntax: Syntax, *keywords: str) -> Iterator[str]:
    """The names that a declaration, or the head of a loop, declares with one of the keywords."""
    if not set(keywords) & set(syntax.tokens):
        return
    is_loop = syntax.kind == "for_in_statement"
    for target in [syntax["left"]] if is_loop else [each["name"] for each in syntax.parts]:
        for each in (target, *target.walk()):
            if each.kind in ("identifier", "shorthand_property_identifier_pattern"):
                yield each.text
