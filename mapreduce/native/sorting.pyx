"""Turn a log of emitted pairs into the blocks of a sorted run.

A block is a row of records: key bytes, spelling, a count, and that many values, in the order
emitted. A key with many values takes several records, so that blocks stay small. The log is only
ever read from start to end, which is what makes this fast.
"""

from cpython.bytes cimport PyBytes_AS_STRING
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport uint8_t, uint32_t, uint64_t

from .memory cimport (
    Buffer, Cursor, compare, copy, copy_of, drain, extend, hash_of, prefix_of, put_sized,
    put_varint, same,
)

cdef enum:
    BLOCK_BYTES = 16384

cdef struct Record:
    uint32_t first  # The offset of its first entry.
    uint32_t count
    uint32_t size
    uint8_t* values  # Where its next value goes.

cdef struct Ranked:
    uint64_t prefix
    uint32_t first
    uint32_t record


cdef list sorted_blocks(uint8_t* log, Py_ssize_t size, Py_ssize_t entries):
    """Return (first key, block) pairs."""
    cdef Py_ssize_t slots = 16, count
    while slots < 2 * entries:
        slots *= 2
    cdef uint32_t* table = <uint32_t*>PyMem_Calloc(slots, sizeof(uint32_t))
    cdef Record* records = <Record*>PyMem_Calloc(entries, sizeof(Record))
    cdef Ranked* order = NULL
    try:
        if table == NULL or records == NULL:
            raise MemoryError()
        count = assign_records(log, size, table, slots - 1, records)
        order = <Ranked*>PyMem_Calloc(2 * count, sizeof(Ranked))
        if order == NULL:
            raise MemoryError()
        # A small run is cut finer, since the reduce is shared out at the blocks' first keys.
        blocks = lay_out(
            log, records, rank(log, records, order, count), count, min(size // 16, <int>BLOCK_BYTES)
        )
        fill_in_values(log, size, records)
        return blocks
    finally:
        PyMem_Free(table)
        PyMem_Free(records)
        PyMem_Free(order)


cdef inline Cursor key_at(uint8_t* log, Py_ssize_t offset) noexcept:
    cdef uint8_t* start = log + offset + sizeof(Entry)
    return Cursor(start, start + (<Entry*>(log + offset)).key_size)


cdef inline Py_ssize_t size_of(Entry* entry) noexcept:
    return padded(sizeof(Entry) + entry.key_size + entry.spelling_size + entry.value_size)


cdef Py_ssize_t assign_records(
    uint8_t* log, Py_ssize_t size, uint32_t* table, size_t mask, Record* records
) noexcept:
    """Group the entries by hash, and return how many records that takes."""
    cdef Py_ssize_t offset = 0, count = 0
    cdef Entry* entry
    cdef Cursor key
    cdef size_t slot
    while offset < size:
        entry, key = <Entry*>(log + offset), key_at(log, offset)
        slot = hash_of(key) & mask
        while table[slot] and not same(key_at(log, records[table[slot] - 1].first), key):
            slot = (slot + 1) & mask
        if not table[slot] or records[table[slot] - 1].size >= BLOCK_BYTES:
            records[count].first = offset
            count += 1
            table[slot] = count
        entry.record = table[slot] - 1
        records[entry.record].count += 1
        records[entry.record].size += entry.value_size
        offset += size_of(entry)
    return count


cdef inline bint precedes(uint8_t* log, Ranked* left, Ranked* right) noexcept:
    if left.prefix != right.prefix:
        return left.prefix < right.prefix
    return compare(key_at(log, left.first), key_at(log, right.first)) <= 0


cdef Ranked* rank(uint8_t* log, Record* records, Ranked* order, Py_ssize_t count) noexcept:
    """A stable merge sort between the two halves of `order`. Returns the half that it ends in."""
    cdef Ranked* spare = order + count
    cdef Py_ssize_t width = 1, left, middle, right, end, out
    for out in range(count):
        order[out] = Ranked(prefix_of(key_at(log, records[out].first)), records[out].first, out)
    while width < count:
        end = 0
        while end < count:
            left = end
            middle = right = min(left + width, count)
            end = min(middle + width, count)
            for out in range(left, end):
                if right == end or left < middle and precedes(log, order + left, order + right):
                    spare[out] = order[left]
                    left += 1
                else:
                    spare[out] = order[right]
                    right += 1
        order, spare = spare, order
        width *= 2
    return order


cdef list lay_out(
    uint8_t* log, Record* records, Ranked* order, Py_ssize_t count, Py_ssize_t block_size
):
    """Write the blocks with gaps for the values, and point each record at its gap."""
    cdef list blocks = []
    cdef Buffer block = Buffer(NULL, 0, 0)
    cdef Py_ssize_t index, start = 0, each
    cdef Record* record
    cdef Cursor key
    try:
        for index in range(count):
            record = records + order[index].record
            key = key_at(log, record.first)
            put_sized(&block, key.at, key.end - key.at)
            put_sized(&block, key.end, (<Entry*>(log + record.first)).spelling_size)
            put_varint(&block, record.count)
            put_varint(&block, record.size)
            order[index].prefix = block.size  # The sort is done with this field.
            extend(&block, record.size)
            if block.size >= block_size or index == count - 1:
                done = drain(&block)
                blocks.append((copy_of(key_at(log, order[start].first)), done))
                for each in range(start, index + 1):
                    record = records + order[each].record
                    record.values = <uint8_t*>PyBytes_AS_STRING(done) + order[each].prefix
                start = index + 1
        return blocks
    finally:
        PyMem_Free(block.data)


cdef void fill_in_values(uint8_t* log, Py_ssize_t size, Record* records) noexcept:
    cdef Py_ssize_t offset = 0
    cdef Entry* entry
    cdef Record* record
    while offset < size:
        entry = <Entry*>(log + offset)
        record = records + entry.record
        copy(record.values, key_at(log, offset).end + entry.spelling_size, entry.value_size)
        record.values += entry.value_size
        offset += size_of(entry)
