from collections.abc import Sequence

from docstore.backends.files.csv.scanner import Scanner

def csv_to_bson(
    rows: Scanner, columns: Sequence[tuple[int, Sequence[str | int], str]], has_decimal_comma: bool
) -> bytes | None: ...
