"""`emit`, and the log that it writes until it is time to sort a run."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING
from cpython.mem cimport PyMem_Free

from .keys cimport put_key
from .memory cimport Buffer, extend, put
from .sorting cimport Entry, padded, sorted_blocks
from .values cimport put_spelling, put_value

from collections.abc import Collection, Iterator

cdef extern from "Python.h":
    ctypedef struct Py_tss_t
    Py_tss_t* PyThread_tss_alloc()
    int PyThread_tss_create(Py_tss_t* key)
    void* PyThread_tss_get(Py_tss_t* key)
    int PyThread_tss_set(Py_tss_t* key, void* value)

cdef enum:
    GIGABYTE = 1 << 30  # Bounds both a log and a pair, so that offsets fit 32 bits.

cdef Py_tss_t* mapping = PyThread_tss_alloc()  # The collector whose map this thread is running.
if mapping == NULL or PyThread_tss_create(mapping):
    raise MemoryError()


@cython.binding(False)
def emit(key, value):
    """Send `value` to the reduce of `key`. Both are copied now, so either may be changed after.

    >>> import mapreduce
    >>> def by_sku(this):
    ...     mapreduce.emit(this.sku, this.qty)
    >>> mapreduce.map_reduce([{"sku": "tea", "qty": 2}], by_sku, lambda sku, qtys: sum(qtys))
    [{'_id': 'tea', 'value': 2}]
    """
    cdef void* collector = PyThread_tss_get(mapping)
    if collector == NULL:
        raise RuntimeError("emit() works only inside a job's map function, on its own thread")
    (<Collector>collector).add(key, value)


@cython.final
cdef class Collector:
    """Takes pairs, and hands `store` the blocks of a sorted run for each `capacity` bytes."""

    cdef Buffer log
    cdef Py_ssize_t size, entries, capacity
    cdef object store, pickler, store_failure
    cdef list runs
    cdef readonly Py_ssize_t emitted
    # Where the document now being mapped began.
    cdef Py_ssize_t kept_size, kept_entries, kept_runs, kept_emitted

    def __cinit__(self, store, Py_ssize_t capacity, pickler):
        self.store, self.capacity, self.pickler = store, min(capacity, <int>GIGABYTE), pickler
        self.runs = []

    def __dealloc__(self):
        PyMem_Free(self.log.data)

    cpdef int add(self, key, value) except -1:
        self.begin_entry()
        put_key(&self.log, key, 0)
        cdef Py_ssize_t key_end = self.log.size
        if type(key) is not str:
            put_spelling(&self.log, key, self.pickler)
        return self.end_entry(key_end, value)

    def add_encoded(self, bytes key not None, value):
        """Add a pair under key bytes of the caller's own making. Its group's key reads as None."""
        self.begin_entry()
        put(&self.log, PyBytes_AS_STRING(key), len(key))
        cdef Py_ssize_t key_end = self.log.size
        put_value(&self.log, None, self.pickler)
        self.end_entry(key_end, value)

    def map_each(self, function, documents):
        """Call a map function on each document. If it raises, that document's emits are undone."""
        cdef void* outer = PyThread_tss_get(mapping)
        PyThread_tss_set(mapping, <void*>self)
        self.keep()
        try:
            for document in documents:
                returned = function(document)
                if returned is not None:
                    self.take_returned(returned)
                self.keep()
        except BaseException:
            self.undo()
            raise
        finally:
            PyThread_tss_set(mapping, outer)

    def check(self):
        """Raise the error of a failed spill, which a map function may have caught."""
        if self.store_failure is not None:
            raise self.store_failure

    def finish(self):
        """Return the runs, oldest first."""
        self.check()
        self.write_run(0, self.size, self.entries)
        self.size = self.entries = 0
        return self.runs

    cdef inline int begin_entry(self) except -1:
        self.log.size = self.size  # Drops the remains of an entry that failed.
        extend(&self.log, sizeof(Entry))
        return 0

    cdef inline int end_entry(self, Py_ssize_t key_end, value) except -1:
        cdef Py_ssize_t start = self.size, spelling_end = self.log.size
        put_value(&self.log, value, self.pickler)
        if self.size != start:
            raise RuntimeError("emit() cannot be called while a value is being pickled")
        if self.log.size - start > GIGABYTE:
            raise ValueError("a key and its value cannot pass 1 GiB; emit the value in pieces")
        (<Entry*>(self.log.data + start))[0] = Entry(
            key_end - start - sizeof(Entry), spelling_end - key_end, self.log.size - spelling_end, 0
        )
        extend(&self.log, padded(self.log.size) - self.log.size)
        self.size = self.log.size
        self.entries += 1
        self.emitted += 1
        return self.spill() if self.size > self.capacity else 0

    cdef int take_returned(self, returned) except -1:
        if isinstance(returned, Iterator):
            for pair in returned:
                if isinstance(pair, (tuple, list)) and len(pair) == 2:
                    self.add(pair[0], pair[1])
                elif pair is not None:
                    raise TypeError(f"map must yield (key, value) pairs, not {pair!r:.60}")
        elif self.emitted == self.kept_emitted and looks_like_pairs(returned):
            raise TypeError(
                f"map returned {returned!r:.60} and emitted nothing; "
                "call emit(key, value), or yield the pair"
            )
        return 0

    cdef inline void keep(self) noexcept:
        self.kept_size, self.kept_entries = self.size, self.entries
        self.kept_runs, self.kept_emitted = len(self.runs), self.emitted

    cdef undo(self):
        self.size, self.entries = self.kept_size, self.kept_entries
        self.emitted = self.kept_emitted
        del self.runs[self.kept_runs:]

    cdef int spill(self) except -1:
        # The current document's pairs get a run of their own, which `undo` can drop.
        try:
            if self.kept_size:
                self.write_run(0, self.kept_size, self.kept_entries)
                self.kept_runs = len(self.runs)
            self.write_run(self.kept_size, self.size, self.entries - self.kept_entries)
        except BaseException as error:
            self.store_failure = error
            raise
        finally:
            self.size = self.entries = self.kept_size = self.kept_entries = 0
        return 0

    cdef write_run(self, Py_ssize_t start, Py_ssize_t end, Py_ssize_t entries):
        if entries:
            self.runs.append(self.store(sorted_blocks(self.log.data + start, end - start, entries)))


cdef bint looks_like_pairs(returned) except -1:
    if isinstance(returned, (str, bytes)) or not isinstance(returned, Collection):
        return False
    return any([item is not None for item in returned])
