"""Drop documents by the key bytes of their top-level fields, before any is decoded."""

cimport cython
from cpython.mem cimport PyMem_Free

from .elements cimport Element, body_of, next_document, next_element
from .keys cimport put_key_of_element
from .memory cimport Buffer, Cursor, compare, drain, over, put, same, utf8_of

from bson.errors import InvalidBSON

cdef enum:
    OUTSIDE, UNSURE, INSIDE


@cython.final
cdef class Bound:
    """One field must lie in one of some ranges."""

    cdef str name
    cdef Cursor text
    cdef list edges
    cdef Buffer key

    def __cinit__(self, str name not None, ranges):
        self.name, self.edges = name, [bytes(edge) for pair in ranges for edge in pair]
        utf8_of(name, &self.text)

    def __dealloc__(self):
        PyMem_Free(self.key.data)

    cdef int judge(self, Cursor document) except -1:
        cdef Cursor body = body_of(document)
        cdef Element element
        while next_element(&body, &element):
            if same(element.name, self.text):
                self.key.size = 0
                if not put_key_of_element(&self.key, &element):
                    return UNSURE
                return INSIDE if self.edges_up_to_key() % 2 else OUTSIDE
        return UNSURE

    @cython.boundscheck(False)
    @cython.wraparound(False)
    cdef Py_ssize_t edges_up_to_key(self) noexcept:
        cdef Cursor key = Cursor(self.key.data, self.key.data + self.key.size)
        cdef Py_ssize_t low = 0, high = len(self.edges), middle
        while low < high:
            middle = (low + high) // 2
            if compare(over(<bytes>self.edges[middle]), key) <= 0:
                low = middle + 1
            else:
                high = middle
        return low


@cython.final
cdef class Sieve:
    """`bounds` pairs names with ordered ranges of key bytes, each from its start up to its end.

    `complete` says that the bounds are all there is to the query.
    """

    cdef list bounds
    cdef bint complete
    cdef Buffer kept

    def __cinit__(self, bounds, bint complete):
        self.bounds = [Bound(name, ranges) for name, ranges in bounds if "." not in name]
        self.complete = complete and len(self.bounds) == len(bounds)

    def __dealloc__(self):
        PyMem_Free(self.kept.data)

    def sift(self, bytes data not None):
        """Return the documents that may match, and whether they all surely do."""
        cdef Cursor cursor = over(data), document
        cdef int verdict
        cdef bint all_match = self.complete
        if not self.bounds:
            return data, all_match
        self.kept.size = 0
        try:
            while cursor.at < cursor.end:
                next_document(&cursor, &document)
                verdict = INSIDE
                for bound in self.bounds:
                    verdict = min(verdict, (<Bound>bound).judge(document))
                    if verdict == OUTSIDE:
                        break
                else:
                    put(&self.kept, document.at, document.end - document.at)
                    all_match &= verdict == INSIDE
            return drain(&self.kept), all_match
        except ValueError as error:
            raise InvalidBSON(f"damaged BSON: {error}") from None
