"""What `on_error` means, and what the caller hears of the documents that it left out."""

from mapreduce.errors import JobError, refusal
from mapreduce.errors.tracebacks import warn_caller
from mapreduce.shuffle.tally import Tally


class SkippedWarning(UserWarning):
    """A call with `on_error="skip"` left documents out."""


def tally_of_skips(on_error: object) -> Tally | None:
    """Where to count the bad documents, or None if the first is to be raised."""
    if on_error not in ("raise", "skip", None):
        raise refusal(f"on_error must be 'raise' or 'skip', not {on_error!r}")
    return Tally() if on_error == "skip" else None


def report_skips(tally: Tally | None, was_all: bool) -> None:
    if tally is None or not (skipped := tally.counts["skipped"]):
        return
    if was_all:
        raise JobError(f"every document was bad. The first: {tally.faults[0]}", "map")
    faults = "\n".join(tally.faults)
    message = f"skipped {skipped:,} bad document{'s' * (skipped > 1)}, beginning with:\n{faults}"
    warn_caller(message, SkippedWarning)
