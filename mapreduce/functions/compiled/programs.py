"""Run a compiled function over a task's input, and hand back what it gives up on."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Final, NamedTuple

from mapreduce.data.partitions import PIECE_BYTES, SMALLEST_DOCUMENT, Batch, Piece
from mapreduce.native import Collector, Groups
from mapreduce.native.fields import Fields
from mapreduce.native.machine import Form, Machine, Program
from mapreduce.native.machine.tree import Node
from mapreduce.shuffle.tasks import Task

Group = tuple[Any, Any]

# Handing one input back costs about as much as interpreting ten, so a task stops trying when it has
# handed back more than a few, and more than this share.
_FEW: Final = 16
_SHARE: Final = 1 / 16


class Reduced(NamedTuple):
    """Keys with their reduced values, as a program has encoded them."""

    block: bytes
    keys: int


class Compiled:
    def __init__(self, tree: Node, fields: Fields, program: Program | None = None) -> None:
        self._tree, self._program = tree, program
        self.fields = fields
        """Those that a map reads."""

    def __reduce__(self) -> tuple[object, ...]:
        return Compiled, (self._tree, self.fields)

    def map(
        self, pieces: Iterable[Piece | Batch], pairs: Collector, task: Task
    ) -> Iterator[Piece | Batch]:
        """Emit into `pairs`, and yield in their turn the documents that the interpreter gets."""
        machine, mapped, handed_back = self._machine(task), 0, 0
        for piece in pieces:
            if isinstance(piece, Batch):
                yield piece
                continue
            task.check()
            offset = index = 0
            while offset < len(piece.data) and _is_worth_trying(mapped, handed_back):
                pairs.tag_with(piece.tags, index)
                count, offset = machine.map(piece.data, offset, pairs)
                mapped, index = mapped + count, index + count
                if offset < len(piece.data):
                    declared = int.from_bytes(piece.data[offset : offset + 4], "little")
                    size = max(declared, SMALLEST_DOCUMENT)  # A damaged document may declare less.
                    yield piece.part(piece.data[offset : offset + size], index)
                    handed_back, index, offset = handed_back + 1, index + 1, offset + size
            if offset < len(piece.data):
                yield piece.part(piece.data[offset:], index)
        task.tally.counts["input"] += mapped
        task.tally.counters.update(machine.counted())

    def reduce(
        self, groups: Groups, form: Form, task: Task, block_bytes: int = PIECE_BYTES
    ) -> Iterator[Reduced | Iterable[Group]]:
        """Yield results in key order, and between them the groups that are for the interpreter."""
        machine, reduced, handed_back = self._machine(task), 0, 0
        while _is_worth_trying(reduced, handed_back):
            task.check()
            block, count, has_given_up = machine.reduce(groups, form, block_bytes)
            reduced, handed_back = reduced + count, handed_back + has_given_up
            if count:
                yield Reduced(block, count)
            if has_given_up:
                yield _counted(islice(groups, 1), task)
            elif not count:
                break
        else:
            yield _counted(groups, task)
        task.tally.counters.update(machine.counted())

    def _machine(self, task: Task) -> Machine:
        self._program = self._program or Program(self._tree)
        return Machine(self._program, task.scratch.memory // 2, task.check)


def _counted(groups: Iterable[Group], task: Task) -> Iterator[Group]:
    for group in groups:
        task.tally.counts["keys handed back"] += 1
        yield group


def _is_worth_trying(done: int, handed_back: int) -> bool:
    return handed_back <= _FEW + done * _SHARE
