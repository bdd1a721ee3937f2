"""Writes of every kind, one after another, until it is killed. It reports each that it ends."""

import asyncio
import itertools
import os
import traceback
from contextlib import ExitStack, asynccontextmanager, suppress

import docstore
from docstore import emit

BATCH = 50
KINDS = 15


def by_batch(this):
    emit(this.n % 7, 1)


def by_last_digit(this):
    emit(this._id % 10, this.v)


def total(key, values):
    return sum(values)


def transfer(db, step):
    db.accounts.update_one({"_id": "from"}, {"$inc": {"balance": -step}}, upsert=True)
    with suppress(KeyError), db.transaction():
        db.accounts.delete_many({})
        raise KeyError
    db.accounts.update_one({"_id": "to"}, {"$inc": {"balance": step}}, upsert=True)


def begun_in_a_helper(db):
    transaction = db.transaction()
    transaction.__enter__()
    return transaction


@asynccontextmanager
async def wrapped(db):
    with db.transaction():
        yield


async def transfer_in_a_task(db, step):
    async with wrapped(db):
        transfer(db, step)
        await asyncio.sleep(0.001)
        transfer(db, 1)


def write(db, step, incremental=True):
    """Each kind is one commit."""
    lap, kind = divmod(step, KINDS)
    match kind:
        case 0:
            db.c.insert_many({"n": n, "step": step, "tags": [n, -step]} for n in range(BATCH))
        case 1:
            db.c.update_many(
                {}, {"$set": {"touched": step}, "$push": {"tags": {"$each": [step], "$slice": -3}}}
            )
        case 2:
            db.c.create_index([("n", 1), ("step", 1)], unique=True, name="built")
        case 3 | 4 | 5:
            mode = ("replace", "merge", "reduce")[kind - 3]
            db.c.map_reduce(by_batch, total, {mode: mode}, finalize=lambda key, n: n + step)
        case 6:
            db.c.delete_many({"step": {"$lt": step - 40}})
        case 7:
            with db.transaction():
                db.c.drop_index("built")
                db.log.insert_one({"_id": step})
        case 8:
            transaction = begun_in_a_helper(db)
            transfer(db, step)
            transaction.__exit__(None, None, None)
        case 9:
            with ExitStack() as stack:
                stack.enter_context(db.transaction())
                transfer(db, step)
        case 10:
            asyncio.run(transfer_in_a_task(db, step))
        case 11:  # `wide` has a column copy, which every few of these steps make anew.
            db.wide.update_many({"_id": {"$mod": [40, lap % 40]}}, {"$inc": {"v": step}})
        case 12:  # Some documents stay for good, so that no chunk is ever empty.
            with db.transaction():
                db.wide.delete_many({"_id": {"$mod": [100, lap % 100]}, "k": {"$ne": 0}})
                db.wide.insert_many(
                    {"_id": lap * 100 + n + 10_000, "k": n, "v": n} for n in range(BATCH)
                )
        case 13:
            db.wide.map_reduce(by_last_digit, total, "followed", incremental=incremental)
        case 14:
            group = {"$group": {"_id": "$n", "last": {"$max": "$step"}}}
            db.c.aggregate([group, {"$out": "latest"} if step % 2 else {"$merge": "latest"}])


def in_a_child(action):
    if (child := os.fork()) == 0:
        try:
            action()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)  # With the file still open.
    return child


def write_on(path, first, reporting):
    """One step in four is a forked child's, whose parent closes the file at the same time."""

    def take_the_step(db):
        write(db, step)
        reporting.send(step)

    def take_it_as_a_child():
        take_the_step(db if step % 8 else docstore.connect(path))

    os.setpgrp()
    db = docstore.connect(path)
    reporting.send("ready")
    for step in itertools.count(first):
        if step % 4:
            take_the_step(db)
        else:
            child = in_a_child(take_it_as_a_child)
            db.close()
            assert os.waitpid(child, 0)[1] == 0
            db = docstore.connect(path)
