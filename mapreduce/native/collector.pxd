cimport cython

from .memory cimport Buffer, Cursor, extend
from .sorting cimport Entry, RunBuilder, padded


@cython.final
cdef class Collector:
    cdef Buffer log
    # The log's whole entries take `size` bytes. Once they pass `next_look`, `make_room` runs.
    cdef Py_ssize_t size, next_look, capacity, emitted_at_entry
    cdef RunBuilder builder
    cdef object store, pickler, store_failure
    cdef list runs
    cdef readonly Py_ssize_t emitted
    # Whether a document is being mapped, and what stood before it.
    cdef bint may_undo
    cdef Py_ssize_t kept_size, kept_emitted, undoable_runs
    # For an incremental job: the documents' tags, which is being mapped, and its keys so far.
    cdef readonly bint is_tagging
    cdef list tags
    cdef Py_ssize_t index, tag_count
    cdef Buffer keys, entry

    cpdef int add(self, key, value) except -1
    cdef int add_value(self, Py_ssize_t key_end, value) except -1
    cdef int take_returned(self, returned) except -1
    cdef int tag_value(self, Py_ssize_t key_end, Py_ssize_t spelling_end) except -1 nogil
    cdef int wrap(self, Cursor spelling, Cursor value, Py_ssize_t at) except -1 nogil
    cdef int note_keys(self) except -1 nogil
    cdef undo(self)
    cdef int make_room(self) except -1 nogil
    cdef int group(self, Py_ssize_t size) except -1 nogil
    cdef int write_run(self) except -1 with gil

    cdef inline int begin_entry(self) except -1 nogil:
        """After this, write the key's bytes, its spelling and the value into the log."""
        self.log.size = self.size  # Drops the remains of an entry that failed.
        self.emitted_at_entry = self.emitted
        extend(&self.log, sizeof(Entry))
        return 0

    cdef inline int end_entry(self, Py_ssize_t key_end, Py_ssize_t spelling_end) except -1 nogil:
        if self.is_tagging:
            self.tag_value(key_end, spelling_end)
        self.close_entry(key_end, spelling_end)
        self.emitted += 1
        if not self.may_undo:
            self.keep()
        return 0

    cdef inline int close_entry(self, Py_ssize_t key_end, Py_ssize_t spelling_end) except -1 nogil:
        (<Entry*>(self.log.data + self.size))[0] = Entry(
            key_end - self.size - sizeof(Entry),
            spelling_end - key_end,
            self.log.size - spelling_end,
        )
        extend(&self.log, padded(self.log.size) - self.log.size)
        if self.log.size > self.next_look:
            self.make_room()
        else:
            self.size = self.log.size
        return 0

    cdef inline int keep_document(self) except -1 nogil:
        if self.is_tagging:
            self.note_keys()
        self.keep()
        return 0

    cdef inline void keep(self) noexcept nogil:
        self.kept_size, self.kept_emitted, self.undoable_runs = self.size, self.emitted, 0
