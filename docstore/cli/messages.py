"""Messages for people. They go to standard error, and never carry a control code."""

import os
import re
import signal
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

# Control codes, the marks that change the direction of text, and lone surrogates.
_HARMFUL = re.compile("[\0-\b\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """Escape the characters that a terminal would obey. A JSON string keeps its meaning."""
    return _HARMFUL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def say(message: str) -> None:
    print(harmless(message), file=sys.stderr)


def say_counters(counters: dict[str, int]) -> None:
    for name in sorted(counters):
        say(f"{name}: {counters[name]:,}")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def describe(error: BaseException) -> str:
    """Give an error's cause, and then the user's own frames if their code was running."""
    # These are imported only now, because `docstore --help` should not wait for PyMongo.
    from bson.errors import BSONError
    from pymongo.errors import PyMongoError

    from mapreduce.errors.tracebacks import user_frames

    frames = "" if isinstance(error, SyntaxError) else user_frames(error, libraries=False)
    if isinstance(error, PyMongoError | BSONError):
        cause = "\n".join(
            [str(error).partition(", full error: ")[0], *getattr(error, "__notes__", ())]
        )
    elif isinstance(error, OSError) and not frames:
        cause = ": ".join(map(str, filter(None, [error.filename, error.strerror or error])))
    else:
        cause = "".join(traceback.format_exception_only(error)).rstrip()
    return f"error: {cause}\n{frames}".rstrip()


@contextmanager
def reported() -> Iterator[None]:
    """Turn a command's warnings and errors into messages, and into its exit status."""
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # Exiting cleans up.
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes standard output again as it exits, and would report the broken pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        say(describe(error))
        sys.exit(1)
