"""End a worker whose parent has gone, even while a long C call keeps the interpreter's lock."""

cdef extern from "<stdlib.h>" nogil:
    """
    #ifdef _WIN32
    #include <windows.h>
    #define sleep_for(milliseconds) Sleep(milliseconds)
    static void outlive(int parent) {
        HANDLE process = OpenProcess(SYNCHRONIZE, FALSE, parent);
        if (process) WaitForSingleObject(process, INFINITE);
    }
    #else
    #define sleep_for(milliseconds) usleep(1000 * (milliseconds))
    static void outlive(int parent) { while (getppid() == parent) sleep_for(200); }
    #endif
    """
    void _Exit(int status)
    void sleep_for(int milliseconds)
    void outlive(int parent)


def wait_for_parent_to_end(int parent):
    with nogil:
        outlive(parent)


def exit_after_parent(int parent, double grace):
    """Never returns, and never takes the lock. `grace` is the seconds left for tidying up."""
    with nogil:
        outlive(parent)
        while grace > 0:
            sleep_for(100)
            grace -= 0.1
        _Exit(1)
