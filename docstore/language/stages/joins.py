"""The stages that read another collection, or run pipelines of their own."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Final, NamedTuple, TypeVar

from bson import Int64

from docstore.language.clauses import Expr, leaves, parse_filter
from docstore.language.expressions.scope import field_name, is_random
from docstore.language.expressions.terms import Operation, Reference
from docstore.language.expressions.variables import bindings
from docstore.language.filters import compile_clause
from docstore.language.mentions import path_of
from docstore.language.operands import checked_count, mismatch, operands_of, options_of
from docstore.language.paths import Path, compared_values, fields_of, gather, replaced
from docstore.language.stages.kinds import (
    Context,
    Documents,
    Engine,
    InOrder,
    Match,
    Pipeline,
    Step,
    also,
    only,
    run_in_memory,
)
from docstore.language.stages.per_document import field_path
from docstore.language.values import MISSING, Array, Doc, Expression, unique
from mapreduce.data.pickling import PLAIN_PICKLER
from mapreduce.errors import codes, refusal
from mapreduce.native import read_values, write_values
from mapreduce.native.fields import union

_T = TypeVar("_T")

_REMEMBERED_BYTES: Final = 16 * 1024 * 1024
_ENTRY_BYTES: Final = 128  # What Python spends on an entry of a dict, beyond its contents.


class _Join(NamedTuple):
    """The keys of a `$lookup`, which narrow the foreign documents that its pipeline has to see."""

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


def _by_leading_match(pipeline: Pipeline) -> _Join:
    """Join by the fields that the first `$match` stages compare with variables.

    Where `$in` is given no array, documents are let through, so that the pipeline can refuse it.
    """
    compile = pipeline.scope.anew().compile
    if pairs := [each if path_of(each[0]) else each[::-1] for each in _compared("$eq", pipeline)]:
        fields, variables = map(list, zip(*pairs, strict=True))
        return _Join(compile([fields]), compile([variables]))
    for element, array in _compared("$in", pipeline):
        if path_of(element):
            return _Join(compile([[element]]), partial(_elements, compile(array), None))
        return _Join(partial(_elements, compile(array), [None]), compile([[element], None]))
    return _Join(_together, _together)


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


def _collection(name: object) -> str:
    if type(name) is not str or not name:
        raise mismatch("this stage", "the name of a collection in the same database", name)
    return name


def lookup(operand: object, context: Context) -> list[Step]:
    given = options_of("$lookup", operand, "from as", "localField foreignField let pipeline")
    has_fields = "localField" in given
    if has_fields != ("foreignField" in given) or not (has_fields or "pipeline" in given):
        raise refusal("give both localField and foreignField, or a pipeline", codes.FAILED_TO_PARSE)
    foreign, target = _collection(given["from"]), field_path(given["as"])
    scope, bind = bindings("let", given.get("let", {}), context.scope)
    used_before = len(scope.used)
    pipeline = context.compile(given.get("pipeline", []), scope)
    used = [variable for variable in scope.changing if variable in scope.used[used_before:]]
    is_correlated = has_fields or not set(used) <= set(context.scope.changing)
    if has_fields:
        local, remote = field_path(given["localField"]), field_path(given["foreignField"])
        scope.reads.append(fields_of(local))
        file = partial(compared_values, path=remote)
        join = _Join(file, lambda document: list(gather(document, local)) or [None])
    else:
        join = _by_leading_match(pipeline)
    is_repeatable = bool(pipeline.steps) and not is_random(pipeline.spec)
    answers = _Answers()

    def answer(values: Array | None, run: Callable[[], Documents]) -> Array:
        question = [values, *(variable({}) for variable in used)]
        return answers.to(question, run) if is_repeatable else list(run())

    def apply_once(documents: Documents, engine: Engine) -> Iterator[Doc]:
        found = None
        for document in documents:
            if found is None:
                found = answer(None, partial(engine.run, pipeline, foreign))
            yield replaced(document, target, found)

    def apply(documents: Documents, engine: Engine) -> Iterator[Doc]:
        def joined(values: Array | None) -> Documents:
            return run_in_memory(pipeline, join.find(engine, foreign, values), engine)

        for document in documents:
            bind(document)
            values = join.values(document)
            yield replaced(document, target, answer(values, partial(joined, values)))

    return [InOrder(apply if is_correlated else apply_once, also(scope.fields))]


class _Answers:
    """What a join's pipeline gave lately, so that documents which ask the same share one run."""

    def __init__(self) -> None:
        self._known: dict[bytes, bytes] = {}
        self._size = 0

    def to(self, question: Array, run: Callable[[], Documents]) -> Array:
        if (key := _encoded(question)) in self._known:
            return read_values(self._known[key], PLAIN_PICKLER)
        if self._size > _REMEMBERED_BYTES:
            self._known, self._size = {}, 0
        self._known[key] = _encoded(answer := list(run()))
        self._size += len(key) + len(self._known[key]) + _ENTRY_BYTES
        return answer


