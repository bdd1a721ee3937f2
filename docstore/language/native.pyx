"""The few expressions and loops that every document of a pipeline passes through.

An expression is any callable from a document to a value. These call each other without a frame.
"""

cimport cython
from cpython.dict cimport PyDict_Copy, PyDict_GetItemWithError
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

from docstore.language.values import MISSING as _MISSING

cdef object MISSING = _MISSING


cdef class Node:
    def __call__(self, document):
        return self.evaluate(document)

    cdef evaluate(self, document):
        raise NotImplementedError


cdef inline evaluate(expression, document):
    return (<Node>expression).evaluate(document) if isinstance(expression, Node) else expression(document)


cdef inline present(value):
    return None if value is MISSING else value


cdef inline field_of(document, name):
    cdef PyObject* value = PyDict_GetItemWithError(document, name)
    return MISSING if value == NULL else <object>value


@cython.final
cdef class Cell(Node):
    """A constant, or a variable that its owner sets before each use."""

    cdef public object value

    def __cinit__(self, value=None):
        self.value = value

    cdef evaluate(self, document):
        return self.value


@cython.final
cdef class Field(Node):
    """The value on a path, from the document or from another expression."""

    cdef tuple path
    cdef object start

    def __cinit__(self, tuple path not None, start=None):
        self.path, self.start = path, start

    cdef evaluate(self, document):
        return self.follow(document if self.start is None else evaluate(self.start, document), 0)

    cdef follow(self, value, Py_ssize_t first):
        cdef Py_ssize_t depth
        for depth in range(first, len(self.path)):
            if isinstance(value, dict):
                value = field_of(value, self.path[depth])
            elif type(value) is list:
                found = [self.follow(each, depth) for each in <list>value if isinstance(each, dict)]
                return [each for each in found if each is not MISSING]
            else:
                return MISSING
        return value


@cython.final
cdef class ArrayOf(Node):
    cdef tuple elements

    def __cinit__(self, elements):
        self.elements = tuple(elements)

    cdef evaluate(self, document):
        return [present(evaluate(element, document)) for element in self.elements]


@cython.final
cdef class DocumentOf(Node):
    cdef dict fields

    def __cinit__(self, fields):
        self.fields = dict(fields)

    cdef evaluate(self, document):
        cdef dict built = {}
        for name, expression in self.fields.items():
            value = evaluate(expression, document)
            if value is not MISSING:
                built[name] = value
        return built


@cython.final
cdef class Call(Node):
    """Calls `function` if each operand has one of its `types`, and `otherwise` if not.

    With `stops_at_null`, the operands after a null are left out.
    """

    cdef object function, otherwise
    cdef tuple operands, types
    cdef bint stops_at_null

    def __cinit__(self, function, operands, types, otherwise, stops_at_null):
        self.function, self.otherwise, self.stops_at_null = function, otherwise, stops_at_null
        self.operands, self.types = tuple(operands), tuple(types)

    cdef evaluate(self, document):
        cdef tuple values = PyTuple_New(len(self.operands))
        cdef bint fits = True
        cdef Py_ssize_t index
        for index in range(len(self.operands)):
            value = evaluate(self.operands[index], document)
            Py_INCREF(value)
            PyTuple_SET_ITEM(values, index, value)
            if self.stops_at_null and present(value) is None:
                return self.otherwise(*values[:index + 1])
            types = self.types[index]
            fits = fits and (types is None or type(value) in <frozenset?>types)
        return self.function(*values) if fits else self.otherwise(*values)


def unwound(documents, str name, bint is_borrowed):
    """`$unwind` of a top-level field. If `is_borrowed`, one copy is reused for every element."""
    for document in documents:
        value = field_of(document, name)
        if type(value) is list:
            copy = None
            for element in <list>value:
                if copy is None or not is_borrowed:
                    copy = PyDict_Copy(document)
                (<dict>copy)[name] = element
                yield copy
        elif value is not None and value is not MISSING:
            yield document


def add_pairs(add, key, value, documents):
    for document in documents:
        add(present(evaluate(key, document)), present(evaluate(value, document)))
