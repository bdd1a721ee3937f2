"""A server's URI, which may hold a password and so is never shown."""

import re
from dataclasses import dataclass, field
from typing import Any

from pymongo import MongoClient
from pymongo.database import Database
from pymongo.errors import ConfigurationError, InvalidName, InvalidURI

from docstore.language.values import Doc

SCHEMES = ("mongodb://", "mongodb+srv://")
_AT_IN_AN_OPTION = re.compile(r"[^@]*//[^@]*/[^@]*\?[^@]*=[^/]*")


def is_uri(text: str) -> bool:
    """True of a misspelt URI too: taken for a path, its password would be quoted in an error."""
    return "://" in text or re.match(r"\s*mongo[\w+]*:", text, re.IGNORECASE) is not None


@dataclass(frozen=True)
class Address:
    uri: str = field(repr=False)
    is_from_connect: bool = field(default=False, compare=False)
    """Whether its client was made for one database, and so is closed with that."""

    def database(self) -> Database[Doc]:
        """Make a client, which connects when first used, and give the URI's database."""
        client = self.client()
        try:
            return client.get_default_database()
        except ConfigurationError:
            client.close()
            raise ConfigurationError(
                "the URI names no database; add one after the host, as in mongodb://host/shop"
            ) from None

    def client(self, *args: Any, **options: Any) -> MongoClient[Doc]:
        if not self.uri.startswith(SCHEMES):
            raise InvalidURI(f"a URI must start with {' or '.join(SCHEMES)}")
        has_login = "@" in self.uri
        authority = re.split("[/?]", self.uri)[2]
        if has_login and "@" not in authority and not _AT_IN_AN_OPTION.fullmatch(self.uri):
            raise _unreadable()  # The user would be taken for a host, and the password for a path.
        try:
            return MongoClient(self.uri, *args, **options)
        except (InvalidURI, InvalidName, ValueError) as error:
            # PyMongo quotes the part that it stumbled on, which may be a piece of the password.
            failure = _unreadable() if has_login else InvalidURI(str(error))
        raise failure


def _unreadable() -> InvalidURI:
    return InvalidURI(
        "the URI cannot be read; write mongodb://user:password@host:port/database, with the user "
        "and password escaped by urllib.parse.quote_plus"
    )
