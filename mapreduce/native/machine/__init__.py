"""The machine that runs compiled programs on encoded documents, without the interpreter's lock.

An operation gives exactly what its language gives, or gives up by raising NotImplementedError.
Whoever runs the program then undoes its work on that input, and asks the interpreter.
"""

from mapreduce.native.machine.model import Kind
from mapreduce.native.machine.program import Form, Machine, Program, Verdict, takes

__all__ = ["Form", "Kind", "Machine", "Program", "Verdict", "takes"]
