"""What a job raises. Every kind is PyMongo's `OperationFailure`, as on a server."""

import difflib
import importlib
import reprlib
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pymongo.errors import OperationFailure

from mapreduce.errors import codes
from mapreduce.errors.tracebacks import user_frames

_brief = reprlib.Repr()
_brief.maxdict = 12
_brief.maxstring = _brief.maxother = 80


class Unstorable(OperationFailure):
    """A job's result cannot go where it was sent."""


class JavaScriptError(Exception):
    """What a JavaScript function threw, with its stack."""


class _Explained(OperationFailure):
    """Its message says all that there is to say, so our own frames would only hide that."""

    def _render_traceback_(self) -> list[str]:
        """IPython and Jupyter show these lines in place of a traceback."""
        calls = user_frames(self, libraries=False)
        return f"{calls}\n{type(self).__name__}: {self}".lstrip("\n").splitlines()


class BadInput(_Explained):
    """A file, or a record in it, cannot be read."""

    def __init__(self, place: str, cause: str) -> None:
        super().__init__(f"{place}: {cause}", codes.FAILED_TO_PARSE)
        self.place, self.cause = place, cause

    def __reduce__(self) -> tuple[object, ...]:
        return BadInput, (self.place, self.cause)


def refusal(message: str, code: int = codes.BAD_VALUE) -> OperationFailure:
    return OperationFailure(message, code)


def library(name: str, extra: str | None = None) -> Any:
    """Import a package that docstore does not need for its main job."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        what, package = (f"the {extra} extra", f"'docstore[{extra}]'") if extra else ("it", name)
        mend = f"install {what}: pip install {package}"
        raise refusal(f"this needs {name}; {mend} ({error})") from None


def suggestion(name: object, known: Iterable[str]) -> str:
    names = sorted(known)
    close = difflib.get_close_matches(str(name), names, n=1)
    return f"did you mean {close[0]}?" if close else f"use one of: {', '.join(names)}"


def brief(value: object) -> str:
    """A repr that is short enough for a message."""
    return _brief.repr(value)


@dataclass(frozen=True)
class Origin:
    """An input document, whole, and where it stands if it has a place such as a file's line."""

    document: dict[str, Any]
    place: str | None = None

    def __str__(self) -> str:
        if self.place is None and "_id" in self.document:
            return f"the document with _id {brief(self.document['_id'])}"
        return self.place or "a document"


class JobError(_Explained):
    """A job's function failed. `__cause__` is its own exception, if that could be brought back."""

    def __init__(
        self,
        message: str,
        phase: str,
        origin: Origin | None = None,
        key: object = None,
        user_traceback: str = "",
    ) -> None:
        super().__init__(message, codes.JS_INTERPRETER_FAILURE)
        self.phase = phase
        self.origin = origin
        self.key = key
        self.user_traceback = user_traceback
        self.pickled_cause = b""

    @property
    def document(self) -> dict[str, Any] | None:
        return self.origin.document if self.origin else None

    @classmethod
    def of(
        cls,
        error: BaseException,
        phase: str,
        origin: Origin | None = None,
        key: object = None,
        hints: Iterable[str] = (),
    ) -> "JobError":
        cause = "".join(traceback.format_exception_only(error)).strip()
        cause = str(error) if isinstance(error, JavaScriptError) else cause
        lines = [f"{phase} failed on {origin or f'key {brief(key)}'}: {cause}"]
        if trace := user_frames(error):
            lines.append(trace)
        if origin:
            lines.append(f"  document: {brief(origin.document)}")
        lines += (f"  {hint}" for hint in hints)
        failure = cls("\n".join(lines), phase, origin, key, f"{trace}\n{cause}".lstrip("\n"))
        failure.__cause__ = error
        return failure

    def __reduce__(self) -> tuple[object, ...]:
        return JobError, (str(self), self.phase), vars(self)


def shared_state_changed(phase: str, name: str) -> JobError:
    return JobError(
        f"{phase} changed {name}, of which each worker has its own copy, so the answer "
        "would depend on the machine; emit that data instead, or pass workers=1",
        phase,
    )
