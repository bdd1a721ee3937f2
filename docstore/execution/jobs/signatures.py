"""Sum up what a job reads, so that a target can tell whether it has seen that job."""

import hashlib
from collections.abc import Sequence
from typing import Any

from docstore.backends.job_ids import Place, Signature
from docstore.backends.seams import Selection, Source
from docstore.execution.arguments import outline
from mapreduce.native import key_bytes


def signature_of(
    mode: str, sources: Sequence[Source], selections: Sequence[Selection], beside: Place
) -> Signature:
    """A source in the database of `beside` goes by its name alone, so the database may move."""
    places = [
        [None if database == beside.database else database, name]
        for database, name in (each.place for each in sources)
    ]
    return Signature(mode, _digest(places), _digest(list(map(_selected, selections))))


def _selected(selection: Selection) -> list[Any]:
    """A sort decides which documents are read only when there is a limit."""
    collation = getattr(selection.collation, "document", selection.collation)
    rules = outline({"query": selection.query, "collation": collation})
    return [_in_name_order(rules), selection.limit, selection.limit and selection.sort]


def _in_name_order(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _in_name_order(value[name]) for name in sorted(value)}
    return list(map(_in_name_order, value)) if isinstance(value, list) else value


def _digest(value: Any) -> str:
    return hashlib.sha256(key_bytes(value)).hexdigest()[:32]
