from datetime import date

import pytest
from langchain_core.messages import AIMessage, AIMessageChunk

from amaze.protocol import tokens


@pytest.mark.parametrize(
    "token",
    [
        AIMessageChunk(content="bee"),
        AIMessageChunk(content=[{"type": "text", "text": "é"}], response_metadata={"n": {1: 2.5}}),
        AIMessageChunk(content="", tool_call_chunks=[{"name": "f", "args": "{", "id": "1"}]),
    ],
)
def test_token_of_plain_data_comes_back_equal(token):
    source, copy = tokens.unpack(tokens.pack("source", token))
    assert (source, copy, copy.model_fields_set) == ("source", token, token.model_fields_set)
    assert (copy + copy) == (token + token)


@pytest.mark.parametrize(
    "token",
    [
        AIMessage(content="whole"),
        AIMessageChunk(content="", response_metadata={"pair": (1, 2)}),
        AIMessageChunk(content="", additional_kwargs={"day": date(2026, 1, 1)}),
        AIMessageChunk(content="", unlisted=1),
        AIMessageChunk(content="\ud800"),
        AIMessageChunk(content="x" * 100_000),
    ],
)
def test_other_tokens_are_left_to_the_codec(token):
    assert tokens.pack("source", token) is None
