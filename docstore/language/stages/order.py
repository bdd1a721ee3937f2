"""The stages that order documents, or take some by their place."""

import os
from collections.abc import Callable
from itertools import chain, islice

from docstore.language.operands import checked_count, options_of
from docstore.language.sorts import Sort, compile_sort
from docstore.language.stages.kinds import Context, Documents, InOrder, Keyed, Step, also
from docstore.language.values import Array, Doc, whole
from mapreduce.errors import codes, refusal
from mapreduce.native import Collector


def _sliced(start: int, stop: int | None) -> InOrder:
    return InOrder(lambda documents, _: islice(documents, start, stop), also(), may_stop_early=True)


def skip(operand: object, context: Context) -> list[Step]:
    return [_sliced(checked_count("$skip", operand, least=0), None)]


def limit(operand: object, context: Context) -> list[Step]:
    return [_sliced(0, checked_count("$limit", operand))]


def sort_step(sort: Sort, limit: int | None, pack: Callable[[Doc], object] | None = None) -> Keyed:
    """The one sort, which gives at least the first `limit` documents. Equal ones keep their order.

    With `pack`, what is shuffled and given back is what `pack` makes of each document.
    """

    def feed(documents: Documents, pairs: Collector) -> None:
        for document in sort.candidates(documents, limit):
            pairs.add_encoded(sort.key(document), pack(document) if pack else document)

    return Keyed(
        feed, lambda groups: chain.from_iterable(each for _, each in groups), also(sort.fields)
    )


def sort(operand: object, context: Context) -> list[Step]:
    if not (spec := context.document(operand)):
        raise refusal("name at least one field to sort by", codes.EMPTY_SORT)
    return [sort_step(compile_sort(spec), _wanted_by(context.following))]


def _wanted_by(stages: Array) -> int | None:
    """How many of the first documents these stages read, if they stop."""
    skipped = 0
    for stage in stages:
        match stage:
            case {"$limit": count}:
                return skipped + max(whole(count) or 0, 0)
            case {"$skip": count}:
                skipped += max(whole(count) or 0, 0)
            case {"$project": _} | {"$set": _} | {"$addFields": _} | {"$unset": _}:
                pass
            case _:
                break
    return None


def sample(operand: object, context: Context) -> list[Step]:
    size = checked_count("$sample", options_of("$sample", operand, "size")["size"])
    return [sort_step(Sort(lambda document: os.urandom(8), {}), size), _sliced(0, size)]
