"""Finds card and bank account numbers. Their check digits tell them from other long numbers."""

import re
from collections.abc import Iterator

from sidecar.retrieval.privacy.credentials import Span

# In groups as a card prints it, or in one piece. A number in a path or after a decimal point is no card.
_CARD = re.compile(
    r"""(?<![A-Za-z\d_/]) (?<!\d[.,-])
        (?: (?:4\d{3} | 5[1-5]\d\d | 2[2-7]\d\d | 35\d\d | 6[025]\d\d)
            (?P<gap>[ .-]?) \d{4} (?P=gap) \d{4} (?P=gap) \d{4}
          | 3[47]\d\d [ -]? \d{6} [ -]? \d{5} )
        (?![A-Za-z\d_]|-\d)""",
    re.VERBOSE | re.ASCII,
)
_IBAN_SHAPE = r"\b[A-Z]{2}\d\d(?:[A-Z\d]{11,30}|(?: [A-Z\d]{4}){2,7}(?: [A-Z\d]{1,3})?)\b"
_IBAN = re.compile(_IBAN_SHAPE, re.ASCII)
_IBAN_IN_ANY_CASE = re.compile(_IBAN_SHAPE, re.ASCII | re.IGNORECASE)  # one hash in 97 would pass the check too
_SHORTEST_IBAN = 15
_SOCIAL_SECURITY = re.compile(r"(?i)\b(?:ssn|social security)\b\D{0,15}(\d{3}[ -]?\d\d[ -]?\d{4})\b")


def find_account_numbers(text: str) -> Iterator[Span]:
    yield from (card.span() for card in _CARD.finditer(text) if _passes_luhn(card[0]))
    yield from (number.span(1) for number in _SOCIAL_SECURITY.finditer(text))
    for match in (_IBAN_IN_ANY_CASE if "iban" in text.lower() else _IBAN).finditer(text):
        candidate = match[0]
        while candidate and not _is_iban(candidate):  # the last group may be the next word, such as BIC
            candidate = candidate.rpartition(" ")[0]
        if candidate:
            yield match.start(), match.start() + len(candidate)


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    doubled = (sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return (sum(digits[::2]) + sum(doubled)) % 10 == 0


def _is_iban(text: str) -> bool:
    iban = text.replace(" ", "")
    as_digits = "".join(str(int(character, 36)) for character in iban[4:] + iban[:4])
    return len(iban) >= _SHORTEST_IBAN and int(as_digits) % 97 == 1
