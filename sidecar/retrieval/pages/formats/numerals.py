"""Writes an item's number as its list does, since the text may refer to "clause (iv)"."""

_ROMAN_UNITS = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")


def numeral(number: int, style: str) -> str:
    """The style is how the list writes its first number: 1, a, A, i or I."""
    if style in ("a", "A") and 1 <= number <= 26:
        return chr(ord(style) + number - 1)
    if style in ("i", "I") and 1 <= number < 40:
        roman = "x" * (number // 10) + _ROMAN_UNITS[number % 10]
        return roman if style == "i" else roman.upper()
    return str(number)
