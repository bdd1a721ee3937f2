#!/usr/bin/env python3
import sys

for line in sys.stdin:
    print("reporter:counter:story,lines,1", file=sys.stderr)
    for word in line.split():
        print(word, 1, sep="\t")
