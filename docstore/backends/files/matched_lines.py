"""Lines of text as a table, whose columns are the named groups of a regex."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pcre2

from docstore.backends.files.contents import File
from docstore.backends.files.csv.survey import typed
from docstore.backends.files.csv.table import Line, Table
from docstore.backends.files.decoding import bad_byte_in, decoded, lines_of
from docstore.backends.files.stretches import after_last_line, pieces, stretches
from docstore.language.regexes import NamedGroups
from mapreduce.data.partitions import BATCH_BYTES


@dataclass(frozen=True)
class PatternStretch(Table):
    pattern: str

    def texts(self) -> Iterator[tuple[int, bytes]]:
        return pieces(self.stretch.read(), after_last_line, BATCH_BYTES)

    def rows(self, text: bytes, offset: int) -> Iterator[Line]:
        groups = NamedGroups(self.pattern)
        for number, line in enumerate(lines_of(decoded(text))):
            try:
                if line.strip():
                    yield number, bad_byte_in(line) or groups.texts_in(line) or _unmatched(line)
            except pcre2.LibraryError as error:
                cause = (
                    f"--pattern gave up on this line: {error}; "
                    "avoid a repeat within a repeat, such as (a+)+"
                )
                raise self.stretch.fault(offset, cause, number) from None


def _unmatched(line: str) -> str:
    return (
        f"{line!r:.80} does not match --pattern; widen the pattern, "
        "or leave out such lines with --on-error skip"
    )


def pattern_partitions(pattern: str, files: Sequence[File]) -> Iterator[Table]:
    names = NamedGroups(pattern).names

    def tables(file: File) -> Iterator[Table]:
        for stretch, _ in stretches(file, after_last_line, file.head(8)[0]):
            yield PatternStretch(stretch, names, pattern)

    return typed(files, tables)
