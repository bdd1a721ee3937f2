"""A job's id, and the signature that tells a repeat of the job from another under the same id."""

from typing import NamedTuple

from mapreduce.errors import refusal


class Place(NamedTuple):
    """Where a source or a target is, in terms that outlast a connection."""

    database: str | None
    name: str


class Signature(NamedTuple):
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
