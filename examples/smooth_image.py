"""Smooth an image: each pixel becomes the mean of those around it."""

from statistics import fmean

import docstore
from docstore import emit

HEIGHT, WIDTH = 5, 6


def map(this):
    for x, brightness in enumerate(this.pixels):
        for near_y in range(max(this.y - 1, 0), min(this.y + 2, HEIGHT)):
            for near_x in range(max(x - 1, 0), min(x + 2, WIDTH)):
                emit([near_y, near_x], brightness)


pixels = docstore.scan("fixtures/image.jsonl").map_reduce(map, lambda place, near: fmean(near))
image = [[each["value"] for each in pixels[y * WIDTH :][:WIDTH]] for y in range(HEIGHT)]
for row in image:
    print(*(f"{brightness:3.0f}" for brightness in row))
