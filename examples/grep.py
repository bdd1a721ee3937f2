"""Find the lines that match a pattern, with no reduce."""

import re

import docstore
from docstore import emit


def map(this):
    if re.search(r"\b(fog|bell)\b", this.text):
        emit(this.line, this.text)


results = docstore.scan("fixtures/story.txt").map_reduce(map, None)
for each in results:
    print(each)
