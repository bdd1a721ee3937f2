#!/usr/bin/env python3
import sys
from itertools import groupby

pairs = (line.split("\t") for line in sys.stdin)
for word, counts in groupby(pairs, lambda pair: pair[0]):
    print(word, sum(int(count) for _, count in counts), sep="\t")
