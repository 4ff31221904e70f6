"""The Qdrant collection that `amaze ingest` fills."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from langchain_core.documents import Document

from . import ROOT
from .embeddings import MissingKey, embeddings
from .setup import SetupError, require, say_once

_loading = threading.Lock()


@dataclass(frozen=True)
class Store:
    collection: str
    provider: str
    model: str
    dimensions: int | None = None
    url: str | None = None
    path: str = ".qdrant"
    top_k: int = 4

    @property
    def embeddings(self) -> Any:
        with _loading:
            return embeddings(self.provider, self.model, self.dimensions)

    @contextmanager
    def open(self) -> Iterator[Any]:
        qdrant = require("qdrant_client", "qdrant-client", "ingest")
        if not self.url:
            folder = ROOT / self.path
            folder.mkdir(parents=True, exist_ok=True)
            # A folder allows one client at a time, so threads and workers take turns.
            with (folder / ".turn").open("w") as turn:
                fcntl.flock(turn, fcntl.LOCK_EX)
                with closing(qdrant.QdrantClient(path=str(folder))) as client:
                    yield client
            return
        client = qdrant.QdrantClient(
            url=self.url,
            # For a URL without a port. The client would take 6333 even for https.
            port=443 if self.url.lower().startswith("https:") else 6333,
            api_key=os.environ.get("QDRANT_API_KEY") or None,
            check_compatibility=False,
        )
        try:
            with closing(client):
                yield client
        except qdrant.http.exceptions.ApiException as error:
            raise SetupError(
                f"Qdrant at {self.url} fails: {' '.join(str(error).split())}. Start it, "
                "check QDRANT_API_KEY, or remove vector_store.url to use a folder."
            ) from error

    def has_documents(self, client: Any) -> bool:
        """Raises if they are another model's, as a search would then find nonsense."""
        if not client.collection_exists(self.collection):
            return False
        points, _ = client.scroll(self.collection, limit=1)
        model = points[0].payload.get("model", self.model) if points else self.model
        if model != self.model:
            raise SetupError(
                f"The collection {self.collection} was embedded with {model}, not "
                f"{self.model}. Use that model, or name another collection."
            )
        return bool(points)

    def search(self, query: str) -> list[Document]:
        if not self.url and not (ROOT / self.path).exists():
            return self._nothing()
        try:
            vector = self.embeddings.embed_query(query)
        except MissingKey as error:
            say_once(f"Nothing is retrieved. {error}")
            return []
        with self.open() as client:
            if not self.has_documents(client):
                return self._nothing()
            found = client.query_points(self.collection, vector, limit=self.top_k)
        return [
            Document(one.payload["page_content"], metadata=one.payload["metadata"])
            for one in found.points
        ]

    def _nothing(self) -> list[Document]:
        say_once(f"The collection {self.collection} is empty. Run `amaze ingest`.")
        return []
