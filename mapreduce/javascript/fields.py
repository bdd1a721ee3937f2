"""Which fields a JavaScript map reads, where its text makes that certain."""

import re

from mapreduce.fields import Fields, along, union

_THIS = re.compile(r"\bthis\b((?:\.[A-Za-z_][A-Za-z0-9_]*+)*+)")
_OTHER_WAYS_IN = re.compile(r"\b(?:eval|super)\b|\\u")
# After anything else, the last name may be a method's, or may go on.
_ENDS_A_READ = re.compile(r"\s*+(?:[-+*%,;:)\]\[}<>=!&|^]|\?[^.]|$)|\s++[A-Za-z]")


def fields_read(source: str) -> Fields:
    """A `this` in a comment, a string or an inner function only adds to them."""
    if _OTHER_WAYS_IN.search(source):
        return None
    paths = []
    for match in _THIS.finditer(source):
        path = match[1].split(".")[1:]
        if not _ENDS_A_READ.match(source, match.end()):
            path = path[:-1]
        paths.append(along(path[: path.index("length", 1)] if "length" in path[1:] else path))
    return union({}, *paths)
