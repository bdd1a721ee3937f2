"""`emit`, and the log in which pairs wait until they can no longer be undone."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING
from libc.stdint cimport uint8_t
from libc.string cimport memmove

from .keys cimport put_key
from .memory cimport contents, put, put_byte, put_sized, release
from .sorting cimport Entry, RunBuilder
from .values cimport BYTES, NONE, put_bytes_as, put_spelling, put_value

from collections.abc import Collection, Iterator

cdef extern from "Python.h":
    ctypedef struct Py_tss_t
    Py_tss_t* PyThread_tss_alloc()
    int PyThread_tss_create(Py_tss_t* key)
    void* PyThread_tss_get(Py_tss_t* key)
    int PyThread_tss_set(Py_tss_t* key, void* value)
    # The collector holds the list of tags, so these need no lock.
    void* item_at "PyList_GET_ITEM" (void* tags, Py_ssize_t index) nogil
    char* bytes_at "PyBytes_AS_STRING" (void* tag) nogil
    Py_ssize_t size_of "Py_SIZE" (void* tag) nogil

cdef enum:
    SOURCES = 0xFF  # As in entries.pyx. No key starts so.
    GIGABYTE = 1 << 30  # Bounds both a run and a pair, so that offsets fit 32 bits.
    LOG_BYTES = 16384  # This much is still in a core's nearest cache when it is grouped.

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

    def __cinit__(self, store, Py_ssize_t capacity, pickler):
        self.store, self.capacity, self.pickler = store, min(capacity, GIGABYTE // 2), pickler
        self.next_look = min(self.capacity, <int>LOG_BYTES)
        self.builder, self.runs = RunBuilder(), []

    def __dealloc__(self):
        release(&self.log)
        release(&self.keys)
        release(&self.entry)

    def tag_with(self, list tags, Py_ssize_t index=0):
        """From now on make each value an entry, with the tag of the document that emits it."""
        self.is_tagging, self.tags, self.index = tags is not None, tags, index
        self.tag_count = len(tags or ())

    def end_document(self):
        """For a map that gives its pairs to `add`: those since the last call are one document's."""
        self.keep_document()

    cpdef int add(self, key, value) except -1:
        self.begin_entry()
        put_key(&self.log, key, 0)
        cdef Py_ssize_t key_end = self.log.size
        if type(key) is not str:
            put_spelling(&self.log, key, self.pickler)
        return self.add_value(key_end, value)

    def add_encoded(self, bytes key not None, value):
        """Add a pair under key bytes of the caller's own making. Its group's key reads as None."""
        self.begin_entry()
        put(&self.log, PyBytes_AS_STRING(key), len(key))
        cdef Py_ssize_t key_end = self.log.size
        put_value(&self.log, None, self.pickler)
        self.add_value(key_end, value)

    def map_each(self, function, documents):
        """Call a map function on each document. If it raises, that document's emits are undone."""
        cdef void* outer = PyThread_tss_get(mapping)
        PyThread_tss_set(mapping, <void*>self)
        self.may_undo = True
        try:
            for document in documents:
                returned = function(document)
                if returned is not None:
                    self.take_returned(returned)
                self.keep_document()
        except BaseException:
            self.undo()
            self.index += 1
            raise
        finally:
            self.may_undo = False
            PyThread_tss_set(mapping, outer)

    def check(self):
        """Raise the error of a failed spill, which a map function may have caught."""
        if self.store_failure is not None:
            raise self.store_failure

    def finish(self):
        """Return the runs, oldest first."""
        self.check()
        self.group(self.size)
        self.write_run()
        return self.runs

    cdef int add_value(self, Py_ssize_t key_end, value) except -1:
        cdef Py_ssize_t spelling_end = self.log.size
        put_value(&self.log, value, self.pickler)
        if self.emitted != self.emitted_at_entry:
            raise RuntimeError("emit() cannot be called while a value is being pickled")
        return self.end_entry(key_end, spelling_end)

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

    cdef int tag_value(self, Py_ssize_t key_end, Py_ssize_t spelling_end) except -1 nogil:
        cdef const uint8_t* log = self.log.data
        cdef Py_ssize_t key_start = self.size + sizeof(Entry)
        put_sized(&self.keys, log + key_start, key_end - key_start)
        cdef Cursor spelling = Cursor(log + key_end, log + spelling_end)
        return self.wrap(spelling, Cursor(spelling.end, log + self.log.size), spelling_end)

    cdef int wrap(self, Cursor spelling, Cursor value, Py_ssize_t at) except -1 nogil:
        """Write an entry into the log at `at`, as a value of the type `bytes`."""
        if self.index >= self.tag_count:
            untagged()
        cdef void* tag = item_at(<void*>self.tags, self.index)
        self.entry.size = 0
        put_sized(&self.entry, bytes_at(tag), size_of(tag))
        put_sized(&self.entry, spelling.at, spelling.end - spelling.at)
        put_sized(&self.entry, value.at, value.end - value.at)
        self.log.size = at
        return put_bytes_as(&self.log, BYTES, contents(&self.entry))

    cdef int note_keys(self) except -1 nogil:
        """Add the entry that says which keys a document emitted, and go on to the next tag."""
        cdef Py_ssize_t key_end
        if self.keys.size:
            self.begin_entry()
            put_byte(&self.log, SOURCES)
            key_end = self.log.size
            put_byte(&self.log, NONE)
            self.wrap(Cursor(self.keys.data, self.keys.data), contents(&self.keys), key_end + 1)
            self.close_entry(key_end, key_end + 1)
        self.keys.size, self.index = 0, self.index + 1
        return 0

    cdef undo(self):
        """Drop all that was emitted since the last document was kept."""
        self.keys.size = 0
        self.size, self.emitted = self.kept_size, self.kept_emitted
        del self.runs[len(self.runs) - self.undoable_runs:]
        self.undoable_runs = 0

    cdef int make_room(self) except -1 nogil:
        """Group the pairs that are kept, and spill if memory is full."""
        if self.log.size - self.size > GIGABYTE:
            too_large()
        self.size = self.log.size
        self.group(self.kept_size if self.may_undo else self.size)
        if self.builder.size() + self.size > self.capacity:
            self.write_run()
        if self.size > self.capacity:  # One document's pairs get runs that `undo` can drop.
            self.group(self.size)
            self.write_run()
            self.undoable_runs += 1
        self.next_look = min(self.capacity, self.size + LOG_BYTES)
        return 0

    cdef int group(self, Py_ssize_t size) except -1 nogil:
        """Move the start of the log into the run that is being built."""
        if size:
            self.builder.add(self.log.data, size)
            memmove(self.log.data, self.log.data + size, self.size - size)
            self.size, self.kept_size = self.size - size, 0
        return 0

    cdef int write_run(self) except -1 with gil:
        try:
            if self.builder.size():
                self.runs.append(self.store(self.builder.take_blocks()))
        except BaseException as error:
            self.store_failure = error
            raise
        return 0


cdef int untagged() except -1 with gil:
    raise RuntimeError("a document has no tag")


cdef int too_large() except -1 with gil:
    raise ValueError("a key and its value cannot pass 1 GiB; emit the value in pieces")


cdef bint looks_like_pairs(returned) except -1:
    if isinstance(returned, (str, bytes)) or not isinstance(returned, Collection):
        return False
    return any([item is not None for item in returned])
