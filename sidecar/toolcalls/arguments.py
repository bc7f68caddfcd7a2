"""What the model may ask, read generously: small models get the details wrong."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, get_args
from unicodedata import category

from sidecar.jsonio import Json, as_list, as_str
from sidecar.toolcalls.definitions import FETCH, MAX_DOMAINS, NAMES, SEARCH
from sidecar.types import LookupFailed, PageQuery, Query, Scope, TimeRange
from sidecar.urls import normalize_domain

MAX_QUERY_CHARS = 1000
MAX_QUERIES = 10  # in one call
MAX_OBJECTS = 64  # broken ones count too, since each may cost a pass over the text
MAX_DEPTH = 6

QUERY_KEYS = ("query", "q", "queries", "search_query", "search", "search_term", "keywords")
URL_KEYS = ("url", "urls", "uri", "link", "href")
SUBJECT_KEYS = (*QUERY_KEYS, *URL_KEYS)
ENVELOPE_KEYS = ("arguments", "parameters", "args", "params", "input", "action_input", "tool_input")
# Options, and the words of a JSON schema. What stands under these is never the query or the URL.
_OTHER_KEYS = re.compile(
    r"type|required|enum|format|id|topic|time_?range|lang(?:uage)?|country|region|(?:\w+_)?(?:domain|site)s?"
)
# A model that echoes the schema may have put its query in the description, or left ours there.
_ECHOES = {*NAMES, "string"}
_JOINERS = "\u200c\u200d"  # not printable, but part of Persian and Indic spelling, and of emoji

_decode = json.JSONDecoder(strict=False).raw_decode  # the one decoder that says where a value ends
_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_LIST_AS_TEXT = re.compile(rf"\s*\[(?:\s*+(?:{_QUOTED})\s*+,?)++\s*]\s*")  # in JSON or in Python
_WRAPPED_URL = re.compile(r"""\[[^]]*+]\((?P<target>.+)\)|(["'`])(?P<quoted>.+)\2""")
_NO_VALUE = re.compile("null|none|0", re.IGNORECASE)  # as text, for an option that the model means to leave out
_HOST = re.compile(r"[\w-]+(?:\.[\w-]+)*")
_PUBLIC_SUFFIX = re.compile(r"(?:\.(?:com?|org|net|gov|edu|ac|or|ne|go)(?=\.\w\w$))?\.[\w-]+$")
_BEFORE_SITE = re.compile(r"\b(?:on|from|search|check|ask|use|using|via|per|only|according to) (?:the )?$", re.I)
_AFTER_SITE = re.compile(r"(?:'s)? (?:says?|(?:web)?site|pages?|articles?|docs|documentation|only)\b", re.I)
_SENTENCE_START = re.compile(r"(?:^|[.!?\n])\s*$")
_PREPOSITION = re.compile(r" (?:in|for|at|to|near|of)\b")


def objects_in(text: str, skip_broken: bool) -> list[Json]:
    """The successive JSON objects in a text, which may itself be a JSON string."""
    found = []
    try:
        if text.lstrip().startswith('"'):
            text = _decode(text.lstrip())[0]
    except ValueError:
        return []
    start = text.find("{")
    for _ in range(MAX_OBJECTS):
        if start < 0:
            break
        try:
            value, end = _decode(text, start)
            found.append(value)
        except ValueError:
            if not skip_broken:
                break
            end = start + 1
        except RecursionError:
            break
        start = text.find("{", end)
    return found


def read_queries(arguments: Json, scope: Scope) -> list[Query]:
    """At least one query. A model may ask for several in one call."""
    queries: dict[str, Query] = {}
    for value, options in islice(_subjects(arguments, QUERY_KEYS, {}), MAX_QUERIES):
        time_range = options.get("time_range")
        if text := _line(value):
            queries[text] = Query(
                text,
                domains=_domains(options.get("domains") or options.get("domain") or options.get("site")),
                topic="news" if options.get("topic") == "news" else "general",
                time_range=time_range if time_range in get_args(TimeRange) else None,
                scope=scope,
            )
    if not queries:
        raise LookupFailed("bad_call", f'The call had no query. Call {SEARCH} again, with {{"query": "…"}}')
    return list(queries.values())


def read_page_query(arguments: Json, scope: Scope) -> PageQuery:
    for value, options in _subjects(arguments, URL_KEYS, {}):
        if url := _unwrapped(value):
            given = {key: item for key, item in options.items() if not _NO_VALUE.fullmatch(as_str(item))}
            question = _line(given.get("question") or given.get("query") or given.get("prompt"))
            return PageQuery(url, question, scope, _part(given.get("part", 1)))
    raise LookupFailed("bad_call", f'The call had no url. Call {FETCH} again, with {{"url": "…"}}')


def with_url(arguments: Json, url_of_source: Callable[[int], str]) -> Json:
    """gpt-oss names a page by `id`, which is a result's number or a URL."""
    page = str(arguments.get("id", "")).strip("[] ")
    if not page or not arguments.keys().isdisjoint(URL_KEYS):
        return arguments
    url = url_of_source(int(page)) if re.fullmatch("[0-9]{1,9}", page) else page
    return {"url": url} if url else arguments


def named_domains(domains: Iterable[str], texts: Iterable[str]) -> tuple[str, ...]:
    """The domains that the conversation names, by address or by name. Small models invent the others."""
    domains = tuple(domains)
    conversation = "\n".join(texts) if domains else ""
    return tuple(domain for domain in domains if _is_named(domain, conversation))


def _subjects(value: Any, keys: tuple[str, ...], options: Json, depth: int = 0) -> Iterator[tuple[str, Json]]:
    """Each query or URL in a call's arguments, with the fields beside and above it."""
    if depth > MAX_DEPTH:
        return
    if isinstance(value, str):
        encoded = objects_in(value, skip_broken=False) if value.lstrip().startswith("{") else []
        if encoded and not options.keys().isdisjoint(ENVELOPE_KEYS):
            yield from _subjects(encoded, keys, options, depth + 1)
        elif _LIST_AS_TEXT.fullmatch(value):
            yield from ((_unquoted(item), options) for item in re.findall(_QUOTED, value))
        elif value not in _ECHOES:
            yield value, options
    elif isinstance(value, list):
        for item in value:
            yield from _subjects(item, keys, options, depth + 1)
    elif isinstance(value, dict):
        fields = {key.strip().lower(): item for key, item in value.items() if item}
        yield from _subjects(_likeliest(fields, keys), keys, options | fields, depth + 1)


def _unwrapped(url: str) -> str:
    """Without the quotes or the Markdown that a model copied along with it."""
    wrapped = _WRAPPED_URL.fullmatch(url.strip())
    return (wrapped["target"] or wrapped["quoted"] if wrapped else url).strip().strip("<>")


def _unquoted(item: str) -> str:
    try:
        return str(_decode(item)[0])
    except ValueError:
        return item[1:-1].replace("\\'", "'")


def _likeliest(fields: Json, keys: tuple[str, ...]) -> Any:
    """What stands under the right key or one like it; else in a nested object; else the only text there is."""
    others = {key: value for key, value in fields.items() if not _OTHER_KEYS.fullmatch(key)}
    if keys is URL_KEYS:
        others.pop("question", None)
    for key in (*keys, *(key for key in others if keys[0] in key), *ENVELOPE_KEYS, "value", "properties"):
        if key in others:
            return others[key]
    nested = [value for value in others.values() if isinstance(value, dict)]
    texts = [value for value in others.values() if isinstance(value, str | list) and value not in NAMES]
    return nested or (texts if len(texts) == 1 else None)


def _part(value: Any) -> int:
    """Models write 2, 2.0 and "2"."""
    number = re.fullmatch(r"([1-9]\d{0,5})(?:\.0)?", str(value).strip())
    if not number:
        raise LookupFailed("bad_call", f'"part" must be a whole number from 1. Call {FETCH} again')
    return int(number[1])


def _domains(listed: Any) -> tuple[str, ...]:
    entries = re.split(r"""[\s,"'\[\]]+""", listed) if isinstance(listed, str) else as_list(listed)
    # A word without a dot is no site, but `.gov` is a whole top-level domain.
    hosts = (_HOST.match(normalize_domain(entry)) for entry in map(as_str, entries) if "." in entry)
    return tuple(dict.fromkeys(host[0] for host in hosts if host))[:MAX_DOMAINS]


def _is_named(domain: str, text: str) -> bool:
    """`en.wikipedia.org` is named by `wikipedia.org`, by "Wikipedia" and by "on wikipedia"."""
    host = domain.partition("/")[0]
    suffix = _PUBLIC_SUFFIX.search(host)
    name = host[: suffix.start() if suffix else None].rpartition(".")[2]
    address = name + suffix[0] if suffix else f".{name}"
    spelling = "[ -]?".join(map(re.escape, name.replace("-", "")))
    pattern = rf"(?<![a-z0-9-])(?:({re.escape(address)})|{spelling})(?![a-z0-9-])"
    return bool(name) and any(match[1] or _is_a_name(match) for match in re.finditer(pattern, text, re.IGNORECASE))


def _is_a_name(match: re.Match[str]) -> bool:
    """Whether words stand for a site, as "Stack Overflow" does, and "ferry times" or "Weather in Oslo" do not."""
    words = match[0].replace("-", " ").split()
    before = match.string[max(match.start() - 20, 0) : match.start()]
    if _AFTER_SITE.match(match.string, match.end()) or (len(words) == 1 and _BEFORE_SITE.search(before)):
        return True
    is_topic = _SENTENCE_START.search(before) and _PREPOSITION.match(match.string, match.end())
    return not is_topic and not any(word.islower() for word in words)


def _line(value: Any) -> str:
    """Printable text on one line. What takes no room, such as a soft hyphen, must not split its word."""
    chars = (char for char in as_str(value)[:MAX_QUERY_CHARS] if char in _JOINERS or category(char) != "Cf")
    text = "".join(char if char.isprintable() or char in _JOINERS else " " for char in chars)
    return " ".join(text.split())
