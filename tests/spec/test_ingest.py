import json
import re
import socket
import zipfile
from contextlib import closing
from unittest import mock

import httpx
import pypdf
import pytest
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject
from qdrant_client import QdrantClient

from amaze.ingest import sources
from amaze.spec.runtime.retrieval import Store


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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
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


def test_https_url_of_qdrant_goes_to_the_port_of_https():
    def address(url):
        with Store("agent", "openai", "small", url=url).open() as client:
            return client.http.client.host

    assert address("https://127.0.0.1") == "https://127.0.0.1:443"
    assert address("https://127.0.0.1:6333") == "https://127.0.0.1:6333"
    assert address("http://127.0.0.1") == "http://127.0.0.1:6333"


def test_file_in_another_encoding_is_refused_until_the_encoding_is_named(workspace, api):
    workspace.write("docs/ru.txt", "Возврат денег".encode("cp1251"))
    workspace.write("docs/fr.txt", "Café 5 €".encode("cp1252"))
    workspace.write("docs/de.txt", "Grüße")
    configure(workspace, files=["docs"])
    result = workspace.amaze("ingest")
    assert (result.exit_code, stored()) == (1, ["Grüße"])
    assert re.search("docs/ru.txt: it is not in utf-8.*`encoding: ", result.stderr)
    entry = {"path": "docs/ru.txt", "encoding": "cp1251"}
    configure(workspace, files=[entry, "docs"], encoding="Windows-1252")
    assert workspace.amaze("ingest").exit_code == 0
    assert stored() == ["Café 5 €", "Grüße", "Возврат денег"]


def test_stray_nul_and_old_line_ends_are_read_past_and_a_binary_file_is_refused(workspace):
    workspace.write("a.html", b"<p>One\0</p>\r<p>Two</p>")
    assert sources.read("a.html", workspace.root) == "One\n\nTwo"
    workspace.write("a.txt", bytes(range(8)) * 9)
    with pytest.raises(sources.SourceError, match="it is no text"):
        sources.read("a.txt", workspace.root)


def test_unknown_encoding_is_refused(workspace):
    configure(workspace, files=["a.txt"], encoding="russian")
    assert "'russian' is no encoding" in workspace.amaze("ingest").stderr


def test_page_is_read_in_the_encoding_that_it_declares(workspace):
    workspace.write("a.html", '<meta charset="koi8-r"><p>Возврат'.encode("koi8-r"))
    assert sources.read("a.html", workspace.root, "cp1252") == "Возврат"


def test_json_escapes_are_decoded_in_files_and_on_the_web(workspace, api):
    api.pages["/api"] = json.dumps({"a": "Café 🐝\nC:\\u0041"}).encode()
    workspace.write("a.json", api.pages["/api"])
    for source in ("a.json", f"{api.url}/api"):
        assert sources.read(source, workspace.root) == '{"a": "Café 🐝\nC:\\u0041"}'


def write_docx(path):
    def paragraph(text):
        return f"<p><r><t>{text}</t></r></p>"

    row = f"<tr><tc>{paragraph('Hive')}</tc><tc>{paragraph('90')}</tc></tr>"
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    body = f"<body>{paragraph('Prices')}<tbl>{row}</tbl></body>"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("word/document.xml", f'<document xmlns="{space}">{body}</document>')


def test_folder_gives_every_document_and_names_what_is_skipped(workspace, api):
    for name in ("a.mdx", "sub/b.TSV", "README", "logo.png", ".git/config", "~$c.docx"):
        workspace.write(f"docs/{name}", name)
    write_docx("docs/c.docx")
    configure(workspace, files=["docs"])
    result = workspace.amaze("ingest")
    assert stored() == ["Prices\n\nHive 90", "README", "a.mdx", "sub/b.TSV"]
    assert re.findall(r"docs/(\S+): skipped", result.stderr) == [".git", "logo.png", "~$c.docx"]
    assert (result.exit_code, result.stdout[-12:]) == (0, "Skipped: 3.\n")


def test_zip_file_that_is_no_word_document_is_refused(workspace):
    with zipfile.ZipFile("a.xlsx", "w") as archive:
        archive.writestr("a", "b")
    with pytest.raises(sources.SourceError, match=r"cannot be read as \.docx"):
        sources.read("a.xlsx", workspace.root)


@pytest.mark.parametrize("entry", ["docs", "./docs/**/*.md"])
def test_file_that_is_deleted_or_emptied_leaves_the_store(workspace, api, entry):
    for name in ("kept", "deleted", "emptied"):
        workspace.write(f"docs/{name}.md", name)
    configure(workspace, files=[entry])
    workspace.amaze("ingest")
    (workspace.root / "docs/deleted.md").unlink()
    workspace.write("docs/emptied.md", "")
    assert "docs/deleted.md: removed" in workspace.amaze("ingest").stderr
    assert stored() == ["kept"]


def test_prune_removes_what_left_the_list_but_not_what_is_out_of_reach(workspace, api):
    api.pages["/page"] = b"page"
    workspace.write("share/a.md", "share")
    workspace.write("old.md", "old")
    configure(workspace, urls=[f"{api.url}/page"], files=["share", "old.md"])
    workspace.amaze("ingest")
    api.pages.clear()
    (workspace.root / "share").rename("unmounted")
    configure(workspace, urls=[f"{api.url}/page"], files=["share"])
    assert "old.md: not listed, but still stored. --prune" in workspace.amaze("ingest").stderr
    assert stored() == ["old", "page", "share"]
    workspace.amaze("ingest", "--prune")
    assert stored() == ["page", "share"]
    configure(workspace)
    assert workspace.amaze("ingest", "--prune").exit_code == 0
    assert stored() == []
