"""Writes one of Office's equations on one line. Its brackets, roots and sums are elements, and not text."""

from xml.etree.ElementTree import Element

from sidecar.retrieval.pages.formats.office.package import value_at

_SIGNS = {"sup": "^", "sub": "_", "lim": "_", "den": "/", "num": ""}
_SEPARATORS = {"m": "; ", "mr": ", ", "eqArr": "; ", "func": " "}
_OPEN_ENDED = ("f", "rad", "sSup", "sSub", "sSubSup")


def formula(element: Element) -> str:
    tag = element.tag
    if tag == "t":
        return element.text or ""
    children = [child for child in element if not child.tag.endswith("Pr") and child.tag != "del"]
    parts = list(map(formula, children))
    if tag == "d":
        opening, between, closing = (
            _sign(element, f"dPr/{name}Chr", usual) for name, usual in (("beg", "("), ("sep", "|"), ("end", ")"))
        )
        return opening + between.join(parts) + closing
    if tag == "rad" and parts:
        degree = "".join(parts[:-1])
        return f"{_grouped(parts[-1])}^(1/{degree})" if degree else f"√{_grouped(parts[-1])}"
    if tag == "nary" and parts:
        return f"{_sign(element, 'naryPr/chr', '∫')}{''.join(parts[:-1])} {parts[-1]}"
    if tag in _SEPARATORS:
        return _SEPARATORS[tag].join(parts)
    text, is_open = "", False
    for child, part in zip(children, parts, strict=True):
        # A space ends an exponent or a fraction, so that 2 and a half does not become 21/2.
        is_apart = (is_open or child.tag == "f") and text[-1:].isalnum() and part[:1].isalnum()
        text += " " * is_apart + part
        is_open = child.tag in _OPEN_ENDED
    return _SIGNS[tag] + _grouped(text) if text and tag in _SIGNS else text


def _sign(element: Element, path: str, usual: str) -> str:
    return usual if element.find(path) is None else value_at(element, path)


def _grouped(text: str) -> str:
    return text if text.isdigit() or text.isalpha() else f"({text})"
