"""Find out whether documents have the fields that were named, and report the likely mistakes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import Final, NamedTuple

from bson import Int64, ObjectId
from bson.errors import BSONError
from pymongo.errors import OperationFailure

from docstore.backends.seams import Batches, Source, Target
from docstore.execution.arguments import outline
from docstore.language.mentions import Mention, in_filter
from docstore.language.paths import Path, fields_of
from docstore.language.values import Array
from mapreduce.data.partitions import Partition
from mapreduce.errors import brief, refusal
from mapreduce.errors.tracebacks import warn_caller
from mapreduce.job.misspellings import MissingFieldWarning, nearest_name, unnested
from mapreduce.native import Document
from mapreduce.native.fields import Fields, union
from mapreduce.shuffle.tally import Tally, skipping

LEADING_MATCH: Final = "stage 1 ($match)"
_MOST_NAMES: Final = 10_000  # Some collections keep data in their fields' names.
_BATCHES_FOR_NAMES: Final = 32


class Mistake(NamedTuple):
    message: str
    has_mend: bool
    """Whether we can tell what was meant, in which case the mistake is almost certain."""
    category: type[Warning] = MissingFieldWarning

    @classmethod
    def of_name(cls, fault: str, name: str, known: Iterable[str]) -> "Mistake":
        guess = nearest_name(name, known)
        return cls(f"{fault}: did you mean {guess!r}?" if guess else fault, guess is not None)


class Survey:
    """Looks for the mentioned fields, and stops once it has seen them all, mostly in one batch."""

    def __init__(self, mentions: Iterable[Mention], is_of_query: bool = False) -> None:
        self._mentions = mentions
        self.is_of_query = is_of_query
        """A survey of a query's fields is needed only when that query has matched nothing."""
        self._types: defaultdict[Path, set[type]] = defaultdict(set)
        self._names: defaultdict[Path, set[str]] = defaultdict(set)
        self._has_documents = self._is_complete = False

    @cached_property
    def _doubts(self) -> list[Mention]:
        """The mentions that no document has yet borne out."""
        return list(dict.fromkeys(self._mentions))

    @property
    def _fields(self) -> Fields:
        return union(*(fields_of(each.path) for each in self._doubts))

    def peeking(self, partitions: Iterable[Partition]) -> Iterator[Partition]:
        """Look at the first batch as the job reads it, so that a second read is seldom needed."""
        for partition in islice(rest := iter(partitions), 1):
            self._read(islice(readable_batches([partition], self._fields), 1))
            yield partition
        yield from rest

    def watching(
        self, partitions: Iterable[Partition], matches: Callable[[Document], object]
    ) -> Iterator[Partition]:
        """Look at every document as the job reads it, for a source that can be read only once."""

        def until_a_match(partition: Partition) -> Iterator[list[Document]]:
            for documents in readable_batches([partition], None):
                if self.is_of_query and any(map(matches, documents)):
                    self._doubts.clear()
                yield documents

        for partition in partitions:
            self._read(until_a_match(partition))
            yield partition
        self._is_complete = True

    def complete(self, batches: Batches | None, is_thorough: bool) -> None:
        """Read on for the fields not yet seen. With no `batches`, they are assumed to exist."""
        if self._is_complete or not self._doubts:
            return
        if batches is None:
            self._doubts.clear()
            return
        self._read(batches(self._fields))
        if any(map(self._absent_part, self._doubts)):
            # Whole documents show which names do exist. One that is close to the absent name proves
            # a misspelling, and the job then refuses to empty its target.
            self._read(islice(batches(None), None if is_thorough else _BATCHES_FOR_NAMES))

    def mistake(
        self, mention: Mention, subject: str, where: str = "", made: Iterable[str] = ()
    ) -> Mistake | None:
        """`made` are names that may have been meant, beside those of the documents."""
        if not self._has_documents or mention not in self._doubts:
            return None
        if path := self._absent_part(mention):
            fault = f"{subject} {'.'.join(path)!r}, which no document{where} has"
            return Mistake.of_name(fault, path[-1], [*self._names[path[:-1]], *made])
        if mention.text and (meant := _meant(mention.text, self._types[mention.path])):
            return Mistake(
                f"{subject} {'.'.join(mention.path)!r} and compares it with the text "
                f"{brief(mention.text)}, but the documents{where} hold {meant}",
                True,
                UserWarning,
            )
        return None

    def mistakes(self, subject: str) -> list[Mistake]:
        """One for each field."""
        found = {each.path: one for each in self._doubts if (one := self.mistake(each, subject))}
        return list(found.values())

    def _read(self, batches: Iterable[list[Document]]) -> None:
        if not self._doubts:
            return
        try:
            for documents in batches:
                self._see(documents)
                if not self._doubts:
                    return
        except (OperationFailure, BSONError):
            self._doubts.clear()  # The unreadable documents may hold the fields, so we stay silent.

    def _see(self, documents: list[Document]) -> None:
        self._has_documents |= bool(documents)
        for path in {each.path for each in self._doubts}:
            values: Array = documents
            for depth, name in enumerate(path):
                parents = [each for each in values if isinstance(each, dict)]
                if len(names := self._names[path[:depth]]) < _MOST_NAMES:
                    names.update(*parents)
                found = [each[name] for each in parents if name in each]
                if depth and name.isdigit():  # A number may index an array.
                    found += values
                values = list(unnested(found))
                self._types[path[: depth + 1]].update(map(type, found), map(type, values))
        self._doubts[:] = [
            each
            for each in self._doubts
            if not (types := self._types[each.path]) or (each.text and str not in types)
        ]

    def _absent_part(self, mention: Mention) -> Path:
        """The path as far as the first name that no document has."""
        starts = (mention.path[: depth + 1] for depth in range(len(mention.path)))
        return next((each for each in starts if not self._types[each]), ())


def readable_batches(partitions: Iterable[Partition], fields: Fields) -> Iterator[list[Document]]:
    """Passes over a record that cannot be read, which is for the real read to report."""
    for partition in partitions:
        batches = iter(partition.batches(fields))
        while True:
            with skipping(Tally()):
                batch = next(batches, None)
            if batch is None:
                break
            yield batch.documents


def _meant(text: str, types: set[type]) -> str | None:
    if ObjectId in types and ObjectId.is_valid(text):
        return "ObjectIds there; pass an ObjectId"
    if datetime in types:
        return "dates there; pass a datetime"
    with suppress(ValueError):
        float(text)
        if types & {int, Int64, float, Decimal}:
            return "numbers there; pass a number"
    return None


def survey_for(query: Mapping[str, object]) -> Survey:
    """Give a survey of a query's fields, which looks at the query only when it is needed."""

    def mentions() -> Iterator[Mention]:
        yield from in_filter(outline(query))

    return Survey(mentions(), is_of_query=True)


def why_nothing_matched(subject: str, survey: Survey, source: Source) -> list[Mistake]:
    survey.complete(source.batches, is_thorough=True)
    return survey.mistakes(f"{subject} matches nothing. It names")


def report(mistakes: Sequence[Mistake], emptied: Target | None = None) -> None:
    """`emptied` is a target that is about to lose its documents, perhaps because of these."""
    certain = [each for each in mistakes if each.has_mend]
    if certain and emptied is not None and not emptied.is_empty():
        raise refusal(
            f"{certain[0].message}\nThis would empty {emptied.name!r}, which is left as it was; "
            "mend that, or drop the target if it is meant"
        )
    for each in dict.fromkeys(mistakes):
        warn_caller(each.message, each.category)
