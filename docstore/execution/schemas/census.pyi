from collections.abc import Collection

from docstore.execution.schemas.shapes import Shape
from docstore.language.paths import Path
from mapreduce.native import Document

class Census:
    def __init__(self, folded: Collection[Path]) -> None: ...
    def add(self, documents: list[Document]) -> None: ...
    def shape(self) -> Shape: ...
