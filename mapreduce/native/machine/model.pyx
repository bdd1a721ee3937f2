"""What programs are made of: values, nodes, operations, and the memory that they work in."""

from libc.stdint cimport uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

cdef enum:
    FIRST_BLOCK_BYTES = 4096
    MOST_BYTES_KEPT = 1 << 20


cdef class Operation:
    """What a node can do, and how many operands it takes."""


cdef Operation form(Run run, int fewest, int most, int variant=0):
    """An operation that evaluates its operands itself. With a `most` of -1 it takes any number."""
    cdef Operation operation = Operation()
    operation.run, operation.variant = run, variant
    operation.fewest, operation.most = fewest, most
    return operation


cdef Operation function(Apply apply, int fewest, int most, int variant=0):
    """An operation that is given its operands' values. Those left out are UNSET."""
    cdef Operation operation = form(call, fewest, most, variant)
    operation.apply = apply
    return operation


cdef int call(Node* node, Frame* frame, Value* out) except -1 nogil:
    cdef Value[MOST_ARGUMENTS] given
    cdef int index
    for index in range(node.count):
        evaluate(node.operands + index, frame, given + index)
    return node.apply(given, node.variant, frame, out)


cdef int give_up() except -1 with gil:
    raise NotImplementedError


cdef int pause(Frame* frame) except -1 with gil:
    frame.work, frame.is_paused = 0, True
    if frame.check:
        (<object>frame.check)()
    frame.is_paused = False
    return 0


cdef int add_block(Frame* frame, size_t needed) except -1 nogil:
    cdef size_t size = needed + max(<size_t>FIRST_BLOCK_BYTES, frame.total // 2)
    # The limit also keeps every size and count within 32 bits.
    require(needed <= frame.limit and frame.total + size <= frame.limit)
    cdef uint8_t* block = <uint8_t*>malloc(size)
    require(block != NULL)
    (<uint8_t**>block)[0] = frame.block
    frame.block, frame.used, frame.size = block, 8, size  # The link takes eight bytes.
    frame.total += size
    return 0


cdef void free_blocks(Frame* frame, bint keeps_one) noexcept nogil:
    cdef uint8_t* block = frame.block
    cdef uint8_t* earlier
    if keeps_one and block and frame.size <= MOST_BYTES_KEPT:
        block = (<uint8_t**>frame.block)[0]
        (<uint8_t**>frame.block)[0] = NULL
        frame.used, frame.total = 8, frame.size
    else:
        frame.block, frame.used, frame.size, frame.total = NULL, 0, 0, 0
    while block:
        earlier = (<uint8_t**>block)[0]
        free(block)
        block = earlier


cdef int widen(Frame* frame, Items* items) except -1 nogil:
    cdef size_t capacity = 2 * <size_t>items.capacity + 8
    cdef Value* at = <Value*>allocate(frame, capacity * sizeof(Value))
    memcpy(at, items.at, items.count * sizeof(Value))
    items.at, items.capacity = at, capacity
    return 0
