import socket
from contextlib import closing
from unittest import mock

import httpx
import pypdf
import pytest
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject
from qdrant_client import QdrantClient

from amaze.ingest import sources


def configure(workspace, provider="openai", name="small", **ingestion):
    models = {"embedding": {"provider": provider, "name": name}}
    workspace.write("configs/config.yaml", {"models": models, "ingestion": ingestion})


def stored():
    with closing(QdrantClient(path=".qdrant")) as client:
        return sorted(
            point.payload["page_content"] for point in client.scroll("agent", limit=99)[0]
        )


@pytest.mark.parametrize("provider", ["openai", "ollama"])
def test_failed_source_is_reported_and_the_rest_are_stored(workspace, api, provider):
    api.pages["/page"] = b"<script>code()</script><p>A <b>page</b>.</p>"
    workspace.write("a.txt", "A file.")
    urls = [f"{api.url}/gone", f"{api.url}/page"]
    configure(workspace, provider, urls=urls, files=["missing.txt", "*.txt"])
    result = workspace.amaze("ingest")
    assert result.exit_code == 1
    assert "/gone: the server answered 404" in result.stderr
    assert "missing.txt: no such file" in result.stderr
    assert "4/4" in result.stderr
    assert stored() == ["A file.", "A page."]


def test_second_run_adds_no_duplicates_and_drops_text_that_is_gone(workspace, api):
    configure(workspace, files=["a.txt", "./a.txt"], chunk_size=12)
    workspace.write("a.txt", "First part.\n\nOld part.")
    workspace.amaze("ingest")
    assert "Chunks: 2, new: 0." in workspace.amaze("ingest").stdout
    workspace.write("a.txt", "First part.\n\nNew part.")
    workspace.amaze("ingest")
    assert stored() == ["First part.", "New part."]


def test_collection_of_another_model_is_refused(workspace, api):
    workspace.write("a.txt", "Text.")
    configure(workspace, files=["a.txt"])
    workspace.amaze("ingest")
    configure(workspace, name="large", files=["a.txt"])
    assert "was embedded with small, not large" in workspace.amaze("ingest").stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_file_reads_alike_in_each_encoding(workspace, encoding):
    workspace.write("a.txt", "Café\r\n5 €\r\n".encode(encoding))
    assert sources.read("a.txt", workspace.root) == "Café\n5 €"


def test_download_error_without_a_message_is_named_by_its_type(workspace, api, monkeypatch):
    monkeypatch.setattr(httpx, "stream", mock.Mock(side_effect=httpx.ReadTimeout("")))
    with pytest.raises(sources.SourceError, match=r"^ReadTimeout"):
        sources.read(api.url, workspace.root)


def test_pdf_gives_its_text(workspace):
    writer = pypdf.PdfWriter()
    page, content = writer.add_blank_page(200, 200), DecodedStreamObject()
    content.set_data(b"BT /F1 12 Tf 10 100 Td (From a PDF.) Tj ET")
    page.replace_contents(content)
    font = DictionaryObject({NameObject("/Subtype"): NameObject("/Type1")})
    font[NameObject("/BaseFont")] = NameObject("/Helvetica")
    page["/Resources"][NameObject("/Font")] = DictionaryObject({NameObject("/F1"): font})
    writer.write("a.pdf")
    assert sources.read("a.pdf", workspace.root) == "From a PDF."


def test_qdrant_server_that_is_down_is_named_with_the_fix(workspace):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        config = {"vector_store": {"url": url}, "ingestion": {"files": ["a.txt"]}}
        workspace.write("configs/config.yaml", config)
        result = workspace.amaze("ingest")
    assert result.exit_code == 1
    assert f"Qdrant at {url} fails" in result.stderr
