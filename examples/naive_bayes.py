"""Train a naive Bayes classifier on labelled messages."""

import math
from collections import Counter
from functools import partial

import docstore
from docstore import emit


def train(label, texts):
    return {
        "messages": len(texts),
        "words": Counter(word for text in texts for word in text.split()),
    }


trained = docstore.scan("fixtures/messages.jsonl").map_reduce(
    lambda this: emit(this.label, this.text), train
)
model = {each["_id"]: each["value"] for each in trained}
vocabulary = {word for each in model.values() for word in each["words"]}


def log_odds(label, text):
    words = model[label]["words"]
    chances = ((words[word] + 1) / (words.total() + len(vocabulary)) for word in text.split())
    return math.log(model[label]["messages"]) + sum(map(math.log, chances))


for text in "win free tea", "the ferry at noon":
    print(text, "->", max(model, key=partial(log_odds, text=text)))
