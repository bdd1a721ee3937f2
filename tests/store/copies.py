"""What the tests of the column copy, of old files and of failed writes share."""

import ctypes
import os
from pathlib import Path

import bson

from tests.support import by_key, total

CHUNK = 4096
FORMATS = Path(__file__).parents[2] / "fixtures" / "formats"


def contents(db):
    """Every collection's documents and indexes. The ids in `c` are made anew by each insert."""
    return {
        name: (
            list(db[name].find({}, {"_id": False} if name == "c" else None)),
            db[name].index_information(),
        )
        for name in db.list_collection_names()
    }


def source_of(collection):
    return collection.map_reduce(by_key, total, explain=True)["source"]


def projected(collection, wanted):
    gather = {"$group": {"_id": None, "all": {"$push": "$$ROOT"}}}
    return [
        each for row in collection.aggregate([{"$project": wanted}, gather]) for each in row["all"]
    ]


def check_columns(collection, names):
    """A pipeline reads the columns, and `find` the rows. Types and the order of fields count."""
    wanted = dict.fromkeys(names, 1)
    scanned, found = projected(collection, wanted), collection.find({}, wanted)
    assert bson.encode({"all": scanned}) == bson.encode({"all": list(found)})


def obey_permissions():
    drop_from_bounding_set, override_permissions = 24, 1
    if os.geteuid() == 0:
        ctypes.CDLL(None).prctl(drop_from_bounding_set, override_permissions)
