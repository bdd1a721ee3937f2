"""Load a tree of nodes as a program, and run it on each document of a piece or on each group."""

cimport cython
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

from ..collector cimport Collector
from ..elements cimport next_document
from ..groups cimport Groups
from ..memory cimport Buffer, Cursor, contents, drain, over, put_byte, release, text_of
from .containers cimport find, insert
from .encodings cimport read_key, read_object, read_values, write_result, write_value
from .model cimport *

from bson.errors import InvalidBSON

from mapreduce.native.machine import (
    aggregation, comparisons, conditions, control, conversions, effects, javascript, numeric,
    sequences, subscripts, sums, texts, times,
)

cdef dict OPERATIONS = {
    name: operation
    for module in (
        aggregation, comparisons, conditions, control, conversions, effects, javascript, numeric,
        sequences, subscripts, sums, texts, times,
    )
    for name, operation in module.OPERATIONS.items()
}

# Besides giving up, a program may meet damaged bytes, which the interpreter knows how to report.
cdef tuple GIVING_UP = (NotImplementedError, ValueError)

cpdef enum Verdict:
    FAILS, PASSES, UNSURE

cpdef enum Form:  # How results are encoded.
    VALUES  # A key and a value, as the shuffle encodes them.
    BSON  # A document of the two.
    VALUE_ALONE
    FOLDED  # As VALUES, but a key whose values do not fit has a result for each stretch of them.

cdef enum:
    MOST_BYTES = 1 << 30
    # A program may use this much for one input, and beyond it only in step with the input's size.
    SPARE_BYTES = 16 << 20
    BYTES_FOR_A_BYTE = 64
    MOST_UNSURE = 32


def takes(str operation, int count):
    """Whether there is such an operation, and it takes so many operands."""
    cdef Operation known = OPERATIONS.get(operation)
    return known is not None and known.fewest <= count and (count <= known.most or known.most < 0)


@cython.final
cdef class Program:
    """It never changes, so threads can share it. Raises NotImplementedError for a bad constant."""

    cdef Frame storage
    cdef Node root
    cdef int variable_count

    def __cinit__(self, tree):
        self.storage.limit, self.variable_count = MOST_BYTES, 2
        try:
            self.load(tree, &self.root, {})
        except (OverflowError, UnicodeError):
            raise NotImplementedError from None

    def __dealloc__(self):
        free_blocks(&self.storage, False)

    cdef int load(self, tree, Node* node, dict loaded) except -1:
        """`loaded` has each constant's address by its id, so that a table is copied once."""
        name, operands, value = tree
        if not takes(name, len(operands)):
            raise TypeError(f"no operation {name!r} takes {len(operands)} operands")
        cdef Operation operation = OPERATIONS[name]
        cdef int index, count = operation.most if operation.apply else len(operands)
        node.run, node.apply, node.variant = operation.run, operation.apply, operation.variant
        node.operands, node.count = <Node*>allocate(&self.storage, count * sizeof(Node)), count
        node.slot = value if name in control.WITH_A_VARIABLE else -1
        self.variable_count = max(self.variable_count, node.slot + 1)
        if id(value) not in loaded:
            read_object(&self.storage, value, 0, &node.value)
            loaded[id(value)] = <size_t>&node.value
        node.value = (<Value*><size_t>loaded[id(value)])[0]
        for index in range(count):
            if index < len(operands):
                self.load(operands[index], node.operands + index, loaded)
            else:
                node.operands[index] = Node(NULL, NULL, NULL, 0, 0, -1, made(UNSET, 0))
        return 0


