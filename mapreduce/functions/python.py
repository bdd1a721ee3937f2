"""Refuse a function that could never work, before any document is read."""

import inspect

from mapreduce.errors import brief, refusal

_PARAMETERS = {
    "map": ("this",),
    "reduce": ("key", "values"),
    "combine": ("key", "values"),
    "finalize": ("key", "value"),
    "partitioner": ("key", "parts"),
}


def check_signature(role: str, function: object) -> None:
    parameters = _PARAMETERS[role]
    shape = f"def {role}({', '.join(parameters)})"
    if not callable(function):
        raise refusal(
            f"{role} must be a function, {shape}, or JavaScript text, not {brief(function)}"
        )
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise refusal(f"{role} cannot be async; write {shape}")
    if role != "map" and inspect.isgeneratorfunction(function):
        raise refusal(f"{role} must return its value, not yield it")
    try:
        signature = inspect.signature(function)
    except ValueError:
        signature = None
    if inspect.isbuiltin(function) and role != "map":
        raise refusal(
            f"{role} is called with a key first, so wrap {function.__name__}: "
            f"lambda {', '.join(parameters)}: {function.__name__}({parameters[-1]})"
        )
    try:
        if signature:
            signature.bind(*parameters)
    except TypeError:
        raise refusal(f"{role} takes {signature}, but must be written {shape}") from None
