"""Import into a server. All is read before the first write, since the writes cannot be undone."""

import pickle
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from pymongo.database import Database
from pymongo.errors import BulkWriteError, CollectionInvalid, OperationFailure

from docstore.backends.mongodb.failures import explained
from docstore.execution.imports.contents import Listed, Stretches
from docstore.execution.imports.plans import Import, indexes_of
from docstore.language.values import Doc
from mapreduce.data.partitions import Batch
from mapreduce.data.spool import Spool
from mapreduce.errors import BadInput, refusal
from mapreduce.native import plain
from mapreduce.shuffle.tally import skipping


def into_server(database: Database[Doc], job: Import) -> None:
    order = list(job.targets)
    with skipping(job.skipped), explained():
        spool = Spool(
            pickle.dumps((order.index(listed), plain(batch.documents)))
            for listed, batch in _batches(job.read())
            if batch.documents
        )
    with explained():
        if job.drops:
            for name in set(job.targets.values()):
                database.drop_collection(name)
        for listed, name in job.targets.items():
            with suppress(CollectionInvalid):  # It is there already.
                database.create_collection(name, **listed.options)
        sent: Counter[Listed] = Counter()
        for number, documents in map(pickle.loads, spool):
            _insert(database, job, order[number], documents, sent[order[number]])
            sent[order[number]] += len(documents)
        for listed, name in job.targets.items():
            for index in indexes_of(listed):
                try:
                    database.command("createIndexes", name, indexes=[index])
                except OperationFailure as error:
                    job.note_unbuilt(listed, index, error)


def _batches(stretches: Stretches) -> Iterator[tuple[Listed, Batch]]:
    for listed, partitions in stretches:
        yield from ((listed, batch) for each in partitions for batch in each.batches(None))


def _insert(
    database: Database[Doc], job: Import, listed: Listed, documents: list[Doc], earlier: int
) -> None:
    name, refused = job.targets[listed], []
    try:
        database[name].insert_many(documents, ordered=job.skipped is None)
    except BulkWriteError as error:
        if not (refused := error.details["writeErrors"]):
            raise
    for each in refused:
        if job.skipped is None:
            done = job.counts[name] + each["index"]
            raise refusal(
                f"{_place(job, listed, earlier + each['index'])}: {each['errmsg']}; the "
                f"{done:,} document{'s' * (done != 1)} before it stay in {name}"
            )
        job.skipped.skip(BadInput(f"document {earlier + each['index'] + 1:,}", each["errmsg"]))
    job.counts[name] += len(documents) - len(refused)


def _place(job: Import, listed: Listed, number: int) -> str:
    batches = _batches(job.contents.read([listed]))
    places = ((batch, at) for _, batch in batches for at in range(len(batch.documents)))
    with suppress(BadInput):  # The file may have changed since it was read.
        for batch, index in islice(places, number, None):
            return str(batch.origin(index))
    return f"document {number + 1:,}"
