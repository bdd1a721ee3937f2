"""Merge sorted runs into each key's values, in the order of the runs."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport uint8_t, uint64_t

from .keys cimport string_of_key
from .memory cimport (
    Buffer, Cursor, compare, contents, copy, drain, extend, over, prefix_of, put_span, release,
    same, take_sized, take_varint,
)
from .sorting cimport BLOCK_BYTES
from .values cimport take_value

from mapreduce.native.scalars import as_key

cdef enum:
    SPOOL_BLOCK_BYTES = 65536


@cython.final
cdef class RunReader:
    """Stands on one record of a run."""

    cdef object blocks
    cdef bytes block
    cdef Cursor rest, key, spelling, first, others
    cdef uint64_t repeats, count
    cdef Py_ssize_t age

    def __cinit__(self, blocks, Py_ssize_t age):
        self.blocks, self.age = iter(blocks), age

    cdef bint advance(self) except -1 nogil:
        while self.rest.at == self.rest.end:
            if not self.read_block():
                return False
        take_sized(&self.rest, &self.key)
        take_sized(&self.rest, &self.spelling)
        take_sized(&self.rest, &self.first)
        take_varint(&self.rest, &self.repeats)
        take_varint(&self.rest, &self.count)
        take_sized(&self.rest, &self.others)
        if (
            self.count > <uint64_t>(self.others.end - self.others.at)
            or self.repeats > BLOCK_BYTES
            or self.key.at == self.key.end
        ):
            bad_record()
        return True

    cdef bint read_block(self) except -1 with gil:
        self.block = next(self.blocks, None)
        if self.block is not None:
            self.rest = over(self.block)
        return self.block is not None

    cdef Py_ssize_t put_values(self, Buffer* out) except -1 nogil:
        """Return how many there are."""
        cdef Py_ssize_t index, size = self.first.end - self.first.at
        cdef uint8_t* at = extend(out, size * self.repeats)
        for index in range(<Py_ssize_t>self.repeats):
            copy(at + index * size, self.first.at, size)
        put_span(out, self.others)
        return self.repeats + self.count


cdef int bad_record() except -1 with gil:
    raise ValueError("a record has no key, or counts more values than it holds")


cdef inline bint precedes(Head left, Head right) noexcept nogil:
    if left.prefix != right.prefix:
        return left.prefix < right.prefix
    if left.rest != right.rest:
        return left.rest < right.rest
    return precedes_wholly(left.reader, right.reader)


cdef bint precedes_wholly(void* left, void* right) noexcept nogil:
    """For keys whose first sixteen bytes agree. Of equal keys, the older run's comes first."""
    cdef Cursor a = (<RunReader>left).key, b = (<RunReader>right).key
    cdef int order = 0 if a.end - a.at == b.end - b.at <= 16 else compare(a, b)
    return order < 0 if order else (<RunReader>left).age < (<RunReader>right).age


cdef inline Head head_of(void* reader) noexcept nogil:
    cdef Cursor key = (<RunReader>reader).key
    return Head(prefix_of(key), prefix_of(Cursor(min(key.at + 8, key.end), key.end)), reader)


@cython.final
cdef class Groups:
    """Yields (key, values) in key order, for key bytes from `low` up to `high`.

    The values are a list or, past `capacity` bytes of memory, what `spool` makes of their bytes.
    """

    def __cinit__(self, runs, bytes low not None, bytes high, capacity, pickler, spool):
        cdef RunReader reader
        cdef Py_ssize_t index
        self.high, self.capacity, self.pickler, self.spool = high, capacity, pickler, spool
        if high is not None:
            self.end = over(high)
        self.readers = [RunReader(blocks, age) for age, blocks in enumerate(runs)]
        self.heap = <Head*>PyMem_Calloc(len(self.readers) + 1, sizeof(Head))
        if self.heap == NULL:
            raise MemoryError()
        for reader in self.readers:
            while reader.advance():
                if compare(reader.key, over(low)) >= 0:
                    self.heap[self.live] = head_of(<void*>reader)
                    self.live += 1
                    break
        for index in reversed(range(self.live // 2)):
            self.sink(index)

    def __dealloc__(self):
        PyMem_Free(self.heap)
        release(&self.key_bytes)
        release(&self.spelling)
        release(&self.values)

    def __iter__(self):
        return self

    def __next__(self):
        cdef Py_ssize_t count, _
        if not self.gather():
            raise StopIteration
        count, self.count = self.count, 0
        key = self.spelt_key()
        if not self.is_whole:
            return key, self.spool(self.encoded_values(count))
        cdef Cursor cursor = contents(&self.values)
        return key, [take_value(&cursor, self.pickler, False, 0) for _ in range(count)]

    cdef bint gather(self) except -1 nogil:
        """Copy the next group into the buffers. It stays the next until `count` is set to 0."""
        if self.count:
            return True
        if not self.live:
            return False
        if self.end.at and compare((<RunReader>self.heap[0].reader).key, self.end) >= 0:
            return False
        self.key_bytes.size = self.spelling.size = self.values.size = 0
        put_span(&self.key_bytes, (<RunReader>self.heap[0].reader).key)
        put_span(&self.spelling, (<RunReader>self.heap[0].reader).spelling)
        while True:
            self.count += self.take_record()
            self.is_whole = not self.on_current_key()
            # This is about the size of the values once they are decoded.
            if self.is_whole or 8 * self.values.size + 16 * self.count > self.capacity:
                return True

    cdef object spelt_key(self):
        if not self.spelling.size:
            return string_of_key(contents(&self.key_bytes))
        cdef Cursor spelling = contents(&self.spelling)
        key = take_value(&spelling, self.pickler, False, 0)
        return key if type(key) is int or key is None else as_key(key)

    def encoded_values(self, Py_ssize_t count):
        """Yield the `count` values taken so far, then the key's others, as (bytes, count)."""
        while count:
            yield drain(&self.values), count
            count = 0
            while self.values.size < SPOOL_BLOCK_BYTES and self.on_current_key():
                count += self.take_record()

    cdef bint on_current_key(self) noexcept nogil:
        return self.live and same((<RunReader>self.heap[0].reader).key, contents(&self.key_bytes))

    cdef Py_ssize_t take_record(self) except -1 nogil:
        cdef Py_ssize_t count = (<RunReader>self.heap[0].reader).put_values(&self.values)
        if (<RunReader>self.heap[0].reader).advance():
            self.heap[0] = head_of(self.heap[0].reader)
        else:
            self.live -= 1
            self.heap[0] = self.heap[self.live]
        self.sink(0)
        return count

    cdef int sink(self, Py_ssize_t index) noexcept nogil:
        cdef Head moved = self.heap[index]
        cdef Py_ssize_t child = 2 * index + 1
        while child < self.live:
            if child + 1 < self.live:  # Adding the outcome spares an unpredictable branch.
                child += precedes(self.heap[child + 1], self.heap[child])
            if not precedes(self.heap[child], moved):
                break
            self.heap[index] = self.heap[child]
            index, child = child, 2 * child + 1
        self.heap[index] = moved
        return 0
