"""Fixtures for an application's tests. pytest loads this in every run, so it imports nothing."""

from collections.abc import Iterator

import pytest

import docstore


@pytest.fixture
def docstore_client() -> Iterator["docstore.MongoClient"]:
    """A temporary client, whose databases are gone after the test."""
    with docstore.MongoClient() as client:
        yield client


@pytest.fixture
def docstore_db(docstore_client: "docstore.MongoClient") -> "docstore.Database":
    """The database "test" of `docstore_client`."""
    return docstore_client.test
