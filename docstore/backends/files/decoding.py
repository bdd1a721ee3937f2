"""Decode text so that a bad byte spoils only the record that holds it."""

from docstore.backends.files.contents import ENCODING_MEND


def decoded(data: bytes) -> str:
    """A byte that is not UTF-8 is kept, for `bad_byte_in` to find."""
    return data.decode(errors="surrogateescape")


def bad_byte_in(text: str) -> str | None:
    """What to say of the first byte that was not UTF-8, if there is one."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        return f"byte {ord(text[error.start]) & 0xFF:#x} is not UTF-8; {ENCODING_MEND}"
    return None


def lines_of(text: str) -> list[str]:
    # Not splitlines, which also splits at form feeds and other separators.
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")
