cdef enum:
    MOST_PARTS = 48

# A sum with nothing lost: doubles from the smallest to the largest, whose bits do not overlap.
cdef struct Exact:
    int count
    double[MOST_PARTS] parts

cdef int add_exactly(Exact* sum, double number) except -1 nogil
cdef double nearest(Exact* sum) noexcept nogil
