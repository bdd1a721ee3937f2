"""Writes of every kind, one after another, until it is killed. It prints each that it finishes."""

import sys

import docstore
from docstore import emit

BATCH = 50


def by_batch(this):
    emit(this.n % 7, 1)


def total(key, values):
    return sum(values)


def write(db, step):
    """Each kind is one commit."""
    match step % 8:
        case 0:
            db.c.insert_many({"n": n, "step": step, "tags": [n, -step]} for n in range(BATCH))
        case 1:
            db.c.update_many(
                {}, {"$set": {"touched": step}, "$push": {"tags": {"$each": [step], "$slice": -3}}}
            )
        case 2:
            db.c.create_index([("n", 1), ("step", 1)], unique=True, name="built")
        case 3 | 4 | 5:
            mode = ("replace", "merge", "reduce")[step % 8 - 3]
            db.c.map_reduce(by_batch, total, {mode: mode}, finalize=lambda key, n: n + step)
        case 6:
            db.c.delete_many({"step": {"$lt": step - 40}})
        case 7:
            with db.transaction():
                db.c.drop_index("built")
                db.log.insert_one({"_id": step})


if __name__ == "__main__":
    with docstore.connect(sys.argv[1]) as database:
        print("ready", flush=True)
        for number in range(int(sys.argv[2]), sys.maxsize):
            write(database, number)
            print(number, flush=True)