def _encoded(values: Array) -> bytes:
    return b"".join(write_values(values, PLAIN_PICKLER, _REMEMBERED_BYTES))


def _present_values(document: Doc, path: Path) -> Array:
    """In a graph, null does not lead to a document that lacks the field."""
    return [each for each in compared_values(document, path, MISSING) if each is not MISSING]


def _unseen(values: Iterable[object], seen: set[bytes]) -> Array:
    """The values whose keys are not yet in `seen`, each once. Their keys are added to `seen`."""
    fresh = {key: value for key, value in unique(values).items() if key not in seen}
    seen.update(fresh)
    return list(fresh.values())


def graph_lookup(operand: object, context: Context) -> list[Step]:
    required = "from startWith connectFromField connectToField as"
    given = options_of(
        context.name, operand, required, "maxDepth depthField restrictSearchWithMatch"
    )
    foreign, start = _collection(given["from"]), context.scope.compile(given["startWith"])
    source, sink = field_path(given["connectFromField"]), field_path(given["connectToField"])
    target = field_path(given["as"])
    depth_field = field_path(given["depthField"]) if "depthField" in given else None
    restriction = context.document(given.get("restrictSearchWithMatch", {}))
    is_allowed = compile_clause(parse_filter(restriction), context.scope).matches
    deepest = checked_count("maxDepth", given.get("maxDepth", 2**62), least=0)
    file = partial(_present_values, path=sink)

    def reached(document: Doc, engine: Engine) -> Iterator[Doc]:
        probe, seen, followed = engine.index(foreign, file), set[bytes](), set[bytes]()
        frontier = [value for value in operands_of(start(document)) if value is not MISSING]
        for depth in range(deepest + 1):
            found = filter(is_allowed, probe(_unseen(frontier, followed)))
            if not (fresh := _unseen(found, seen)):
                return
            frontier = [value for each in fresh for value in gather(each, source)]
            for each in fresh:
                yield replaced(each, depth_field, Int64(depth)) if depth_field else each

    def apply(documents: Documents, engine: Engine) -> Documents:
        return (replaced(each, target, list(reached(each, engine))) for each in documents)

    return [InOrder(apply, also(context.scope.fields))]


def union_with(operand: object, context: Context) -> list[Step]:
    options = operand if isinstance(operand, dict) else {"coll": operand}
    given = options_of(context.name, options, "coll", "pipeline")
    foreign = _collection(given["coll"])
    pipeline = context.compile(given.get("pipeline", []), context.scope)

    def apply(documents: Documents, engine: Engine) -> Iterator[Doc]:
        yield from documents
        yield from engine.run(pipeline, foreign)

    return [InOrder(apply, also())]


def facet(operand: object, context: Context) -> list[Step]:
    if not (facets := context.document(operand)):
        raise refusal("name at least one pipeline", codes.EMPTY_FACET)
    names = list(map(field_name, facets))
    pipelines = [context.compile(spec, context.scope) for spec in facets.values()]
    if any("$facet" in stage for spec in facets.values() for stage in spec):
        raise refusal("a $facet cannot hold another; put them side by side", codes.NESTED_FACET)

    def apply(documents: Documents, engine: Engine) -> Iterator[Doc]:
        run = engine.keep(documents)
        yield dict(zip(names, map(list, map(run, pipelines)), strict=True))

    return [InOrder(apply, only(union(*(each.fields_at(0) for each in pipelines))))]