@cython.final
cdef class Machine:
    """Runs a program in one thread, within `memory` bytes. In a long run it calls `check`."""

    cdef Program program
    cdef object check
    cdef size_t memory
    cdef Frame frame, storage
    cdef Items* counters
    cdef Buffer output

    def __cinit__(self, Program program not None, memory=SPARE_BYTES, check=None):
        self.program, self.check = program, check
        self.memory = max(1 << 20, min(memory, MOST_BYTES))
        self.storage.limit, self.frame.check = MOST_BYTES, NULL if check is None else <void*>check
        self.frame.variables = new_items(&self.storage, program.variable_count).at
        self.counters = new_items(&self.storage, 0)

    def __dealloc__(self):
        free_blocks(&self.frame, False)
        free_blocks(&self.storage, False)
        release(&self.output)

    def map(self, bytes data not None, Py_ssize_t start, Collector pairs not None):
        """Map documents from an offset on, until the program gives up on one.

        Return how many were mapped, and the offset at which they end.
        """
        cdef Cursor rest = over(data), document
        cdef const uint8_t* first = rest.at
        cdef Py_ssize_t count = 0
        cdef Value result
        rest.at += start
        self.frame.pairs, pairs.may_undo = <void*>pairs, True
        try:
            with nogil:
                while rest.at < rest.end:
                    next_document(&rest, &document)
                    self.run_on(document, &result)
                    pairs.keep_document()
                    self.keep_counts()
                    count, start = count + 1, rest.at - first
        except GIVING_UP:
            if self.frame.is_paused:
                raise
            pairs.undo()
            pairs.check()
        finally:
            self.frame.pairs, pairs.may_undo = NULL, False
        return count, start

    def judge(self, bytes data not None):
        """Return a `Verdict` for each document. Raises InvalidBSON if one's length is wrong."""
        cdef Cursor rest = over(data), document
        cdef Value result
        cdef Py_ssize_t unsure = 0
        cdef bint is_worth_trying = True
        self.output.size = 0
        while rest.at < rest.end:
            try:
                with nogil:
                    while rest.at < rest.end:
                        document.end = NULL  # It stays so if the length is wrong.
                        next_document(&rest, &document)
                        if is_worth_trying:
                            self.run_on(document, &result)
                            put_byte(&self.output, PASSES if is_true(result) else FAILS)
                        else:
                            put_byte(&self.output, UNSURE)
            except GIVING_UP as error:
                if document.end == NULL:
                    raise InvalidBSON(f"damaged BSON: {error}") from None
                unsure += 1
                put_byte(&self.output, UNSURE)
                # Giving up on many documents costs more than not trying them.
                is_worth_trying = unsure <= MOST_UNSURE + self.output.size // 16
        return drain(&self.output)

    def reduce(self, Groups groups not None, Form form, Py_ssize_t size):
        """Reduce groups until their results fill `size` bytes, or the program gives up on one.

        Return the results, their number, and whether it gave up. That group is then still the next.
        """
        cdef Py_ssize_t count = 0, kept = 0
        cdef bint is_reducing = False
        self.output.size = 0
        try:
            with nogil:
                while kept < size and groups.gather():
                    is_reducing = True
                    self.reduce_one(groups, form)
                    self.keep_counts()
                    groups.count, count, kept = 0, count + 1, self.output.size
                    is_reducing = False
        except GIVING_UP:
            if not is_reducing or self.frame.is_paused:
                raise
            self.output.size = kept
        return drain(&self.output), count, is_reducing

    def counted(self):
        """The sums of what the program has given to `counter`."""
        cdef Value* at = self.counters.at
        cdef size_t index
        return {
            text_of(span_of(at[index])): at[index + 1].integer
            for index in range(0, <size_t>self.counters.count, 2)
        }

    cdef inline void start(self, size_t size) noexcept nogil:
        """Empty the frame for an input of `size` bytes. A single small block is used again."""
        if self.frame.total != self.frame.size or self.frame.size > 1 << 20:
            free_blocks(&self.frame, True)
        self.frame.used, self.frame.counted = 8, NULL
        self.frame.limit = min(self.memory, SPARE_BYTES + BYTES_FOR_A_BYTE * size)
        memset(self.frame.variables, 0, self.program.variable_count * sizeof(Value))

    cdef inline int run_on(self, Cursor document, Value* result) except -1 nogil:
        self.start(document.end - document.at)
        self.frame.variables[0] = spanning(ENCODED, document, False)
        evaluate(&self.program.root, &self.frame, result)
        return spend(&self.frame, 0)

    cdef int reduce_one(self, Groups groups, Form form) except -1 nogil:
        cdef Cursor encoded = contents(&groups.values)
        cdef Frame* frame = &self.frame
        cdef Value key, result
        require(groups.is_whole or form == FOLDED)
        self.start(groups.values.size + groups.key_bytes.size)
        read_key(frame, contents(&groups.key_bytes), contents(&groups.spelling), &key)
        frame.variables[0] = key
        read_values(frame, &encoded, groups.count, 0, False, frame.variables + 1)
        evaluate(&self.program.root, frame, &result)
        if form == BSON:
            write_result(frame, &self.output, key, result)
            return spend(frame, 0)
        if form != VALUE_ALONE:
            write_value(frame, &self.output, key, True, 0)
        write_value(frame, &self.output, result, False, 0)
        return spend(frame, 0)

    cdef inline int keep_counts(self) except -1 nogil:
        cdef size_t index
        if self.frame.counted:
            for index in range(0, <size_t>self.frame.counted.count, 2):
                self.add_count(self.frame.counted.at[index], self.frame.counted.at[index + 1])
        return 0

    cdef int add_count(self, Value name, Value number) except -1 nogil:
        cdef Py_ssize_t found = find(&self.storage, self.counters, name)
        if not found:
            name.data = <uint8_t*>memcpy(allocate(&self.storage, name.size), name.data, name.size)
            return insert(&self.storage, self.counters, name, number)
        self.counters.at[found].integer += number.integer
        return 0
