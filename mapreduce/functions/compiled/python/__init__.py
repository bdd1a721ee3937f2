"""The front end for Python. It reads a function's syntax tree, not its bytecode."""
