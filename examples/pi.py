"""Estimate π by throwing darts, with a seed for each batch."""

import random
from statistics import fmean

import docstore
from docstore import emit

DARTS = 10_000


def throw(this):
    draw = random.Random(this.seed).random
    emit("pi", 4 * sum(draw() ** 2 + draw() ** 2 < 1 for _ in range(DARTS)) / DARTS)


[result] = docstore.scan({"seed": n} for n in range(40)).map_reduce(
    throw, lambda key, estimates: fmean(estimates)
)
print(result["value"])
