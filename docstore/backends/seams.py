"""What the rest of docstore asks of a backend."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypeVar, cast

from docstore.language.query import Query
from mapreduce.data.partitions import Partition
from mapreduce.errors import codes, refusal
from mapreduce.executors.settings import Settings
from mapreduce.native import Document
from mapreduce.native.fields import Fields
from mapreduce.shuffle.tally import Tally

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
        """Enter `view` and return its value, or return that of an earlier view with this key."""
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
    collation: object = None
    moment: Moment | None = None
    """Reads that share a moment see an embedded database as it stood at the first of them."""
    surveys: tuple[Observer, ...] = ()
    """A source may show its documents to these observers, and must if it has no `batches`."""
    skipped: Tally | None = None
    """Counts the records that a source passes over as it sorts. With None, the first is raised."""
    query_label: str = "the query"
    sort_label: str = "the sort"
    """The two labels are how an error message refers to the query and to the sort."""


@dataclass(frozen=True)
class Access:
    """How a source would read a selection, for `explain`."""

    source: str
    is_bson: bool = True
    """Whether it gives documents in the form that compiled programs take."""
    index: str | None = None
    fields: Fields = None
    filter: str | None = None
    """Where or how the query runs."""
    why: Sequence[str] = ()
    """Why the query is not compiled whole."""

    def described(self) -> dict[str, object]:
        fields = None if self.fields is None else sorted(self.fields)
        return {"query": self.filter, "fields": fields, "source": self.source, "index": self.index}


class Located(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def place(self) -> Place: ...


class Source(Located, Protocol):
    """A collection that a job or a pipeline can read."""

    @property
    def batches(self) -> Batches | None:
        """Reads every document in this process. None for a source that cannot be read again."""

    def exists(self) -> bool: ...

    def read(self, selection: Selection, fields: Fields, settings: Settings) -> Reading:
        """Give exactly the selected documents. Refuse a bad selection before reading any."""

    def access(self, selection: Selection, fields: Fields) -> Access: ...

    def examples(self) -> list[Document]:
        """Return a few whole documents, from which to suggest names for a misspelt field."""


class Scannable(Located, Protocol):
    """Documents with no server to query them. A backend may skip those that are not selected."""

    @property
    def is_repeatable(self) -> bool:
        """Whether `glimpse` goes on to the last document."""

    def exists(self) -> bool: ...

    def snapshot(self, selection: Selection) -> Reading:
        """Give a job the documents as they stand at one moment."""

    def access(self, selection: Selection, fields: Fields) -> Access: ...

    def walk(self, selection: Selection) -> Iterable[Partition]:
        """Give a cursor the documents, holding nothing open between one partition and the next."""

    def glimpse(self) -> Iterable[Partition]:
        """Give at least the first documents, even if a one-shot iterator has been read already."""


class Changes(NamedTuple):
    """How a source differs from what an incremental job last saw of it."""

    partitions: Iterable[Partition]
    """The new and changed documents, tagged and in order. Read these before the other fields."""
    stale: list[bytes]
    """In order, the start and the end of each range of tags whose documents may have changed."""
    cursor: dict[str, Any]
    """What to ask with next time."""
    reason: str | None = None
    """If the partitions hold the whole source, why they must."""


class Follower(Protocol):
    """A source that can say what has changed."""

    needs_filtering: bool
    """Whether its documents have yet to be tested against the job's query."""

    def changes(self, cursor: dict[str, Any] | None) -> AbstractContextManager[Changes]: ...

    def settle(self, is_committed: bool) -> None:
        """Is told whether the target has committed the latest cursor."""


class MergeRule(NamedTuple):
    on: tuple[str, ...] = ("_id",)
    """The fields that must be equal for a new document to match an old one."""
    unmatched: str = "insert"
    """What to do with a new document that matches no old one: insert, discard or fail."""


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


class Target(Located, Protocol):
    """A collection or a folder that can take the results of a job or a pipeline."""

    def check(self, rule: MergeRule | None = None) -> None:
        """Refuse a target that can take no results, before the job runs."""

    def is_empty(self) -> bool: ...

    def has_finished(self, job_id: JobId) -> bool:
        """Say whether this job has been committed here. Raise if another job used its id."""

    def write(self, blocks: Iterable[bytes], commit: Commit) -> None:
        """Store blocks of BSON documents."""


class Catalog(NamedTuple):
    """A database, in which a pipeline finds the other collections that it names."""

    name: str
    collection_names: Callable[[], list[str]]
    source: Callable[[str], Source]
    target: Callable[[str], Target]
    sibling: Callable[[str], "Catalog"]
    """Gives another database on the same server."""


def refuse_emptying(source: Source, target: Target) -> None:
    """Raise if a job with no results is about to empty `target` because `source` is missing."""
    if not source.exists() and not target.is_empty():
        raise refusal(
            f"the source {source.name!r} is missing or used up, so this job would empty "
            f"{target.name!r}; check the source, or drop the target if that is meant",
            codes.NAMESPACE_NOT_FOUND,
        )
