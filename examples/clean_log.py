"""Parse a web server's log, dropping images and counting broken lines."""

import re

import docstore
from docstore import counter, emit

ENTRY = re.compile(r'(?P<host>\S+) \[\S+\] "GET (?P<path>\S+)" (?P<status>\d+)')


def map(this):
    if not (entry := ENTRY.fullmatch(this.text)):
        counter("broken")
    elif not entry["path"].endswith(".png"):
        emit(this.line, entry.groupdict())


response = docstore.scan("fixtures/access.log").map_reduce(map, None, full_response=True)
print(*response["results"], response["counters"], sep="\n")
