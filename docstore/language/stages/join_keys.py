"""The keys of a `$lookup`, which narrow the foreign documents that its pipeline has to see."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

from docstore.language.clauses import Expr, leaves
from docstore.language.expressions.scope import Scope
from docstore.language.expressions.signatures import operands_of
from docstore.language.expressions.terms import Operation, Reference
from docstore.language.mentions import path_of
from docstore.language.paths import Path, compared_values, fields_of, gather
from docstore.language.stages.kinds import Documents, Engine, Match, Pipeline
from docstore.language.values import Array, Doc, Expression

_T = TypeVar("_T")


class Join(NamedTuple):
    file: Callable[[Doc], Array]
    """The values under which a foreign document is filed."""
    values: Callable[[Doc], Array | None]
    """The values under which a document looks for foreign ones. None asks for all of them."""

    def find(self, engine: Engine, collection: str, values: Array | None) -> Documents:
        if values is None:
            return engine.index(collection, _together)([None])
        return engine.index(collection, self.file)(values)


def _together(document: Doc) -> Array:
    return [None]


def by_fields(local: Path, foreign: Path, scope: Scope) -> Join:
    scope.reads.append(fields_of(local))
    file = partial(compared_values, path=foreign)
    return Join(file, lambda document: list(gather(document, local)) or [None])


def by_leading_match(pipeline: Pipeline) -> Join:
    """Join by the fields that the first `$match` stages compare with variables.

    Where `$in` is given no array, documents are let through, so that the pipeline can refuse it.
    """
    compile = pipeline.scope.anew().compile
    if pairs := [each if path_of(each[0]) else each[::-1] for each in _compared("$eq", pipeline)]:
        fields, variables = map(list, zip(*pairs, strict=True))
        return Join(compile([fields]), compile([variables]))
    for element, array in _compared("$in", pipeline):
        if path_of(element):
            return Join(compile([[element]]), partial(_elements, compile(array), None))
        return Join(partial(_elements, compile(array), [None]), compile([[element], None]))
    return Join(_together, _together)


def _elements(array: Expression, otherwise: _T, document: Doc) -> Array | _T:
    """Each element is put in a list, so that it differs from the None that stands for no array."""
    found = array(document)
    return [[each] for each in found] if type(found) is list else otherwise


def _compared(operator: str, pipeline: Pipeline) -> Iterator[tuple[Reference, Reference]]:
    """The operands of each comparison between a field and a variable that a document must pass."""
    for step in pipeline.steps:
        if not isinstance(step, Match):
            return
        terms = [each.term for each in leaves(step.clause) if isinstance(each, Expr)]
        for term in _conjuncts(terms):
            match term:
                case Operation(name, [Reference() as left, Reference() as right]):
                    field, other = (left, right) if path_of(left) else (right, left)
                    is_keyed = path_of(field) and other.variable in pipeline.scope.variables
                    if name == operator and is_keyed:
                        yield left, right


def _conjuncts(terms: Array) -> Iterator[object]:
    for term in terms:
        if isinstance(term, Operation) and term.operator == "$and":
            yield from _conjuncts(operands_of(term.operand))
        else:
            yield term
