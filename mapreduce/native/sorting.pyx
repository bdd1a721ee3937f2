"""Turn a log of emitted pairs into the blocks of a sorted run.

A block is a row of records: key bytes, spelling, a count, and that many values, in the order
emitted. A key with many values takes several records, so that blocks stay small.
"""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from .memory cimport (
    Buffer, Cursor, compare, copy_of, drain, hash_of, prefix_of, put, put_sized, put_varint,
)

cdef enum:
    BLOCK_BYTES = 16384

cdef struct Group:
    uint64_t prefix
    uint32_t first
    uint32_t last


cdef list sorted_blocks(uint8_t* log, Py_ssize_t size, Py_ssize_t entries):
    """Return (first key, block) pairs."""
    cdef Py_ssize_t slots = 16, count, block_size
    while slots < 2 * entries:
        slots *= 2
    cdef uint32_t* table = <uint32_t*>PyMem_Calloc(slots, sizeof(uint32_t))
    cdef Group* groups = <Group*>PyMem_Calloc(2 * entries + 1, sizeof(Group))
    try:
        if table == NULL or groups == NULL:
            raise MemoryError()
        count = link_equal_keys(log, size, table, slots - 1, groups)
        # A small run is cut finer, since the reduce is shared out at the blocks' first keys.
        block_size = min(size // 16, <int>BLOCK_BYTES)
        return write_blocks(log, merge_sort(log, groups, groups + count, count), count, block_size)
    finally:
        PyMem_Free(table)
        PyMem_Free(groups)


cdef inline Cursor key_at(uint8_t* log, uint32_t offset) noexcept:
    cdef Cursor key
    key.at = log + offset + sizeof(Entry)
    key.end = key.at + (<Entry*>(log + offset)).key_size
    return key


cdef Py_ssize_t link_equal_keys(
    uint8_t* log, Py_ssize_t size, uint32_t* table, size_t mask, Group* groups
) noexcept:
    """Chain each key's entries, fill `groups` with one per key, and return how many there are."""
    cdef Py_ssize_t offset = 0, count = 0
    cdef Entry* entry
    cdef Group* group
    cdef Cursor key
    cdef uint64_t prefix
    cdef size_t slot
    while offset < size:
        key = key_at(log, offset)
        prefix, slot = prefix_of(key), hash_of(key) & mask
        while table[slot]:
            group = groups + table[slot] - 1
            if group.prefix == prefix and compare(key_at(log, group.first), key) == 0:
                (<Entry*>(log + group.last)).next = offset
                group.last = offset
                break
            slot = (slot + 1) & mask
        else:
            groups[count] = Group(prefix, offset, offset)
            count += 1
            table[slot] = count
        entry = <Entry*>(log + offset)
        offset += padded(sizeof(Entry) + entry.key_size + entry.spelling_size + entry.value_size)
    return count


cdef inline bint precedes(uint8_t* log, Group* left, Group* right) noexcept:
    if left.prefix != right.prefix:
        return left.prefix < right.prefix
    return compare(key_at(log, left.first), key_at(log, right.first)) < 0


cdef Group* merge_sort(uint8_t* log, Group* groups, Group* spare, Py_ssize_t count) noexcept:
    """Sort back and forth between two arrays, and return the one that ends up sorted."""
    cdef Py_ssize_t width = 1, left, middle, right, end, out
    while width < count:
        end = 0
        while end < count:
            left = end
            middle = right = min(left + width, count)
            end = min(middle + width, count)
            for out in range(left, end):
                if right == end or left < middle and precedes(log, groups + left, groups + right):
                    spare[out] = groups[left]
                    left += 1
                else:
                    spare[out] = groups[right]
                    right += 1
        groups, spare = spare, groups
        width *= 2
    return groups


cdef list write_blocks(uint8_t* log, Group* groups, Py_ssize_t count, Py_ssize_t block_size):
    cdef list blocks = []
    cdef Buffer block = Buffer(NULL, 0, 0), values = Buffer(NULL, 0, 0)
    cdef Py_ssize_t index
    cdef uint32_t offset
    cdef Cursor key
    cdef bytes first_key = None
    try:
        for index in range(count):
            offset = groups[index].first
            key = key_at(log, offset)
            while True:
                if block.size == 0:
                    first_key = copy_of(key)
                put_sized(&block, key.at, key.end - key.at)
                put_sized(&block, key.end, (<Entry*>(log + groups[index].first)).spelling_size)
                put_varint(&block, gather_values(log, &offset, &values))
                put_sized(&block, values.data, values.size)
                if block.size >= block_size or index == count - 1:
                    blocks.append((first_key, drain(&block)))
                if offset == 0:
                    break
        return blocks
    finally:
        PyMem_Free(block.data)
        PyMem_Free(values.data)


cdef inline Py_ssize_t gather_values(uint8_t* log, uint32_t* offset, Buffer* values) except -1:
    """Follow a key's chain until it ends, which leaves `offset` zero, or a block is full."""
    cdef Py_ssize_t count = 0
    cdef Entry* entry
    values.size = 0
    while True:
        entry = <Entry*>(log + offset[0])
        put(values, key_at(log, offset[0]).end + entry.spelling_size, entry.value_size)
        count += 1
        offset[0] = entry.next
        if entry.next == 0 or values.size >= BLOCK_BYTES:
            return count
