"""Cluster points, until the centres stay put."""

import math
from statistics import fmean

import docstore
from docstore import emit


def nearest(this):
    point = [this.x, this.y]
    emit(min(centres, key=lambda centre: math.dist(centre, point)), point)


def middle(centre, points):
    return [fmean(axis) for axis in zip(*points, strict=True)]


points = docstore.scan("fixtures/points.jsonl")
before, centres = None, [[each["x"], each["y"]] for each in points.find(limit=3)]
while centres != before:
    before, centres = centres, sorted(each["value"] for each in points.map_reduce(nearest, middle))
print(centres)
