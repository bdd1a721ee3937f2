"""Fixtures for a real MongoDB, and for mongomock."""

import os
import re
import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import mongomock
import pytest
from pymongo import MongoClient

import docstore
from tests.support import eventually

MONGOD = Path(__file__).parent.parent / "scripts" / "mongod"
# The test that first wants a server may have changed HOME or TMPDIR, which the script reads.
ENVIRONMENT = dict(os.environ)


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@contextmanager
def started(*options):
    port = str(free_port())
    start = subprocess.run(
        [MONGOD, "start", port, "--noscripting", *options],
        capture_output=True,
        text=True,
        env=ENVIRONMENT,
    )
    if start.returncode:
        unavailable(f"set MONGODB_URI, or install micromamba to start one: {start.stderr[-200:]}")
    try:
        yield start.stdout.strip()
    finally:
        subprocess.run([MONGOD, "stop", port], check=True, env=ENVIRONMENT)


def await_primary(client):
    eventually(lambda: client.admin.command("hello")["isWritablePrimary"], 120)


def initiate(uri):
    """Make a server that was started with `--replSet rs0` the primary of a set of one."""
    members = [{"_id": 0, "host": urlsplit(uri).netloc}]
    # No test cuts the power, so no write need wait for the disk.
    config = {"_id": "rs0", "members": members, "writeConcernMajorityJournalDefault": False}
    with MongoClient(uri, directConnection=True) as client:
        client.admin.command("replSetInitiate", config)
        await_primary(client)
        concern = {"w": 1, "wtimeout": 0}
        client.admin.command("setDefaultRWConcern", defaultWriteConcern=concern)


@pytest.fixture(scope="session")
def own_server_uri():
    """A replica set that no other process uses, so that a test may disturb it."""
    with started("--replSet", "rs0", "--setParameter", "enableTestCommands=1") as uri:
        initiate(uri)
        yield uri


@pytest.fixture(scope="session")
def server_uri(request):
    return os.environ.get("MONGODB_URI") or request.getfixturevalue("own_server_uri")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Send the tests that need a server to one of xdist's workers, so that only one starts it."""
    if "MONGODB_URI" in os.environ:
        return
    for item in items:
        # A test that asks for one by a parameter has that in its name.
        if "server_uri" in item.fixturenames or re.search("server|database_uri", item.name):
            item.add_marker(pytest.mark.xdist_group("server"))


@pytest.fixture(scope="session")
def client(server_uri):
    with MongoClient(server_uri) as connected:
        yield connected


@contextmanager
def empty_database(server_uri, client):
    name, parts = f"docstore_test_{uuid.uuid4().hex}", urlsplit(server_uri)
    query = parts.query
    if parts.username and "authsource" not in query.lower():
        query = "&".join(filter(None, [query, f"authSource={parts.path[1:] or 'admin'}"]))
    yield parts._replace(path=f"/{name}", query=query).geturl()
    client.drop_database(name)


@pytest.fixture
def database_uri(server_uri, client):
    """The URI of an empty database."""
    with empty_database(server_uri, client) as uri:
        yield uri


@pytest.fixture
def server(database_uri):
    with docstore.connect(database_uri) as database:
        yield database


@pytest.fixture
def mock():
    return docstore.connect(mongomock.MongoClient().shop)


@pytest.fixture(params=["db", "server", "mock"])
def backend(request):
    """An empty database of each kind."""
    return request.getfixturevalue(request.param)


if __name__ == "__main__":
    initiate(sys.argv[1])
