"""An Office file is a zip archive of XML parts, which refer to each other by id."""

import posixpath
from io import BytesIO
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from sidecar.retrieval.dates import iso_date
from sidecar.retrieval.pages.formats.errors import Unreadable

MAX_UNPACKED_MEGABYTES = 100


class Package:
    def __init__(self, body: bytes) -> None:
        self._archive = ZipFile(BytesIO(body))
        self.names = set(self._archive.namelist())
        self._room = MAX_UNPACKED_MEGABYTES * 2**20
        self._check_room(sum(entry.file_size for entry in self._archive.infolist()))

    def read(self, name: str) -> bytes:
        entry = self._archive.getinfo(name)
        if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # Python unpacks the others without a bound
            raise Unreadable("unsupported")
        self._check_room(entry.file_size)
        self._room -= entry.file_size  # a file may refer to one part many times
        with self._archive.open(entry) as part:
            return part.read(entry.file_size)

    def part(self, name: str) -> Element:
        """Tags lose their namespaces, which differ between versions of Office. A missing part is empty."""
        if name not in self.names:
            return Element("missing")
        root = fromstring(self.read(name))
        short_names: dict[str, str] = {}
        for element in root.iter():
            if element.tag not in short_names:
                short_names[element.tag] = element.tag.rpartition("}")[2]
            element.tag = short_names[element.tag]
        return root

    def targets(self, name: str) -> dict[str, str]:
        """The parts and URLs that this part refers to, by id."""
        folder, file = posixpath.split(name)
        targets = {}
        for relation in self.part(posixpath.join(folder, "_rels", f"{file}.rels")):
            target = relation.get("Target", "")
            if relation.get("TargetMode") != "External":
                target = posixpath.normpath(posixpath.join(folder, target)).lstrip("/")
            targets[relation.get("Id", "")] = target
        return targets

    def title_and_date(self) -> tuple[str, str | None]:
        """The date of the last change, since the date of creation is often a template's."""
        properties = self.part("docProps/core.xml")
        return properties.findtext("title", ""), iso_date(properties.findtext("modified", ""))

    def _check_room(self, size: int) -> None:
        if size > self._room:
            raise Unreadable("broken", f"it unpacks to more than {MAX_UNPACKED_MEGABYTES} MB")


def attribute(element: Element | None, name: str) -> str:
    """The attribute of this name in any namespace."""
    if element is None:
        return ""
    return next((value for key, value in element.items() if key.endswith("}" + name)), "")


def value_at(element: Element, path: str) -> str:
    return attribute(element.find(path), "val")


def number(value: str | None, default: int) -> int:
    return int(value) if value and value.isdecimal() and len(value) < 9 else default
