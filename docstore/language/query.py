"""A caller's filter on its way to the documents: parsed once, and compiled once in each thread."""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from threading import get_ident

from bson.errors import InvalidDocument

from docstore.language.bounds import Bound, bounds_of
from docstore.language.clauses import LOGICAL_OPERATORS, Clause, Expr, Where, has, parse_query
from docstore.language.expressions import new_scope
from docstore.language.expressions.scope import PERMIT, now
from docstore.language.filters import Filter, compile_clause
from docstore.language.sieve import Sieve
from docstore.language.values import MISSING, Doc
from mapreduce.data.encoding import encode
from mapreduce.errors import refusal
from mapreduce.native import read_bson


class _Parsed:
    """What a filter gives whatever its variables are."""

    def __init__(self, encoded: bytes) -> None:
        self.tree = parse_query(read_bson(encoded)[0][""])
        self.bounds = bounds_of(self.tree)
        self.reads_variables = has(Expr, self.tree) or has(Where, self.tree)
        self.by_thread: dict[int, Filter] = {}

    @cached_property
    def sieve(self) -> Sieve:
        return Sieve(self.tree)


# Programs repeat their filters, and a long one takes longer to compile than to run.
_parse = lru_cache(maxsize=16)(_Parsed)


@dataclass
class Query:
    """It is parsed only when its tree is needed, since a server may run what we would refuse."""

    spec: Mapping[str, object] = field(default_factory=dict)
    variables: Doc = field(default_factory=dict)

    @cached_property
    def _encoded(self) -> bytes:
        try:
            return encode({"": self.spec})
        except (InvalidDocument, OverflowError, UnicodeError) as error:
            raise refusal(f"bad query: {error}") from None

    @cached_property
    def _parsed(self) -> _Parsed:
        return _parse(self._encoded)

    @property
    def tree(self) -> Clause:
        return self._parsed.tree

    @property
    def bounds(self) -> list[Bound]:
        return self._parsed.bounds

    @cached_property
    def values(self) -> Doc:
        """The variables and `$$NOW`, which is then one moment in every worker."""
        return self.variables if "NOW" in self.variables else {"NOW": now(), **self.variables}

    @cached_property
    def _by_thread(self) -> dict[int, Filter]:
        return {} if self._parsed.reads_variables else self._parsed.by_thread

    def compiled(self) -> Filter:
        """Refuses a bad query. Closures hold state while they run, so each thread has its own."""
        if (thread := get_ident()) not in self._by_thread:
            self._by_thread[thread] = compile_clause(self.tree, new_scope(self.values))
        return self._by_thread[thread]

    @property
    def sieve(self) -> Sieve:
        """For a query that `compiled` has accepted."""
        return self._parsed.sieve

    def for_a_server(self) -> Mapping[str, object]:
        """The filter with its variables written into each `$expr`."""
        values = {
            name: "$$REMOVE" if value is MISSING else {"$literal": value}
            for name, value in self.variables.items()
            if name not in ("NOW", PERMIT)
        }
        return _with_let(dict(self.spec), values) if values else self.spec

    def __reduce__(self) -> tuple[Callable[[bytes, bytes], "Query"], tuple[bytes, bytes]]:
        return _received, (self._encoded, pickle.dumps((self.variables, self.values)))


@lru_cache(maxsize=16)
def _received(encoded: bytes, variables: bytes) -> Query:
    """Each partition brings the query again, and the cache spares compiling it for each."""
    query = Query(read_bson(encoded)[0][""])
    query.variables, query.values = pickle.loads(variables)
    return query


def _with_let(spec: Doc, values: Doc) -> Doc:
    result = dict(spec)
    if "$expr" in spec:
        result["$expr"] = {"$let": {"vars": values, "in": spec["$expr"]}}
    for name in spec.keys() & LOGICAL_OPERATORS:
        result[name] = [_with_let(each, values) for each in spec[name]]
    return result
