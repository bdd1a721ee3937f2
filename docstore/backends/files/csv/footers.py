"""Leave out the totals and notes below a table, or notice them."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate

from docstore.backends.files.csv.layout import Layout
from docstore.backends.files.stretches import Stretch
from mapreduce.errors import BadInput

_TAIL_BYTES = 64 * 1024
_TOTAL = re.compile(rb'\W*(?:grand )?(?:totals?|sum)[:" ]*', re.IGNORECASE)


def without_footer(
    stretches: Iterable[tuple[Stretch, memoryview]], layout: Layout
) -> Iterator[Stretch]:
    waiting: deque[Stretch] = deque()
    tail = b""
    for stretch, data in stretches:
        waiting.append(stretch)
        tail = (tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        while stretch.start - waiting[0].start - waiting[0].size > _TAIL_BYTES:
            yield waiting.popleft()
    end = _end_of_table(waiting[-1], tail, layout) if waiting else 0
    for stretch in waiting:
        if (size := min(stretch.size, end - stretch.start)) > 0:
            yield replace(stretch, size=size, held=stretch.held and stretch.held[:size])


def _end_of_table(last: Stretch, tail: bytes, layout: Layout) -> int:
    end, mark = last.start + last.size, layout.delimiter.encode()
    lines = tail.splitlines(keepends=True)
    starts = list(accumulate(map(len, lines), initial=end - len(tail)))
    filled = [index for index, line in enumerate(lines) if line.replace(mark, b"").strip()]
    if (count := last.file.options.footer_lines) is not None:
        return starts[filled[-count:][0]] if count and filled else end
    if len(filled) > 2 and len(layout.names) > 1:
        first, *rest = lines[filled[-1]].rstrip(b" \r\n" + mark).lstrip(mark).split(mark)
        stands_apart = filled[-1] - filled[-2] > filled[-2] - filled[-3]
        is_note = stands_apart and not rest and first.count(b'"') % 2 == 0
        is_total = _TOTAL.fullmatch(first) and sum(first + mark in line for line in lines) == 1
        if is_note or is_total:
            raise BadInput(
                last.place(starts[filled[-1]] - last.start),
                "this looks like a total or a note below the table; leave it out with "
                "--footer-lines 1, or keep it with --footer-lines 0",
            )
    return end
