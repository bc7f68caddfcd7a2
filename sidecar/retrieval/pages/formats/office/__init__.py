"""Reads Word, PowerPoint and Excel files, which are told apart by the parts that they hold."""

from sidecar.evidence.document import Document
from sidecar.retrieval.pages.formats.errors import Unreadable
from sidecar.retrieval.pages.formats.office.excel import read_excel, scan_sheets
from sidecar.retrieval.pages.formats.office.package import Package
from sidecar.retrieval.pages.formats.office.powerpoint import read_powerpoint
from sidecar.retrieval.pages.formats.office.word import read_word
from sidecar.retrieval.pages.formats.sniff import OLE


def read_office(body: bytes) -> Document:
    if body.startswith(OLE):
        return _read_old_format(body)
    package = Package(body)
    main_parts = [name for name in package.targets("").values() if name in package.names]
    for name in main_parts:
        if name.startswith("word/"):
            return Document(*package.title_and_date(), tuple(read_word(package, name)))
        if name.startswith("ppt/"):
            return Document(*package.title_and_date(), tuple(read_powerpoint(package, name)))
        if name.startswith("xl/") and name.endswith(".xml"):
            return read_excel(body, *package.title_and_date(), scan_sheets(package, name))
    raise Unreadable("unsupported")


def _read_old_format(body: bytes) -> Document:
    """Such a file lists its parts by name, in UTF-16."""
    parts = {
        name
        for name in ("EncryptedPackage", "Workbook", "WordDocument", "PowerPoint")
        if name.encode("utf-16-le") in body
    }
    if "EncryptedPackage" in parts:
        raise Unreadable("broken", "the file needs a password")
    if parts == {"Workbook"}:
        return read_excel(body, "", None, {})
    raise Unreadable("unsupported", "Word and PowerPoint are read only as .docx and .pptx")
