"""Look at every value of some documents, to find their shape."""

cimport cython

from mapreduce.native.keys cimport put_key
from mapreduce.native.memory cimport Buffer, Cursor, compare, contents, copy_of, over, release

from collections import Counter

from docstore.execution.schemas.shapes import (
    ANY_NAME, EXAMPLES, MOST_NAMES, MOST_NAMES_AT_THE_TOP, Shape, is_data,
)
from docstore.language.values import type_name

cdef Py_ssize_t MOST_EXAMPLES = EXAMPLES


@cython.final
cdef class Types:
    """Counts values by type. Most have the type of the one before, so runs are counted."""

    cdef object counts, kind, name
    cdef Py_ssize_t run

    def __cinit__(self):
        self.counts = Counter()

    cdef add(self, value):
        kind = type(value)
        if kind is int and not -2147483648 <= <long long>value <= 2147483647:
            kind = "long"
        if kind is not self.kind:
            self.total()
            self.kind, self.name = kind, type_name(value)
        self.run += 1

    cdef total(self):
        if self.run:
            self.counts[self.name] += self.run
        self.run = 0
        return self.counts


@cython.final
cdef class Census:
    """Of one path. Objects on the paths in `folded` have all of their names taken for one."""

    cdef tuple path
    cdef object folded, least, greatest
    cdef bint is_folded, has_too_many_names
    cdef Py_ssize_t count, last_document
    cdef Types types, elements
    cdef dict fields, examples
    cdef bytes least_key, greatest_key
    cdef Buffer key

    def __cinit__(self, folded, tuple path=()):
        self.path, self.folded, self.is_folded = path, folded, path in folded
        self.types, self.elements, self.fields, self.examples = Types(), Types(), {}, {}

    def __dealloc__(self):
        release(&self.key)

    def add(self, list documents not None):
        for document in documents:
            self.count += 1
            self.look_into(document, self.count)

    def shape(self):
        return Shape(
            self.count,
            self.types.total(),
            self.elements.total(),
            [self.least, self.greatest] if self.examples else [],
            list(self.examples.values()),
            {name: each.shape() for name, each in self.fields.items()},
            self.has_too_many_names,
        )

    cdef look_into(self, value, Py_ssize_t document):
        cdef Census inner
        if isinstance(value, dict):
            for name, item in (<dict>value).items():
                inner = self.fields.get(name)
                if inner is None and (inner := self.field_for(name)) is None:
                    return
                inner.count += inner.last_document != document
                inner.last_document = document
                inner.types.add(item)
                inner.look_into(item, document)
        elif type(value) is list:
            for item in <list>value:
                self.elements.add(item)
                self.look_into(item, document)
        elif value is not None:
            self.compare(value)

    cdef Census field_for(self, name):
        if self.is_folded or (self.path and is_data(name)):
            name = ANY_NAME
        if name not in self.fields and not self.has_too_many_names:
            self.fields[name] = Census(self.folded, (*self.path, name))
            if len(self.fields) > (MOST_NAMES if self.path else MOST_NAMES_AT_THE_TOP):
                self.fields, self.has_too_many_names = {}, True
        return self.fields.get(name)

    cdef compare(self, value):
        self.key.size = 0
        put_key(&self.key, value, 0)
        cdef Cursor key = contents(&self.key)
        if not self.examples or compare(key, over(self.least_key)) < 0:
            self.least, self.least_key = value, copy_of(key)
        if not self.examples or compare(key, over(self.greatest_key)) > 0:
            self.greatest, self.greatest_key = value, copy_of(key)
        if len(self.examples) < MOST_EXAMPLES:
            self.examples.setdefault(copy_of(key), value)
