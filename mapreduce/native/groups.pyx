"""Merge sorted runs into each key's values, in the order of the runs."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport uint64_t

from .keys cimport string_of_key
from .memory cimport (
    Buffer, Cursor, compare, drain, over, prefix_of, put, same, take_sized, take_varint,
)
from .values cimport take_value

from mapreduce.native.scalars import as_key

cdef enum:
    SPOOL_BLOCK_BYTES = 65536


@cython.final
cdef class RunReader:
    """Stands on one record of a run."""

    cdef object blocks
    cdef bytes block
    cdef Cursor rest, key, spelling, values
    cdef uint64_t count, prefix
    cdef Py_ssize_t age

    def __cinit__(self, blocks, Py_ssize_t age):
        self.blocks, self.age = iter(blocks), age

    cdef bint advance(self) except -1:
        while self.rest.at == self.rest.end:
            self.block = next(self.blocks, None)
            if self.block is None:
                return False
            self.rest = over(self.block)
        take_sized(&self.rest, &self.key)
        take_sized(&self.rest, &self.spelling)
        take_varint(&self.rest, &self.count)
        take_sized(&self.rest, &self.values)
        if self.count > <uint64_t>(self.values.end - self.values.at):
            raise ValueError("a record counts more values than it holds")
        self.prefix = prefix_of(self.key)
        return True


cdef inline bint precedes(void* left, void* right) noexcept:
    if (<RunReader>left).prefix != (<RunReader>right).prefix:
        return (<RunReader>left).prefix < (<RunReader>right).prefix
    cdef int order = compare((<RunReader>left).key, (<RunReader>right).key)
    return order < 0 if order else (<RunReader>left).age < (<RunReader>right).age


cdef inline Cursor contents(Buffer* buffer) noexcept:
    return Cursor(buffer.data, buffer.data + buffer.size)


@cython.final
cdef class Groups:
    """Yields (key, values) in key order, for key bytes from `low` up to `high`.

    The values are a list, or past `capacity` bytes of memory, whatever `spool` makes of their bytes.
    """

    def __cinit__(self, runs, bytes low not None, bytes high, capacity, pickler, spool):
        cdef RunReader reader
        cdef Py_ssize_t index
        self.high, self.capacity, self.pickler, self.spool = high, capacity, pickler, spool
        self.readers = [RunReader(blocks, age) for age, blocks in enumerate(runs)]
        self.heap = <void**>PyMem_Calloc(len(self.readers) + 1, sizeof(void*))
        if self.heap == NULL:
            raise MemoryError()
        for reader in self.readers:
            while reader.advance():
                if compare(reader.key, over(low)) >= 0:
                    self.heap[self.live] = <void*>reader
                    self.live += 1
                    break
        for index in reversed(range(self.live // 2)):
            self.sink(index)

    def __dealloc__(self):
        PyMem_Free(self.heap)
        PyMem_Free(self.key_bytes.data)
        PyMem_Free(self.spelling.data)
        PyMem_Free(self.values.data)

    def __iter__(self):
        return self

    def __next__(self):
        if not self.live:
            raise StopIteration
        cdef RunReader first = <RunReader>self.heap[0]
        if self.high is not None and compare(first.key, over(self.high)) >= 0:
            raise StopIteration
        if first.key.at == first.key.end:
            raise ValueError("a record has no key")
        self.key_bytes.size = self.spelling.size = 0
        put(&self.key_bytes, first.key.at, first.key.end - first.key.at)
        put(&self.spelling, first.spelling.at, first.spelling.end - first.spelling.at)
        return self.spelt_key(), self.take_values()

    cdef object spelt_key(self):
        if not self.spelling.size:
            return string_of_key(contents(&self.key_bytes))
        cdef Cursor spelling = contents(&self.spelling)
        key = take_value(&spelling, self.pickler, False, 0)
        return key if type(key) is int or key is None else as_key(key)

    cdef object take_values(self):
        cdef Py_ssize_t count = 0, _
        self.values.size = 0
        while self.on_current_key():
            if 8 * self.values.size + 16 * count > self.capacity:  # About their size, decoded.
                return self.spool(self.encoded_values(count))
            count += self.take_record()
        cdef Cursor cursor = contents(&self.values)
        return [take_value(&cursor, self.pickler, False, 0) for _ in range(count)]

    def encoded_values(self, Py_ssize_t count):
        """Yield the `count` values taken so far, then the key's others, as (bytes, count)."""
        while count:
            yield drain(&self.values), count
            count = 0
            while self.values.size < SPOOL_BLOCK_BYTES and self.on_current_key():
                count += self.take_record()

    cdef bint on_current_key(self) noexcept:
        return self.live and same((<RunReader>self.heap[0]).key, contents(&self.key_bytes))

    cdef Py_ssize_t take_record(self) except -1:
        cdef RunReader reader = <RunReader>self.heap[0]
        cdef Py_ssize_t count = reader.count
        put(&self.values, reader.values.at, reader.values.end - reader.values.at)
        if not reader.advance():
            self.live -= 1
            self.heap[0] = self.heap[self.live]
        self.sink(0)
        return count

    cdef int sink(self, Py_ssize_t index) noexcept:
        cdef void* moved = self.heap[index]
        cdef Py_ssize_t child = 2 * index + 1
        while child < self.live:
            if child + 1 < self.live and precedes(self.heap[child + 1], self.heap[child]):
                child += 1
            if not precedes(self.heap[child], moved):
                break
            self.heap[index] = self.heap[child]
            index, child = child, 2 * child + 1
        self.heap[index] = moved
        return 0
