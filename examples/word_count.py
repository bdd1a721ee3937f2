"""Count words, then sort them by frequency."""

import re

import docstore
from docstore import emit


def map(this):
    for word in re.findall(r"[a-z']+", this.text.lower()):
        emit(word, 1)


counts = docstore.scan("fixtures/story.txt").step(map, lambda word, ones: sum(ones))
results = list(counts.find().sort([("value", -1), ("_id", 1)]))
for each in results:
    print(each)
