"""Objects at URLs, through the `remote` extra. A URL may hold a secret, and so is never shown."""

import hashlib
import io
import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import IO, Any, TypeVar
from urllib.parse import SplitResult, urlsplit

from docstore.backends.files.snapshots import Ranges, Snapshot
from mapreduce.errors import BadInput, refusal

T = TypeVar("T")

_REQUEST_BYTES = 256 * 1024
# What the stores call the thing that changes with an object's contents, the surest first.
_VERSIONS = ("ETag", "etag", "generation", "Last-Modified", "mtime", "modify", "created")


def is_url(pattern: str) -> bool:
    return "://" in pattern


@dataclass(frozen=True)
class Url:
    _text: str

    def __post_init__(self) -> None:
        if not _is_well_formed(self._text):
            raise refusal(
                "the URL cannot be read; write scheme://host/path, with any user, password or @ "
                "escaped by urllib.parse.quote"
            )

    @property
    def _parts(self) -> SplitResult:
        return urlsplit(self._text)

    @property
    def name(self) -> str:
        """The URL without its user, password and query."""
        parts = self._parts
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def __repr__(self) -> str:
        return self.name

    @property
    def can_be_listed(self) -> bool:
        """A web server has no listing but the links in its pages."""
        return self._parts.scheme not in ("http", "https") and not self._parts.query

    def with_path(self, change: Callable[[str], str]) -> "Url":
        return Url(self._parts._replace(path=change(self._parts.path)).geturl())

    def call(self, action: Callable[[Any, str], T]) -> T:
        """Give `action` the file system and the path. An error has no other chained to it."""
        try:
            import fsspec

            if self._parts.scheme not in {*fsspec.registry, *fsspec.available_protocols()}:
                raise BadInput(
                    self.name, "no store of files has that scheme; try s3:// or https://"
                )
            files, path = fsspec.url_to_fs(self._text, use_listings_cache=False)
            return action(files, path)
        except ImportError as error:
            failure = refusal(
                f"{self.name} needs the remote extra, pip install 'docstore[remote]', and for a "
                f"store other than S3 or the web, fsspec's package for it ({error})"
            )
        except BadInput as error:
            failure = error
        except Exception as error:  # Each store's library has errors of its own.
            cause = f"it cannot be read ({self._told(error)}); check the URL and the credentials"
            failure = BadInput(self.name, cause)
        raise failure

    def _told(self, error: BaseException) -> str:
        """A library may quote any part of a URL, in any spelling, or one it was redirected to."""
        error = error.__cause__ or error
        kind = type(error).__name__
        return re.sub(r"\?\S+", "", f"{kind}: {error}") if self._text == self.name else kind


def _is_well_formed(text: str) -> bool:
    """Where a password has a bare / in it, the rest of it would be taken for the path."""
    try:
        parts = urlsplit(text)
        has_login = parts.port is not None or "@" in parts.netloc
    except ValueError:
        return False
    is_plain = re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", text) and "://" not in parts.path
    return bool(is_plain) and not (has_login and "@" in parts.path + parts.fragment)


@dataclass(frozen=True)
class RemoteFile(Snapshot):
    """After each request for a range, the object must still be of the version that was noted."""

    url: Url
    path: str = field(repr=False)
    version: object

    @property
    def identity(self) -> object:
        """Two URLs may differ only in their queries, which their names leave out."""
        return self.name if self.url.can_be_listed else self.url

    @property
    def stamp(self) -> str | None:
        """A digest, since it must tell one query from another, and a query may be a secret."""
        if self.version == (self.size, None):
            return None
        return hashlib.sha256(repr((self.path, self.version)).encode()).hexdigest()

    def open(self, with_appended: bool = False) -> IO[bytes]:
        return io.BufferedReader(Ranges(self._fill, self.size, lambda: None), _REQUEST_BYTES)

    def _fill(self, buffer: memoryview, offset: int) -> None:
        def fetch(files: Any, _: str) -> None:
            try:
                with files.open(self.path, "rb", cache_type="none", size=self.size) as file:
                    file.seek(offset)
                    buffer[:] = file.read(len(buffer))
            except ValueError:
                cause = "its server does not send ranges of bytes; download it, or pipe it in"
                raise BadInput(self.name, cause) from None
            finally:
                self._check(files)

        self.url.call(fetch)

    def _check(self, files: Any) -> None:
        if (about := _about(files, self.path)) is None or _version(about) != self.version:
            cause = "it was replaced or removed while it was being read; read it again, or a copy"
            raise BadInput(self.name, cause)

    def beside(self, name: str) -> "RemoteFile | None":
        def moved(path: str) -> str:
            return posixpath.join(posixpath.dirname(path), name)

        if not self.url.can_be_listed:
            url = self.url.with_path(moved)
            return url.call(lambda files, path: _noted(url, url.name, path, _about(files, path)))
        path = moved(self.path)
        about = self.url.call(lambda files, _: _about(files, path))
        return _noted(self.url, moved(self.name), path, about)


def _about(files: Any, path: str) -> Mapping[str, Any] | None:
    try:
        return dict(files.info(path))
    except FileNotFoundError:
        return None


def _version(about: Mapping[str, Any]) -> object:
    return about["size"], next(filter(None, map(about.get, _VERSIONS)), None)


def _noted(url: Url, name: str, path: str, about: Mapping[str, Any] | None) -> RemoteFile | None:
    if about is None or about["type"] != "file" or path.endswith("/"):
        return None
    if about["size"] is None:
        raise BadInput(name, "its server does not give its size; download it, or pipe it in")
    return RemoteFile(name, about["size"], url, path, _version(about))


def objects_at(url: Url) -> list[RemoteFile]:
    """The object at a URL, or all of those under a prefix or a glob, in order of name."""

    def listed(files: Any, path: str) -> list[RemoteFile | None]:
        if not url.can_be_listed:
            return [_noted(url, url.name, path, files.info(path))]
        is_glob = re.search(r"[*\[]", path) is not None
        found = files.glob(path, detail=True) if is_glob else {path: _about(files, path)}
        for folder in [name for name, about in found.items() if about and about["type"] != "file"]:
            found |= files.find(folder, detail=True)
        store = url.name.rstrip("/").removesuffix(path.rstrip("/"))
        names = sorted(found, key=lambda name: name.split("/"))
        return [_noted(url, store + name, name, found[name]) for name in names]

    return list(filter(None, url.call(listed)))
