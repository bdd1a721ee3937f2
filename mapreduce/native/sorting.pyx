"""Group emitted pairs by key as they come, and sort the groups into the blocks of a run.

A block is a row of records: key bytes, spelling, a first value and how often it came, then a count
and that many more values, in the order emitted. So `emit(word, 1)` only adds one to a number, and
yet reduce can be given every value. A key with many values takes several records, so that no block
unfolds to much more than `BLOCK_BYTES`.
"""

cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from .memory cimport (
    VARINT_BYTES, Buffer, Cursor, compare, contents, copy, copy_of, end_at, extend, hash_of,
    out_of_memory, prefetch, prefix_of, put, release, same, set_sized, set_varint, take, take_sized,
)

cdef enum:
    AT_A_TIME = 16
    FEWEST_FOR_COUNTING = 128

ctypedef Entry* EntryPointer

cdef struct Ranked:
    uint64_t prefix
    uint32_t offset  # Of its record.


@cython.final
cdef class RunBuilder:
    """`others` holds the values that differ from their record's first, each with its offset."""

    def __dealloc__(self):
        self.clear()

    cdef void clear(self) noexcept nogil:
        release(&self.records)
        release(&self.others)
        free(self.slots)
        self.slots, self.slot_count, self.record_count, self.unfolded_size = NULL, 0, 0, 0

    cdef int add(self, uint8_t* log, Py_ssize_t size) except -1 nogil:
        """Entries go a few at a time, so that their slots and records are fetched together."""
        cdef EntryPointer[AT_A_TIME] entries
        cdef uint32_t[AT_A_TIME] codes
        cdef uint8_t* end = log + size
        cdef int index, count
        cdef uint64_t slot
        while log < end:
            if 2 * (self.record_count + AT_A_TIME) >= self.slot_count:
                self.widen()
            count = 0
            while log < end and count < AT_A_TIME:
                entries[count], codes[count] = <Entry*>log, hash_of(key_of(<Entry*>log)) >> 32
                prefetch(self.slots + (codes[count] & (self.slot_count - 1)))
                log, count = log + size_of(<Entry*>log), count + 1
            for index in range(count):
                slot = self.slots[codes[index] & (self.slot_count - 1)]
                prefetch(<void*>(<size_t>self.records.data + <uint32_t>slot + sizeof(Record)))
            for index in range(count):
                self.add_entry(entries[index], codes[index])
        return 0

    cdef inline int add_entry(self, Entry* entry, uint64_t code) except -1 nogil:
        cdef Cursor key = key_of(entry), value = value_of(entry)
        cdef size_t mask = self.slot_count - 1, slot = code & mask
        cdef uint32_t offset
        cdef Record* record
        cdef Entry* first
        cdef uint8_t* at
        while self.slots[slot]:
            if self.slots[slot] >> 32 == code:
                offset = <uint32_t>self.slots[slot] - 1
                record = <Record*>(self.records.data + offset)
                first = <Entry*>(record + 1)
                if same(key_of(first), key):
                    if record.repeats * first.value_size + record.size >= BLOCK_BYTES:
                        break  # This record is full, so a new one takes its slot.
                    self.unfolded_size += entry.value_size
                    if not record.count and same(value_of(first), value):
                        record.repeats += 1
                        return 0
                    record.count += 1
                    record.size += entry.value_size
                    at = extend(&self.others, 4 + VARINT_BYTES + entry.value_size)
                    memcpy(at, &offset, 4)
                    return end_at(&self.others, set_sized(at + 4, value))
            slot = (slot + 1) & mask
        self.slots[slot] = code << 32 | (self.records.size + 1)
        self.record_count += 1
        self.unfolded_size += size_of(entry)
        (<Record*>extend(&self.records, sizeof(Record)))[0] = Record(1, 0, 0)
        return put(&self.records, entry, size_of(entry))

    cdef int widen(self) except -1 nogil:
        cdef size_t count = self.slot_count * (4 if self.slot_count < 65536 else 2) or 4 * AT_A_TIME
        cdef uint64_t* slots = <uint64_t*>allocated(count, sizeof(uint64_t))
        cdef size_t old, slot
        for old in range(self.slot_count):
            if self.slots[old]:
                slot = self.slots[old] >> 32 & (count - 1)
                while slots[slot]:
                    slot = (slot + 1) & (count - 1)
                slots[slot] = self.slots[old]
        free(self.slots)
        self.slots, self.slot_count = slots, count
        return 0

    cdef list take_blocks(self):
        """Return (first key, block) pairs, and start again."""
        cdef Buffer run = Buffer(NULL, 0, 0), starts = Buffer(NULL, 0, 0)
        cdef Py_ssize_t* offsets
        cdef Py_ssize_t index
        try:
            with nogil:
                self.lay_out(&run, &starts)
                self.fill_in(run.data)
            self.clear()
            offsets = <Py_ssize_t*>starts.data
            return [
                with_first_key(Cursor(run.data + offsets[index], run.data + offsets[index + 1]))
                for index in range(starts.size // <int>sizeof(Py_ssize_t) - 1)
            ]
        finally:
            self.clear()
            release(&run)
            release(&starts)

    cdef int lay_out(self, Buffer* out, Buffer* starts) except -1 nogil:
        """Write the records in key order with gaps for their other values, and note the blocks."""
        cdef Ranked* order = <Ranked*>allocated(2 * self.record_count, sizeof(Ranked))
        # A small run is cut finer, since the reduce is shared out at the blocks' first keys.
        cdef size_t block_size = min(self.unfolded_size // 16, <size_t>BLOCK_BYTES)
        cdef size_t index, filled = block_size
        cdef Record* record
        cdef Entry* entry
        cdef uint8_t* at
        try:
            rank(self.records.data, order, self.record_count)
            for index in range(self.record_count):
                if filled >= block_size:
                    put(starts, &out.size, sizeof(Py_ssize_t))
                    filled = 0
                record = <Record*>(self.records.data + order[index].offset)
                entry = <Entry*>(record + 1)
                filled += size_of(entry) + (record.repeats - 1) * entry.value_size + record.size
                at = extend(out, size_of(entry) + 6 * VARINT_BYTES + record.size)
                at = set_sized(at, key_of(entry))
                at = set_sized(at, Cursor(key_of(entry).end, value_of(entry).at))
                at = set_varint(set_sized(at, value_of(entry)), record.repeats)
                at = set_varint(set_varint(at, record.count), record.size)
                end_at(out, at + record.size)
                record.size = at - out.data
        finally:
            free(order)
        return put(starts, &out.size, sizeof(Py_ssize_t))

    cdef int fill_in(self, uint8_t* out) except -1 nogil:
        cdef Cursor others = contents(&self.others), value
        cdef uint32_t offset
        cdef Record* record
        while others.at < others.end:
            memcpy(&offset, take(&others, 4), 4)
            take_sized(&others, &value)
            record = <Record*>(self.records.data + offset)
            copy(out + record.size, value.at, value.end - value.at)
            record.size += value.end - value.at
        return 0


cdef void* allocated(size_t count, size_t size) except NULL nogil:
    cdef void* zeros = calloc(count, size)
    if zeros == NULL:
        out_of_memory()
    return zeros


cdef tuple with_first_key(Cursor block):
    cdef Cursor rest = block, key
    take_sized(&rest, &key)
    return copy_of(key), copy_of(block)


cdef inline Cursor key_of(Entry* entry) noexcept nogil:
    cdef uint8_t* start = <uint8_t*>(entry + 1)
    return Cursor(start, start + entry.key_size)


cdef inline Cursor value_of(Entry* entry) noexcept nogil:
    cdef const uint8_t* start = key_of(entry).end + entry.spelling_size
    return Cursor(start, start + entry.value_size)


cdef inline Py_ssize_t size_of(Entry* entry) noexcept nogil:
    return padded(sizeof(Entry) + entry.key_size + entry.spelling_size + entry.value_size)


cdef inline Cursor key_at(uint8_t* records, uint32_t offset) noexcept nogil:
    return key_of(<Entry*>(records + offset + sizeof(Record)))


cdef void rank(uint8_t* records, Ranked* order, size_t count) noexcept nogil:
    """Sort the records stably into the first half of `order`: by prefix, then the ties."""
    cdef size_t index, start = 0, offset = 0
    for index in range(count):
        order[index].offset = offset
        offset += sizeof(Record) + size_of(<Entry*>(records + offset + sizeof(Record)))
    take_prefixes(records, order, count)
    if count < FEWEST_FOR_COUNTING:
        merge_sort(records, order, order + count, count)
        return
    sort_by_prefix(order, order + count, count)
    for index in range(1, count + 1):
        if index == count or order[index].prefix != order[start].prefix:
            if index - start > 1:
                take_prefixes(records, order + start, index - start)
                merge_sort(records, order + start, order + count, index - start)
            start = index


cdef void take_prefixes(uint8_t* records, Ranked* order, size_t count) noexcept nogil:
    """A prefix starts after the bytes that all the keys share, such as a compound key's names."""
    cdef Cursor first = key_at(records, order[0].offset), key
    cdef Py_ssize_t size, shared = first.end - first.at
    cdef size_t index
    for index in range(1, count):
        key, size = key_at(records, order[index].offset), 0
        shared = min(shared, key.end - key.at)
        while size < shared and key.at[size] == first.at[size]:
            size += 1
        shared = size
    for index in range(count):
        key = key_at(records, order[index].offset)
        order[index].prefix = prefix_of(Cursor(key.at + shared, key.end))


cdef void sort_by_prefix(Ranked* order, Ranked* spare, size_t count) noexcept nogil:
    """A radix sort, which leaves out the bytes in which no two prefixes differ."""
    cdef uint32_t[8][256] places
    cdef uint32_t total
    cdef size_t index
    cdef int byte, digit
    cdef Ranked* source = order
    memset(places, 0, sizeof(places))
    for index in range(count):
        for byte in range(8):
            places[byte][order[index].prefix >> 8 * byte & 255] += 1
    for byte in range(8):
        if places[byte][source[0].prefix >> 8 * byte & 255] == count:
            continue
        total = 0
        for digit in range(256):
            places[byte][digit], total = total, total + places[byte][digit]
        for index in range(count):
            digit = source[index].prefix >> 8 * byte & 255
            spare[places[byte][digit]] = source[index]
            places[byte][digit] += 1
        source, spare = spare, source
    if source != order:
        memcpy(order, source, count * sizeof(Ranked))


cdef void merge_sort(uint8_t* records, Ranked* order, Ranked* spare, size_t count) noexcept nogil:
    cdef size_t half = count // 2, left = 0, right = half
    if count < 2:
        return
    merge_sort(records, order, spare, half)
    merge_sort(records, order + half, spare, count - half)
    memcpy(spare, order, half * sizeof(Ranked))
    while left < half:
        if right < count and precedes(records, order + right, spare + left):
            order[left + right - half] = order[right]
            right += 1
        else:
            order[left + right - half] = spare[left]
            left += 1


cdef inline bint precedes(uint8_t* records, Ranked* left, Ranked* right) noexcept nogil:
    if left.prefix != right.prefix:
        return left.prefix < right.prefix
    return compare(key_at(records, left.offset), key_at(records, right.offset)) < 0
