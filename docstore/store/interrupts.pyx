"""Context managers that Ctrl-C cannot leave half entered or half left.

Python may raise KeyboardInterrupt at the end of an `__enter__`, or at the start of an `__exit__`,
if they are written in Python. A transaction would then stay open with no block left to end it,
and would swallow every later write. Compiled methods have no such gap: the interrupt is raised
inside the generator, or inside the block.
"""

from functools import wraps


def contextmanager(function):
    """As contextlib's, but the generator cannot swallow an exception."""

    @wraps(function)
    def block(*arguments, **options):
        return Block(function(*arguments, **options))

    return block


cdef class Block:
    cdef object steps
    cdef bint is_entered

    def __init__(self, steps):
        self.steps = steps

    def __enter__(self):
        if self.is_entered:
            raise RuntimeError("this block has been entered before; make a new one")
        self.is_entered = True
        return next(self.steps)

    def __exit__(self, kind, error, traceback):
        if kind is None:
            next(self.steps, None)
            return
        error = kind() if error is None else error
        try:
            self.steps.throw(error)
        except BaseException as raised:
            # A generator turns a StopIteration that passes through it into a RuntimeError.
            is_wrapped = isinstance(error, StopIteration) and raised.__cause__ is error
            if raised is not error and not is_wrapped:
                raise
        error.__traceback__ = traceback
