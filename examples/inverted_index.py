"""List the lines on which each word stands."""

import re

import docstore
from docstore import emit


def map(this):
    for word in set(re.findall(r"[a-z']+", this.text.lower())):
        emit(word, this.line)


results = docstore.scan("fixtures/story.txt").map_reduce(map, lambda word, lines: list(lines))
for each in results:
    print(each)
