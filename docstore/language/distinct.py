"""Compile the path of a `distinct`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from docstore.language.paths import fields_of, gather, split
from docstore.language.values import Doc
from mapreduce.native.fields import Fields


@dataclass(frozen=True, slots=True)
class Distinct:
    values: Callable[[Doc], Iterable[Any]]
    """The values that one document offers, repeats included."""
    fields: Fields


def compile_distinct(path: str) -> Distinct:
    parts = split(path)
    return Distinct(lambda document: gather(document, parts), fields_of(parts))
