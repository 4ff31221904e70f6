"""Handlers that embed one text with a small ONNX model, alone or in a batch."""

import os
from collections.abc import Iterator

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType

from amaze import batched, lifespan, remote

MODEL = "Xenova/all-MiniLM-L6-v2"

models: dict[str, TextEmbedding] = {}


@lifespan
def model() -> Iterator[None]:
    TextEmbedding.add_custom_model(
        MODEL, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=MODEL), dim=384
    )
    models[MODEL] = TextEmbedding(MODEL)
    yield
    models.clear()


def embed(texts: list[str]) -> list[list[float]]:
    return [vector.tolist() for vector in models[MODEL].embed(texts)]


def embed_alone(text: str) -> list[float]:
    return embed([text])[0]


remote(embed_alone, graph_id="embedding", name="in_turn")
remote(embed_alone, graph_id="embedding", name="on_threads")
embed_together = batched()(embed)


@remote(graph_id="embedding")
async def in_batches(text: str) -> list[float]:
    return await embed_together(text)  # type: ignore[no-any-return]
