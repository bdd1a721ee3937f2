"""The keys of a `$lookup`, which narrow the foreign documents that its pipeline has to see."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

from docstore.language.expressions.scope import Scope
from docstore.language.expressions.signatures import operands_of
from docstore.language.paths import Path, compared_values, fields_of, gather
from docstore.language.stages.kinds import Catalog, Documents
from docstore.language.values import Array, Doc, Expression

_VARIABLE = re.compile(r"\$\$[a-z]")
_FIELD = re.compile(r"\$[^$]")


class Join(NamedTuple):
    file: Callable[[Doc], Array]
    """The values under which a foreign document is filed."""
    values: Callable[[Doc], Array | None]
    """The values under which a document finds its own, or None if it must see them all."""

    def find(self, catalog: Catalog, collection: str, values: Array | None) -> Documents:
        if values is None:
            return catalog.index(collection, _together)([None])
        return catalog.index(collection, self.file)(values)


def _together(document: Doc) -> Array:
    return [None]


def by_fields(local: Path, foreign: Path, scope: Scope) -> Join:
    scope.reads.append(fields_of(local))
    file = partial(compared_values, path=foreign)
    return Join(file, lambda document: list(gather(document, local)) or [None])


def by_leading_match(stages: Array, scope: Scope) -> Join:
    """Join by the fields that the first `$match` stages compare with variables.

    An `$in` of something that is no array is left for the pipeline to refuse.
    """
    compile = scope.anew().compile
    if pairs := [sorted(pair) for pair in _compared("$eq", stages)]:
        variables, fields = map(list, zip(*pairs, strict=True))
        return Join(compile([fields]), compile([variables]))
    for element, array in _compared("$in", stages):
        if _FIELD.match(element):
            return Join(compile([[element]]), partial(_elements, compile(array), None))
        return Join(partial(_elements, compile(array), [None]), compile([[element], None]))
    return Join(_together, _together)


def _elements(array: Expression, otherwise: Any, document: Doc) -> Any:
    """Each element is put in a list, so that it differs from the None that stands for no array."""
    found = array(document)
    return [[each] for each in found] if type(found) is list else otherwise


def _compared(operator: str, stages: Array) -> Iterator[tuple[str, str]]:
    for stage in takewhile(lambda stage: "$match" in stage, stages):
        test = stage["$match"].get("$expr")
        for each in operands_of(test.get("$and", test) if isinstance(test, dict) else []):
            match each.get(operator) if isinstance(each, dict) else None:
                case [str(left), str(right)]:
                    variable, field = sorted([left, right])
                    if _VARIABLE.match(variable) and _FIELD.match(field):
                        yield left, right
