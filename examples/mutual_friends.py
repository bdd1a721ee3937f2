"""Find the friends that each two friends share."""

import docstore
from docstore import emit


def map(this):
    for friend in this.friends:
        emit(sorted([this._id, friend]), set(this.friends))


results = docstore.scan("fixtures/friends.jsonl").map_reduce(
    map, lambda pair, circles: sorted(set.intersection(*circles))
)
for each in results:
    print(each)
