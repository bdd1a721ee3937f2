"""The checks of an operand that expressions, stages and updates share."""

from docstore.language.values import INT32, MISSING, Array, Doc, is_number, truncated, whole
from mapreduce.errors import brief, codes, refusal, suggestion


def mismatch(name: str, wanted: str, value: object, position: int = 0) -> Exception:
    """The error for an operator's operand at `position`, which chooses the server's code."""
    found = "a missing field" if value is MISSING else brief(value)
    return refusal(
        f"{name} needs {wanted}, not {found}", codes.of_bad_operand(name, position, _fault(value))
    )


def _fault(value: object) -> codes.Fault:
    if not is_number(value):
        return codes.Fault.WRONG_TYPE
    if (number := truncated(value)) is None:
        return codes.Fault.PAST_A_LONG
    is_an_int = number == value and number in INT32
    return codes.Fault.OUT_OF_RANGE if is_an_int else codes.Fault.NOT_AN_INT


def operands_of(operand: object) -> Array:
    return operand if isinstance(operand, list) else [operand]


def options_of(name: str, operand: object, required: str, optional: str = "") -> Doc:
    """Check a document of named operands. Each list of names is parted by spaces."""
    known = [*required.split(), *optional.split()]
    if not isinstance(operand, dict):
        raise refusal(
            f"{name} takes a document with {', '.join(known)}, not {brief(operand)}",
            codes.FAILED_TO_PARSE,
        )
    for given in operand:
        if given not in known:
            mend = suggestion(given, known) if known else "leave it out"
            raise refusal(f"{name} has no option {given!r}; {mend}", codes.FAILED_TO_PARSE)
    for wanted in required.split():
        if wanted not in operand:
            raise refusal(f"{name} needs {wanted!r}; add it", codes.FAILED_TO_PARSE)
    return dict(operand)


def checked_count(name: str, value: object, least: int = 1) -> int:
    if (count := whole(value)) is None or count < least:
        raise mismatch(name, f"a whole number from {least}", value, 1)
    return count
