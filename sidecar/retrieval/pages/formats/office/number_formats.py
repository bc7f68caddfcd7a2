"""Those of Excel's number formats that change what a value says: 15%, $40, 5 kg and 02134. No value is rounded."""

import re

from msgspec import Struct

from sidecar.retrieval.pages.formats.office.package import Package

_BUILT_IN = {"9": "0%", "10": "0.00%"}  # the built-in currencies depend on the reader's country
_LITERAL = re.compile(r'"[^"]*"|\\.|[_*].|\[[^\[\]]*]')
_CURRENCY = re.compile(r"\[\$([^-\[\]]{1,5})[-\]]|(?<![\[_])([$\xa3\xa5\u20a0-\u20bf])")
_DATE = re.compile("(?i)yy|mmm|d")
_UNIT = re.compile(r'[#0,.]*[#0](?:\\? )?" ?([^"\d]{1,20})"')  # not after a comma, which shows the value in thousands
_PADDED = re.compile("0{2,20}")


class NumberFormat(Struct, frozen=True):
    is_percent: bool = False
    currency: str = ""
    digits: int = 0  # a whole number is padded with zeros to so many
    unit: str = ""

    def write(self, value: float) -> str:
        """To Excel's own precision, so that 0.1 + 0.2 is 0.3."""
        if self.is_percent:
            return f"{100 * value:.15g}%"
        text = f"{value:.15g}"
        if self.currency:
            return f"{text} {self.currency}" if self.currency.isalpha() else f"{self.currency}{text}"
        if self.unit:
            return f"{text} {self.unit}"
        return text.zfill(self.digits) if text.isdigit() else text


PLAIN = NumberFormat()


def formats_by_style(package: Package) -> dict[int, NumberFormat]:
    """A cell names its style by number. The styles whose numbers are plain are left out."""
    styles = package.part("xl/styles.xml")
    codes = _BUILT_IN | {entry.get("numFmtId", ""): entry.get("formatCode", "") for entry in styles.iter("numFmt")}
    formats = {number: parse_format(code) for number, code in codes.items()}
    by_style = (formats.get(style.get("numFmtId", ""), PLAIN) for style in styles.iterfind("cellXfs/xf"))
    return {style: found for style, found in enumerate(by_style) if found != PLAIN}


def is_date_format(code: str) -> bool:
    return _DATE.search(_LITERAL.sub("", code)) is not None


def parse_format(code: str) -> NumberFormat:
    currency = _CURRENCY.search(code)
    unit = _UNIT.fullmatch(code.partition(";")[0])
    return NumberFormat(
        "%" in _LITERAL.sub("", code),
        (currency[1] or currency[2]) if currency else "",
        len(code) if _PADDED.fullmatch(code) else 0,
        unit[1].strip() if unit else "",
    )
