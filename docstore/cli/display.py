"""Send a command's results to a person, or to a file or pipe."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice

from docstore.cli.inputs import Flags
from docstore.cli.messages import say
from docstore.cli.output_files import writing
from docstore.language.values import Doc

_SHOWN_ROWS = 100


@contextmanager
def showing(flags: Flags, plot: bool = False) -> Iterator[Callable[[Iterable[Doc]], None]]:
    """Give a function that shows results: as a table on a terminal, and otherwise as data."""
    is_for_a_person = flags.output is None and sys.stdout.isatty()
    with writing(flags.output) as write:

        def show(documents: Iterable[Doc]) -> None:
            rest = iter(documents)
            first = list(islice(rest, _SHOWN_ROWS))
            if not is_for_a_person:
                write(chain(first, rest))
            if first and (is_for_a_person or plot):
                from docstore.cli.tables import print_table  # A pipe need not wait for rich.

                print_table(first, plot, stderr=not is_for_a_person)
                if more := sum(1 for _ in rest):
                    say(f"and {more:,} more; to get them all, use -o FILE or a pipe")

        yield show
