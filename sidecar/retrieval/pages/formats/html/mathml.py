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
        if tag == "mroot":
            return "^(1/".join(parts) + ")"
        return "".join(sign + part for sign, part in zip(("", *_SIGNS[tag]), parts, strict=False))
    children = [child for child in node.iter(include_text=True) if not child.is_comment_node]
    parts = [_write(child, depth + 1) for child in children]
    if tag in _SEPARATORS:
        return _SEPARATORS[tag].join(part for part in parts if part.strip())
    return "√" + _grouped("".join(parts)) if tag == "msqrt" else "".join(parts)


def _grouped(text: str) -> str:
    text = text.strip()
    is_one_term = len(text) == 1 or text.isdigit() or text.isalpha()
    return text if is_one_term else f"({text})"
