from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t

from ..memory cimport Cursor

cpdef enum Kind:
    UNSET  # A variable that has no value, or an argument that was left out.
    MISSING  # MongoDB's absent field.
    NONE
    BOOLEAN, INTEGER, LONG  # In `integer`. A LONG is a `bson.Int64`.
    FLOAT
    DATETIME, DATE, DURATION  # Milliseconds, in `integer`.
    TEXT, OBJECT_ID  # In `data` and `size`. Text is valid UTF-8.
    LIST, TUPLE, SET, DICT  # In `items`. A set is a dict whose values are None.
    ENCODED  # A document that is still BSON, in `data` and `size`.
    OTHER  # Any other value. It can be counted, and that is all.

cdef enum:
    DEEPEST = 64
    MOST_ARGUMENTS = 6

cdef extern from *:
    """
    typedef struct {
        uint16_t kind, is_ascii;
        uint32_t size;
        union { int64_t integer; double number; const uint8_t *data; struct Items *items; };
    } Value;

    struct Items {
        Value *at;
        uint32_t count, capacity, *slots, mask;
        uint8_t is_frozen, has_attributes;
    };
    """
    ctypedef struct Value:
        uint16_t kind, is_ascii
        uint32_t size
        int64_t integer
        double number
        const uint8_t* data
        Items* items

    cdef struct Items:
        Value* at  # In a dict, each key is followed by its value.
        uint32_t count, capacity
        uint32_t* slots  # A large dict's hash table. Each is the index of a value, or 0.
        uint32_t mask
        uint8_t is_frozen  # Changing it gives up, since something else may be reading it.
        uint8_t has_attributes  # In the interpreter it would be a `Document`.

# What one thread needs to run a program. The memory that it hands out is all freed at once.
cdef struct Frame:
    Value* variables
    uint8_t* block  # The latest. It begins with a pointer to the one before.
    size_t used, size, total, limit
    int64_t work
    void* check  # A Python function, which is called now and then and may raise.
    bint is_paused  # Whether `check` is running. An error from it never counts as giving up.
    void* pairs  # The Collector.
    Items* counted  # Names and numbers, for the user's counters.

# A statement returns one of these, and an expression always the first.
cdef enum:
    NEXT, BREAK, CONTINUE, RETURN

cdef struct Node:
    int (*run)(Node* node, Frame* frame, Value* out) except -1 nogil
    int (*apply)(Value* given, int variant, Frame* frame, Value* out) except -1 nogil
    Node* operands
    int count, variant
    int slot  # Of a variable, or else -1.
    Value value

ctypedef int (*Run)(Node* node, Frame* frame, Value* out) except -1 nogil
ctypedef int (*Apply)(Value* given, int variant, Frame* frame, Value* out) except -1 nogil


cdef class Operation:
    cdef Run run
    cdef Apply apply
    cdef int variant
    cdef readonly int fewest, most


cdef Operation form(Run run, int fewest, int most, int variant=*)
cdef Operation function(Apply apply, int fewest, int most, int variant=*)
cdef int give_up() except -1 with gil
cdef int pause(Frame* frame) except -1 with gil
cdef int add_block(Frame* frame, size_t needed) except -1 nogil
cdef void free_blocks(Frame* frame, bint keeps_one) noexcept nogil
cdef int widen(Frame* frame, Items* items) except -1 nogil


cdef inline int evaluate(Node* node, Frame* frame, Value* out) except -1 nogil:
    if node.run:
        return node.run(node, frame, out)
    if node.slot < 0:
        out[0] = node.value
        return NEXT
    out[0] = frame.variables[node.slot]
    return require(out.kind != UNSET)


cdef inline int require(bint condition) except -1 nogil:
    return 0 if condition else give_up()


cdef inline int spend(Frame* frame, size_t work) except -1 nogil:
    """Count about a nanosecond for each unit, so that Ctrl-C is heard however long a loop runs."""
    frame.work += work
    return pause(frame) if frame.work > 1 << 24 else 0


cdef inline void* allocate(Frame* frame, size_t size) except NULL nogil:
    size = (size + 7) & ~<size_t>7
    if frame.used + size >= frame.size:
        add_block(frame, size)
    frame.used += size
    frame.work += size
    return frame.block + frame.used - size


cdef inline Value made(int kind, int64_t integer) noexcept nogil:
    cdef Value value
    value.kind, value.is_ascii, value.size, value.integer = kind, False, 0, integer
    return value


cdef inline Value boolean(bint truth) noexcept nogil:
    return made(BOOLEAN, truth != 0)


cdef inline Value real(double number) noexcept nogil:
    cdef Value value = made(FLOAT, 0)
    value.number = number
    return value


cdef inline Value spanning(int kind, Cursor span, bint is_ascii) noexcept nogil:
    cdef Value value
    value.kind, value.is_ascii, value.size, value.data = kind, is_ascii, span.end - span.at, span.at
    return value


cdef inline Value holding(int kind, Items* items) noexcept nogil:
    cdef Value value = made(kind, 0)
    value.items = items
    return value


cdef inline Cursor span_of(Value value) noexcept nogil:
    return Cursor(value.data, value.data + value.size)


cdef inline bint is_whole(Value value) noexcept nogil:
    return BOOLEAN <= value.kind <= LONG


cdef inline bint is_number(Value value) noexcept nogil:
    return BOOLEAN <= value.kind <= FLOAT


cdef inline bint is_sequence(Value value) noexcept nogil:
    return value.kind == LIST or value.kind == TUPLE


cdef inline bint is_mapping(Value value) noexcept nogil:
    return value.kind == DICT or value.kind == ENCODED


cdef inline int64_t whole_of(Value value) except? -999999999 nogil:
    """An integer so small that two of them can be added.

    The mark of failure is a rare number, since Cython takes the GIL to check each one.
    """
    require(is_whole(value) and -(1LL << 62) < value.integer < 1LL << 62)
    return value.integer


cdef inline int exactly(Value value, double* number) except -1 nogil:
    """A number as a double, if that loses nothing."""
    if value.kind == FLOAT:
        number[0] = value.number
        return 0
    number[0] = value.integer
    return require(is_whole(value) and -(1LL << 53) <= value.integer <= 1LL << 53)


cdef inline bint is_true(Value value) except -1 nogil:
    if is_whole(value) or value.kind == DURATION:
        return value.integer != 0
    if value.kind == FLOAT:
        return value.number != 0
    if value.kind == TEXT or value.kind == ENCODED:
        return value.size > (5 if value.kind == ENCODED else 0)
    if LIST <= value.kind <= DICT:
        return value.items.count != 0
    require(value.kind != OTHER)
    return value.kind > NONE


cdef inline Items* new_items(Frame* frame, size_t capacity) except NULL nogil:
    cdef Items* items = <Items*>allocate(frame, sizeof(Items) + capacity * sizeof(Value))
    items.at, items.count, items.capacity = <Value*>(items + 1), 0, capacity
    items.slots, items.mask, items.is_frozen, items.has_attributes = NULL, 0, False, False
    return items


cdef inline int append(Frame* frame, Items* items, Value value) except -1 nogil:
    if items.count == items.capacity:
        widen(frame, items)
    items.at[items.count] = value
    items.count += 1
    return 0
