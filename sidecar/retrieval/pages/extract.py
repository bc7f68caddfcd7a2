"""A program that reads a document on stdin and writes its title, a newline and its main text.

Each page gets a process of its own: a parser that a hostile file sends into a spin can be killed, which a
thread cannot, and it shares neither memory nor the interpreter lock with the streams being served. It
imports nothing of the sidecar and only the parser that it needs, to start quickly.
"""

import sys
from io import BytesIO

MAX_CHARACTERS = 1_000_000
MAX_MEMORY = 2**30


def read_html(body: bytes, charset: str) -> tuple[str, str]:
    from resiliparse.extract.html2text import extract_plain_text
    from resiliparse.parse.encoding import detect_encoding
    from resiliparse.parse.html import HTMLTree

    tree = HTMLTree.parse_from_bytes(body, charset or detect_encoding(body, from_html_meta=True) or "utf-8")
    return tree.title or "", extract_plain_text(tree, main_content=True, list_bullets=False, alt_texts=False)


def read_pdf(body: bytes, charset: str) -> tuple[str, str]:
    from pypdf import PdfReader

    pdf = PdfReader(BytesIO(body))
    title = pdf.metadata.title if pdf.metadata else None
    # A PDF breaks its lines in the middle of sentences.
    return title or "", "\n".join(page.extract_text().replace("\n", " ") for page in pdf.pages)


def read_text(body: bytes, charset: str) -> tuple[str, str]:
    return "", body.decode(charset or "utf-8", "replace")


def main(kind: str, charset: str) -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    read = {"html": read_html, "pdf": read_pdf, "text": read_text}[kind]
    title, text = read(sys.stdin.buffer.read(), charset)
    output = f"{' '.join(title.split())}\n{text}"
    sys.stdout.buffer.write(output[:MAX_CHARACTERS].encode(errors="replace"))


if __name__ == "__main__":
    main(*sys.argv[1:])
