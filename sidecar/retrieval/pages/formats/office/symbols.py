"""Reads the fonts whose letters are other signs. In the font Symbol, "5 mg" shows as five micrograms."""

_GREEK = "αβχδεφγηιϕκλμνοπθρστυϖωξψζ"
_GREEK_CAPITALS = "ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ"
_SIGNS: dict[str, dict[int, str | int]] = {
    "Symbol": {
        **dict(enumerate(_GREEK, ord("a"))),
        **dict(enumerate(_GREEK_CAPITALS, ord("A"))),
        **str.maketrans("\xa3\xa5\xac\xae\xb0\xb1\xb3\xb4\xb7\xb8\xb9\xbb\xd6", "≤∞←→°±≥\xd7•÷≠≈√"),
    },
    "Wingdings": {**str.maketrans("\xfb\xfc\xfd\xfe\xa8o\xdf\xe0", "✗✓☒☑☐☐←→")},
}
_PRIVATE = {0xF000 + code: code for code in range(0x20, 0x100)}  # Office may store such a letter at either place


def in_font(text: str, font: str) -> str:
    return text.translate(_PRIVATE).translate(_SIGNS[font]) if font in _SIGNS else text
