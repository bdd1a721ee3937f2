"""What the rest of docstore asks of a backend."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypeVar, cast

from docstore.language.query import Query
from mapreduce.data.partitions import Partition
from mapreduce.errors import codes, refusal
from mapreduce.executors.settings import Settings
from mapreduce.native import Document
from mapreduce.native.fields import Fields

EXAMPLES = 100
T = TypeVar("T")
Reading = AbstractContextManager[Iterable[Partition]]
Batches = Callable[[Fields], Iterable[list[Document]]]
"""Reads a whole collection in batches, and stops when the caller stops asking."""


class Place(NamedTuple):
    """Where a source or a target is, in terms that outlast a connection."""

    database: str | None
    name: str


class Signature(NamedTuple):
    """Tells a repeat of a job from another job under the same id."""

    mode: str
    source: str
    query: str

    def __str__(self) -> str:
        return " ".join(self)


class JobId(NamedTuple):
    name: str
    signature: Signature

    def refuse_another(self, finished: str | None, target: str) -> None:
        """Raise unless `finished`, the signature stored with this id, is ours or is missing."""
        pairs = zip(Signature._fields, self.signature, (finished or "").split(), strict=False)
        if changed := [part for part, ours, theirs in pairs if ours != theirs]:
            raise refusal(
                f"{target!r} has seen job_id {self.name!r} finish with another "
                f"{' and '.join(changed)}, so this job was not run; give it an id of its own"
            )


class Moment(ExitStack):
    """Holds one view of each database that a job or a pipeline reads, until it is closed."""

    def __init__(self) -> None:
        super().__init__()
        self._views: dict[object, object] = {}

    def shared(self, key: object, view: AbstractContextManager[T]) -> T:
        """What `view` gives, unless one with the same key has been entered already."""
        if key not in self._views:
            self._views[key] = self.enter_context(view)
        return cast(T, self._views[key])


class Observer(Protocol):
    """Looks at documents while they are being read, to find misspelt names of fields."""

    is_of_query: bool

    def peeking(self, partitions: Iterable[Partition]) -> Iterator[Partition]:
        """Pass the partitions on, and look at the first batch."""

    def watching(
        self, partitions: Iterable[Partition], matches: Callable[[Document], object]
    ) -> Iterator[Partition]:
        """Pass the partitions on, and look at all of them, since they cannot be read again."""


@dataclass(frozen=True)
class Selection:
    """Which documents a job or a cursor reads, and in what order."""

    query: Query = field(default_factory=Query)
    sort: Mapping[str, Any] = field(default_factory=dict)
    limit: int | None = None
    collation: Any = None
    moment: Moment | None = None
    """Reads that share one see an embedded database as it stood at the first of them."""
    surveys: tuple[Observer, ...] = ()
    """A source may show these its documents in passing, and must if it has no `batches`."""
    query_label: str = "the query"
    sort_label: str = "the sort"
    """What an error calls each."""


class Source(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def place(self) -> Place: ...

    @property
    def batches(self) -> Batches | None:
        """Reads every document in this process. None for a source that cannot be read again."""

    def exists(self) -> bool: ...

    def read(self, selection: Selection, fields: Fields, settings: Settings) -> Reading:
        """Exactly the selected documents. A bad selection is refused before any is read."""

    def examples(self) -> list[Document]:
        """A few whole documents, to suggest names from."""


class Scannable(Protocol):
    """Documents with no server to query them. A backend may skip those that are not selected."""

    @property
    def name(self) -> str: ...

    @property
    def place(self) -> Place: ...

    @property
    def is_repeatable(self) -> bool:
        """Whether `glimpse` goes on to the last document."""

    def exists(self) -> bool: ...

    def snapshot(self, selection: Selection) -> Reading:
        """The documents of one moment, for a job."""

    def walk(self, selection: Selection) -> Iterable[Partition]:
        """The documents for a cursor, with nothing held open between one partition and the next."""

    def glimpse(self) -> Iterable[Partition]:
        """The first documents at least, even if they have been read before."""


class MergeRule(NamedTuple):
    on: tuple[str, ...] = ("_id",)
    """The fields by which a new document meets an old one."""
    unmatched: str = "insert"
    """Or discard, or fail."""


@dataclass(frozen=True)
class Commit:
    """How a job's results enter their target."""

    mode: Literal["replace", "merge"]
    fold: Callable[[bytes, bytes], bytes] | None = None
    """In a merge, makes one document of an old and a new one. Without it the new one wins."""
    job_id: JobId | None = None
    """A job that the target has seen finish changes nothing."""
    rule: MergeRule = field(default_factory=MergeRule)
    bypass_validation: bool = False
    """Whether to skip the target's validator, which only a collection on a server can have."""


class Target(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def place(self) -> Place: ...

    def check(self, rule: MergeRule | None = None) -> None:
        """Refuse a target that can take no results, before the job runs."""

    def is_empty(self) -> bool: ...

    def has_finished(self, job_id: JobId) -> bool:
        """Refuses an id that another job has finished under."""

    def write(self, blocks: Iterable[bytes], commit: Commit) -> None:
        """Store blocks of BSON documents."""


class Catalog(Protocol):
    """A database, in which a pipeline finds the other collections that it names."""

    @property
    def name(self) -> str: ...

    def collection_names(self) -> list[str]: ...

    def source(self, name: str) -> Source: ...

    def target(self, name: str) -> Target: ...

    def sibling(self, name: str) -> "Catalog":
        """Return another database on the same server."""


def refuse_emptying(source: Source, target: Target) -> None:
    """Call this before no results replace a target."""
    if not source.exists() and not target.is_empty():
        raise refusal(
            f"the source {source.name!r} is missing or used up, so this job would empty "
            f"{target.name!r}; check the source, or drop the target if that is meant",
            codes.NAMESPACE_NOT_FOUND,
        )
