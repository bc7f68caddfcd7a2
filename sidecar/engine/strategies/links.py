"""Keeps the paths of a conversation's links from the search provider. A path or a query may be a one-time token."""

import re

from sidecar.url_scan import find_urls
from sidecar.urls import url_key

_UNSPACED = "\u0e00-\u0eff\u2e80-\ud7ff\uff00-\uffef"  # scripts in which a sentence goes on right after a link
# Without a scheme, a name counts as a host unless it ends like Node.js or ASP.NET.
_HOST_NAME = r"(?:[A-Za-z0-9-]++\.)++(?!js/)[a-z]{2,}+|localhost|\d{1,3}(?:\.\d{1,3}){3}"
_LINK = re.compile(
    rf"""(?<![A-Za-z0-9.+_-])
    (?: (?P<scheme>[A-Za-z][A-Za-z0-9+]{{1,20}}://) (?:[^\s/?#@]*+@)? (?P<host>[^\s/?#;<>"`{_UNSPACED}]*+)
      | (?P<bare> (?:{_HOST_NAME}) (?::\d++)? ) (?=[/?#][\w?#%~])
    )
    (?P<path> (?: ="[^\s"]*+" | [^\s<>"`{_UNSPACED}] | (?<=[/=])[{_UNSPACED}]++ )*+ )""",
    re.VERBOSE,
)
# What looks less like a link, as `MAIL.EXAMPLE/…` and `mail[.]example/…` do, still loses a path that may hold a token.
_LABEL = r"[\w-]++(?:\.|\[\.]|\(\.\))"
_TOKEN = r"=|\d[A-Za-z]{1,20}+\d|\d{6}|[A-Za-z0-9]{16}"
_ODD_LINK = re.compile(
    rf"""(?<![\w-]) (?P<defanged> (?=[\w.-]{{1,200}}+\[\.]) )?
    (?P<host> (?:{_LABEL}){{1,8}}+ [^\W\d][\w-]++ (?::\d++)? | [A-Za-z][\w-]++:\d++ )
    (?= (?:\\?/|%2[Ff]|[?#]) (?(defanged) | [!-~]{{0,200}}? (?:{_TOKEN}) ) ) (?:(?![<>"`])[!-~])++""",
    re.VERBOSE,
)


def has_link(text: str) -> bool:
    return bool(_LINK.search(text))


def without_paths(text: str) -> str:
    """Of each link, only the host stays."""
    return _ODD_LINK.sub(r"\g<host>", _LINK.sub(lambda link: link["bare"] or link["host"], text))


def split_links(text: str) -> tuple[list[str], str]:
    """The links in a text, and the words around them."""
    return [_url(link) for link in _LINK.finditer(text)], " ".join(_LINK.sub(" ", text).split())


class LinkNames:
    """Gives each link a short name, such as `https://example.org/link1`. The model cannot put what it has not seen
    into a query, and it can repeat a name in a few tokens."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def hide(self, text: str) -> str:
        return _ODD_LINK.sub(r"\g<host>", _LINK.sub(self._name, text))

    def url_of(self, name: str) -> str:
        """The link that the model means. Any other text stays as it is."""
        return next((url for url, known in self._names.items() if url_key(known) == url_key(name)), name)

    def _name(self, link: re.Match[str]) -> str:
        if not link["path"]:
            return link[0]
        host = link["bare"] or link["host"]
        return self._names.setdefault(_url(link), f"https://{host}/link{len(self._names) + 1}")


def _url(link: re.Match[str]) -> str:
    """Without the punctuation that follows it."""
    url = link[0] if link["scheme"] else f"https://{link[0]}"
    return next((found.url for found in find_urls(url)), url)
