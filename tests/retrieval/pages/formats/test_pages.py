"""Each file in pages/ stands beside the Markdown that the model should get for it."""

import mimetypes
from pathlib import Path

import pytest

from tests.retrieval.pages.formats.reading import markdown_of

FILES = sorted(file for file in (Path(__file__).parent / "pages").iterdir() if file.suffix != ".md")


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_page_is_written_as_expected(file):
    content_type = mimetypes.guess_type(file.name)[0] or "text/plain"
    written = markdown_of(file.read_bytes(), content_type, url=f"https://site.example/{file.name}")
    assert written + "\n" == file.with_suffix(".md").read_text(encoding="utf-8")
