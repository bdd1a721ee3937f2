"""The first documents of a collection or a cursor, as a table for a notebook."""

from collections.abc import Iterable
from html import escape
from itertools import islice
from typing import Final

from docstore.language.values import Doc
from docstore.syntax.cells import flattened, short_text_of

ROWS_READ: Final = 11
"""One more than are shown, to tell whether there are more."""
_COLUMNS: Final = 50
_CHARACTERS: Final = 200


def html_table(documents: Iterable[Doc]) -> str:
    rows = [dict(flattened(each)) for each in islice(documents, ROWS_READ)]
    shown = rows[: ROWS_READ - 1]
    names = list(dict.fromkeys(name for row in shown for name in row))
    notes = [f"The first {len(shown)} documents."] if len(rows) > len(shown) else []
    if len(names) > _COLUMNS:
        notes.append(f"The first {_COLUMNS} of {len(names):,} fields.")
    head = _row("th", names[:_COLUMNS])
    body = "".join(_row("td", (row.get(name, "") for name in names[:_COLUMNS])) for row in shown)
    # Jupyter would take what stands between two dollar signs for mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<table><thead>{head}</thead><tbody>{body}</tbody></table>"
        f"<p>{' '.join(notes) if rows else 'No documents.'}</p></div>"
    )


def _row(tag: str, values: Iterable[object]) -> str:
    cells = (f"<{tag}>{escape(short_text_of(each, _CHARACTERS))}</{tag}>" for each in values)
    return f"<tr>{''.join(cells)}</tr>"
