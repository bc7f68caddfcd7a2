"""Fills `{query}` and `{count}` into an `http` provider's parameters, so that the query can only ever be text."""

import re
from typing import Any

from sidecar.retrieval.search.providers.base import ProviderQuery

_QUERY = "{query}"
_COUNT = "{count}"
# A placeholder, an escaped character, or a quote. An apostrophe inside a word is none.
_TOKEN = re.compile(r"""\{query\}|\{count\}|\\["'`\\]|["`]|(?<!\w)'|'(?!\w)""")


def names_query(template: Any) -> bool:
    if isinstance(template, dict):
        return any(map(names_query, template.values()))
    if isinstance(template, list):
        return any(map(names_query, template))
    return isinstance(template, str) and _QUERY in template


def fill(template: Any, query: ProviderQuery) -> Any:
    """Fills in values at any depth, and never names. `{count}` alone becomes a number."""
    if isinstance(template, dict):
        return {name: fill(value, query) for name, value in template.items()}
    if isinstance(template, list):
        return [fill(value, query) for value in template]
    if template == _COUNT:
        return query.count
    return _fill_text(template, query) if isinstance(template, str) else template


def _fill_text(template: str, query: ProviderQuery) -> str:
    """A value may be a query language of its own, as in `text ~ "{query}"`, so its quotes are followed."""
    open_quote = ""

    def replacement(token: re.Match[str]) -> str:
        nonlocal open_quote
        if token[0] == _QUERY:
            return _inside(open_quote, query.text)
        if token[0] == _COUNT:
            return str(query.count)
        if token[0] == open_quote:
            open_quote = ""
        elif len(token[0]) == 1 and not open_quote:
            open_quote = token[0]
        return token[0]

    return _TOKEN.sub(replacement, template)


def _inside(quote: str, text: str) -> str:
    """The text in a form that cannot end this quote."""
    if not quote:
        return text
    if quote == '"':
        return text.replace("\\", "\\\\").replace('"', '\\"')
    # Languages disagree on how the other quotes are escaped, and a search loses nothing without them.
    return text.replace("\\", " ").replace(quote, " ")
