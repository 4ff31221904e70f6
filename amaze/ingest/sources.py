"""Finds the web pages and files to ingest, and extracts the text of each."""

import glob
import io
import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import httpx
import pypdf
from bs4 import BeautifulSoup, UnicodeDammit

from amaze.spec import paths

MAX_BYTES = 50 * 1024 * 1024
TIMEOUT = 30

_HTML = (".html", ".htm", ".xhtml")
_IN_FOLDERS = (".txt", ".md", ".markdown", ".rst", ".csv", ".json", ".pdf", *_HTML)
_BLOCKS = ["p", "div", "li", "tr", "br", "pre", "title", "section", "dt", "dd", "blockquote"]
_BLOCKS += [f"h{level}" for level in range(1, 7)]


class SourceError(Exception):
    """One source cannot be read or stored. Ingestion goes on with the others."""


def find(entries: Iterable[str], root: Path) -> list[str]:
    """Expand folders and patterns. A file is listed once, however many entries match it."""
    found = []
    for entry in map(str.strip, entries):
        if _is_url(entry):
            found.append(entry.partition("#")[0])
            continue
        path = root / os.path.expanduser(entry.replace("\\", "/"))  # noqa: PTH111
        if os.path.isdir(path):  # noqa: PTH112
            files = [path / name for name in glob.glob("**", root_dir=path, recursive=True)]  # noqa: PTH207
            files = [file for file in files if file.suffix.lower() in _IN_FOLDERS]
        elif paths.is_file(path):
            files = [path]
        else:
            files = [root / name for name in glob.glob(entry, root_dir=root, recursive=True)]  # noqa: PTH207
        names = sorted(paths.shown(file.resolve(), root) for file in files if file.is_file())
        found += names or [entry]
    return list(dict.fromkeys(found))


def read(source: str, root: Path) -> str:
    if _is_url(source):
        data, is_html, charset = _download(source)
    else:
        data, is_html, charset = _open(root / source), source.lower().endswith(_HTML), None
    if len(data) > MAX_BYTES:
        raise SourceError(f"it is over {MAX_BYTES >> 20} MiB. Split it.")
    text = _pdf_text(data) if data.startswith(b"%PDF-") else _text(data, is_html, charset)
    text = unicodedata.normalize("NFC", "\n".join(line.rstrip() for line in text.splitlines()))
    if not text.strip():
        raise SourceError("it holds no text. Remove it from the list.")
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def _open(path: Path) -> bytes:
    if not paths.is_file(path):
        raise SourceError("no such file. Give a path from the project's root, or an http(s) URL.")
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SourceError(f"{error.strerror}. Check its permissions.") from error


def _download(url: str) -> tuple[bytes, bool, str | None]:
    data = bytearray()
    try:
        with httpx.stream("GET", url, follow_redirects=True, timeout=TIMEOUT) as response:
            if not response.is_success:
                raise SourceError(f"the server answered {response.status_code}. Check the URL.")
            for piece in response.iter_bytes():
                data += piece
                if len(data) > MAX_BYTES:
                    break
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise SourceError(f"{str(error) or type(error).__name__}. Check the URL.") from error
    is_html = "html" in response.headers.get("content-type", "html")
    return bytes(data), is_html, response.charset_encoding


def _text(data: bytes, is_html: bool, charset: str | None) -> str:
    # HTML can declare its encoding. A text file that is not UTF-8 most often comes from Windows.
    likely = ["utf-8"] if is_html else ["utf-8", "windows-1252"]
    text = UnicodeDammit(
        data, [charset] if charset else [], is_html=is_html, user_encodings=likely
    ).unicode_markup
    if text is None or "\0" in text:
        raise SourceError("it is no text, HTML or PDF. Save it as one of these, in UTF-8.")
    if not is_html:
        return text
    page = BeautifulSoup(text, "html.parser")
    for tag in page(["script", "style", "nav", "noscript", "template", "svg"]):
        tag.extract()
    for tag in page([*_BLOCKS, "td", "th"]):
        tag.insert_after("\n\n" if tag.name in _BLOCKS else " ")
    return page.get_text()


def _pdf_text(data: bytes) -> str:
    try:
        return "\n\n".join(page.extract_text() for page in pypdf.PdfReader(io.BytesIO(data)).pages)
    # A damaged file makes pypdf raise errors of any type.
    except Exception as error:
        raise SourceError(f"the PDF cannot be read ({error}). Export it again.") from error
