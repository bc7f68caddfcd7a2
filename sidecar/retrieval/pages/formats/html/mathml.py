"""Writes a formula on one line, so that 2 to the power of 31 does not become 231."""

from selectolax.lexbor import LexborNode

MAX_DEPTH = 50

# What stands between the first, second and third child.
_SIGNS = {"msup": "^", "msub": "_", "mfrac": "/", "msubsup": "_^", "munder": "_", "mover": "^", "munderover": "_^"}
_SEPARATORS = {"mtable": "; ", "mtr": ", "}


def formula(math: LexborNode) -> str:
    """The author's TeX, where the page has it."""
    tex = math.css_first('annotation[encoding="application/x-tex"]')
    return tex.text().strip() if tex else _write(math, 0)


def _write(node: LexborNode, depth: int) -> str:
    tag = node.tag or ""
    if tag.startswith("annotation"):
        return ""
    if tag in ("-text", "mi", "mn", "mo", "mtext") or depth > MAX_DEPTH:
        return node.text()
    if tag in _SIGNS or tag == "mroot":
        parts = [_grouped(_write(child, depth + 1)) for child in node.iter() if child.is_element_node]
        if tag == "mfrac" and node.attributes.get("linethickness") in ("0", "0px", "0pt"):
            return " choose ".join(parts)
        if tag == "mroot":
            return "^(1/".join(parts) + ")"
        return "".join(sign + part for sign, part in zip(("", *_SIGNS[tag]), parts, strict=False))
    children = [child for child in node.iter(include_text=True) if not child.is_comment_node]
    parts = [_write(child, depth + 1) for child in children]
    if tag == "mfenced":
        attributes = node.attributes
        separator = (attributes.get("separators", ",") or "")[:1]
        opening, closing = attributes.get("open", "(") or "", attributes.get("close", ")") or ""
        return opening + separator.join(filter(str.strip, parts)) + closing
    if tag in _SEPARATORS:
        return _SEPARATORS[tag].join(part for part in parts if part.strip())
    text = _joined(children, parts)
    return "√" + _grouped(text) if tag == "msqrt" else text


def _joined(children: list[LexborNode], parts: list[str]) -> str:
    """A space ends an exponent or a fraction, so that 2 and a half does not become 21/2."""
    pieces = [""]
    is_open = False
    for child, part in zip(children, parts, strict=True):
        if not part:
            continue
        if (is_open or child.tag == "mfrac") and pieces[-1][-1:].isalnum() and part[0].isalnum():
            pieces.append(" ")
        pieces.append(part)
        is_open = child.tag in _SIGNS or child.tag == "msqrt"
    return "".join(pieces)


def _grouped(text: str) -> str:
    text = text.strip()
    is_one_term = len(text) == 1 or text.isdigit() or text.isalpha()
    return text if is_one_term else f"({text})"
