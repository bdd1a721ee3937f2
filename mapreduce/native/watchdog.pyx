"""End a worker whose parent has gone, even while a long C call keeps the interpreter's lock."""

from posix.unistd cimport _exit, getppid, usleep


def exit_after_parent(int parent, double grace):
    """Never returns, and never takes the lock. `grace` is the seconds left for tidying up."""
    with nogil:
        while getppid() == parent:
            usleep(200_000)
        while grace > 0:
            usleep(100_000)
            grace -= 0.1
        _exit(1)
