"""Blobs: large values, which travel beside a message under the hash of their content.

While any call of a process holds one, the others reuse it. So a document that goes to 500 calls
is hashed, fetched and decoded once.
"""

import hashlib
from weakref import WeakValueDictionary

LARGE = 64 * 1024


class Blob:
    """A large text or bytes. It refers to the state's own object, and so takes no more memory."""

    def __init__(self, digest: str, value: str | bytes) -> None:
        self.digest = digest
        self.value = value
        self.size = len(value)

    @property
    def data(self) -> bytes:
        return _encoded(self.value)

    @property
    def text(self) -> str:
        if isinstance(value := self.value, bytes):
            self.value = value = value.decode(errors="surrogatepass")
        return value


_by_digest: WeakValueDictionary[str, Blob] = WeakValueDictionary()
_by_identity: WeakValueDictionary[int, Blob] = WeakValueDictionary()


def share(value: str | bytes) -> Blob:
    blob = _by_identity.get(id(value))
    if blob is None or blob.value is not value:
        data = _encoded(value)
        blob = _by_identity[id(value)] = Blob(hashlib.sha256(data).hexdigest(), value)
        blob.size = len(data)
        _by_digest.setdefault(blob.digest, blob)
    return blob


def held(digest: str) -> Blob | None:
    return _by_digest.get(digest)


def received(digest: str, data: bytes) -> Blob:
    return _by_digest.setdefault(digest, Blob(digest, data))


def _encoded(value: str | bytes) -> bytes:
    return value.encode(errors="surrogatepass") if isinstance(value, str) else value
