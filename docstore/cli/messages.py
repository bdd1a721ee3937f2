"""Messages for people. They go to standard error, and never carry a control code."""

import os
import re
import signal
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

# Control codes, the marks that reorder text, and halves of characters.
_HARMFUL = re.compile("[\0-\b\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """Spell out what a terminal would obey. Within a JSON string this changes no meaning."""
    return _HARMFUL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def say(message: str) -> None:
    print(harmless(message), file=sys.stderr)


def say_counters(counters: dict[str, int]) -> None:
    for name in sorted(counters):
        say(f"{name}: {counters[name]:,}")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def describe(error: BaseException) -> str:
    """The cause, after the user's own frames if their code was running."""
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
    warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So that we tidy up.
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more as it leaves, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        say(describe(error))
        sys.exit(1)
