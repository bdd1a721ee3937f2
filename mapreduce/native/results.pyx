"""Results on their way out of the engine, as the plain values that PyMongo returns."""

cimport cython
from cpython.dict cimport PyDict_Copy

from .memory cimport Buffer, Cursor, drain, over, release
from .values cimport put_value, take_value

from mapreduce.native.machine import Form

cdef dict BLANK = {"_id": None, "value": None}


@cython.final
cdef class InlineResults:
    """Gathers keys and their final values into blocks for `read_results`."""

    form = Form.VALUES

    cdef Buffer block
    cdef object pickler

    def __cinit__(self, pickler):
        self.pickler = pickler

    def __dealloc__(self):
        release(&self.block)

    def add(self, key, value):
        """Return the size of the block so far."""
        cdef Py_ssize_t start = self.block.size
        try:
            put_value(&self.block, key, self.pickler)
            put_value(&self.block, value, self.pickler)
        except BaseException:
            self.block.size = start
            raise
        return self.block.size

    def take(self):
        return drain(&self.block)


def read_results(bytes block not None, pickler):
    cdef Cursor cursor = over(block)
    cdef list results = []
    cdef dict result
    while cursor.at < cursor.end:
        key = take_value(&cursor, pickler, True, 1)
        result = PyDict_Copy(BLANK)  # This is quicker than filling a new dict.
        result["_id"], result["value"] = key, take_value(&cursor, pickler, True, 1)
        results.append(result)
    return results
