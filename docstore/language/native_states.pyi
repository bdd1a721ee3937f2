from collections.abc import Callable, Iterable, Iterator
from typing import Self

from docstore.language.accumulator_states import Start, State
from docstore.language.values import Array, Doc, Number

class Sum:
    count: int
    def add(self, values: Array) -> None: ...
    def merge(self, later: Self) -> None: ...
    def result(self) -> Number: ...

Average: Start
Extreme: Callable[[bool], State]
First: Start
Last: Start
Pushed: Start

def result_of(start: Start, values: Array) -> object: ...
def saved_states(starts: tuple[Start, ...], rows: Iterable[object]) -> object: ...
def group_documents(
    names: tuple[str, ...],
    starts: tuple[Start, ...],
    groups: Iterable[tuple[object, Iterable[object]]],
) -> Iterator[Doc]: ...
