"""What the model may ask, read generously: small models get the details wrong."""

import json
import re
from typing import Any, get_args

from sidecar.jsonio import Json, as_list, as_str
from sidecar.protocols.tools import MAX_DOMAINS
from sidecar.types import LookupFailed, PageQuery, Query, Scope, TimeRange
from sidecar.urls import is_domain, normalize_domain

MAX_QUERY_CHARS = 1000
MAX_OBJECTS = 64  # broken ones count too, since each may cost a pass over the text
QUERY_KEYS = ("query", "q", "queries", "search_query", "search", "search_term", "keywords")
URL_KEYS = ("url", "urls", "uri", "link", "href")
SUBJECT_KEYS = (*QUERY_KEYS, *URL_KEYS)
ENVELOPE_KEYS = ("arguments", "parameters", "args", "params", "input", "action_input", "tool_input")
_decode = json.JSONDecoder(strict=False).raw_decode  # the one decoder that says where a value ends
_JOINERS = "\u200c\u200d"  # part of the spelling in Persian and Indic scripts, though not "printable"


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


def read_query(arguments: Json, scope: Scope) -> Query:
    text = _line(arguments.get("query"))
    if not text:
        raise LookupFailed("bad_call", 'The call had no query; its arguments must be {"query": "…"}')
    listed = arguments.get("domains")
    entries = re.split(r"""[\s,"'\[\]]+""", listed) if isinstance(listed, str) else as_list(listed)
    domains = [host for entry in entries if (host := _host(as_str(entry)))]
    time_range = arguments.get("time_range")
    return Query(
        text,
        domains=tuple(dict.fromkeys(domains))[:MAX_DOMAINS],
        topic="news" if arguments.get("topic") == "news" else "general",
        time_range=time_range if time_range in get_args(TimeRange) else None,
        scope=scope,
    )


def read_page_query(arguments: Json, scope: Scope) -> PageQuery:
    url = as_str(arguments.get("url")).strip()
    if not url:
        raise LookupFailed("bad_call", "The call had no url")
    return PageQuery(url, _line(arguments.get("question")), scope)


def _host(entry: str) -> str:
    """Without the path, which models make up. A bare word such as "news" is no domain, and ".gov" is one."""
    host = re.split(r"[/:?#\s]", normalize_domain(entry))[0]
    return host if "." in entry and is_domain(host) else ""


def _line(value: Any) -> str:
    """Printable text on one line."""
    text = "".join(c if c.isprintable() or c in _JOINERS else " " for c in as_str(value)[:MAX_QUERY_CHARS])
    return " ".join(text.split())
