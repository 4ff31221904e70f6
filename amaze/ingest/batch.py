"""Stores all the sources that the project file lists, and goes on past one that fails."""

import sys
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from amaze.ingest import sources
from amaze.ingest.index import Index
from amaze.spec.parse.config import ProjectFile
from amaze.spec.runtime.retrieval import Store


class Totals(NamedTuple):
    sources: int
    stored: int
    chunks: int
    new_chunks: int


def store_all(settings: ProjectFile, root: Path) -> Totals:
    """Show the progress, and each failure, on stderr."""
    place, embedding = settings.vector_store, settings.models.embedding
    store = Store(
        place.collection, *embedding.choose(), embedding.dimensions, place.url, place.path
    )
    found = sources.find(settings.ingestion.urls + settings.ingestion.files, root)
    counts = []
    with store.open() as client:
        index = Index(store, client, settings.ingestion)
        for source in tqdm(found, desc="Ingesting", unit="source"):
            try:
                counts.append(index.put(source, sources.read(source, root)))
            except sources.SourceError as error:
                tqdm.write(f"{source}: {error}", file=sys.stderr)
    chunks, new = sum(count[0] for count in counts), sum(count[1] for count in counts)
    return Totals(len(found), len(counts), chunks, new)
