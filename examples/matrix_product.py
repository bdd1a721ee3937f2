"""Multiply two sparse matrices, in two steps."""

import docstore
from docstore import emit


def by_inner_index(this):
    emit(this.column if this.matrix == "A" else this.row, this)


def products(index, cells):
    left, right = ([cell for cell in cells if cell.matrix == name] for name in "AB")
    return [[a.row, b.column, a.entry * b.entry] for a in left for b in right]


def by_cell(this):
    for row, column, product in this.value:
        emit([row, column], product)


terms = docstore.scan("fixtures/matrices.jsonl").step(by_inner_index, products)
results = terms.map_reduce(by_cell, lambda cell, parts: sum(parts))
for each in results:
    print(each)
