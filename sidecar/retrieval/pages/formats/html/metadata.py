"""What a page says about itself: in its <head>, in <time> elements and in JSON-LD."""

import html
import json
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from selectolax.lexbor import LexborNode

from sidecar.evidence.line import link_target
from sidecar.retrieval.dates import iso_date
from sidecar.retrieval.pages.address import refresh_target
from sidecar.retrieval.pages.formats.html.tree import Landmarks

_DATE_NAMES = (
    "article:published_time",
    "datepublished",
    "citation_publication_date",
    "citation_date",
    "dc.date.issued",
    "dcterms.issued",
    "dc.date",
    "dcterms.date",
    "pubdate",
    "publishdate",
    "parsely-pub-date",
    "sailthru.date",
    "date",
)
_CHANGE_NAMES = ("article:modified_time", "og:updated_time", "datemodified", "dcterms.modified")
MAX_DATELINE = 100  # characters around a <time>; one in a longer sentence dates what the sentence tells

Thing = dict[str, Any]


class Metadata(Struct, frozen=True):
    title: str
    date: str | None
    description: str
    base_url: str  # what relative links start from
    refresh: str  # where the page sends the browser next
    is_indexable: bool
    things: list[Thing]  # what its JSON-LD describes, such as an article or a product


def read_metadata(landmarks: Landmarks, url: str) -> Metadata:
    named: dict[str, str] = {}
    for node in landmarks["meta"]:
        attributes = node.attributes
        names = (attributes.get(key) for key in ("property", "name", "itemprop", "http-equiv"))
        named.setdefault(next(filter(None, names), "").lower(), attributes.get("content") or "")
    scripts = (node for node in landmarks["script"] if node.attributes.get("type") == "application/ld+json")
    things = [thing for script in scripts for thing in _things_in(script.text())]
    base = next((link_target(node.attributes.get("href") or "", url) for node in landmarks["base"]), "")

    # A drawing has a <title> too.
    title = next((node.text() for node in landmarks["title"] if _parent_tag(node) in ("head", "body")), "")
    title = title.strip() or named.get("og:title", "")
    if price := named.get("product:price:amount") or named.get("og:price:amount") or named.get("price"):
        currency = named.get("product:price:currency") or named.get("og:price:currency") or named.get("pricecurrency")
        if not any(offers_of(things)):
            things.append({"name": title, "offers": {"price": price, "priceCurrency": currency}})
    refresh = refresh_target(named.get("refresh", ""))
    refresh = refresh and link_target(refresh, base or url)
    return Metadata(
        title=title,
        date=next(filter(None, map(iso_date, _stated_dates(landmarks, named, things))), None),
        description=named.get("description") or named.get("og:description", ""),
        base_url=base or url,
        refresh=refresh if refresh.partition("#")[0] != url.partition("#")[0] else "",
        is_indexable="noindex" not in named.get("robots", "").lower(),
        things=things,
    )


def offers_of(things: list[Thing]) -> Iterator[tuple[str, str]]:
    """Each price, and a line that says what it is for."""
    for thing in things:
        for offer in _objects(thing.get("offers")):
            if "price" not in offer:
                offer = next(iter(_objects(offer.get("priceSpecification"))), {}) | offer
            prices = [str(offer[key]) for key in ("price", "lowPrice", "highPrice") if _is_value(offer.get(key))]
            if not prices:
                continue
            name = _text(offer.get("name")) or _text(thing.get("name")) or "Price"
            price = " to ".join(dict.fromkeys(prices))
            line = f"{name}: {price} {_text(offer.get('priceCurrency'))}".rstrip()
            availability = _text(offer.get("availability")).rpartition("/")[2]
            yield prices[0], f"{line} ({availability})" if availability else line


def texts_of(things: list[Thing]) -> Iterator[str]:
    """The articles, questions, answers and recipes that the JSON-LD spells out. They may hold HTML."""
    for thing in things:
        is_about_the_site = thing.get("@type") in ("WebSite", "Organization", "Person", "ImageObject")
        if is_about_the_site:
            continue
        if thing.get("@type") == "Question":
            yield _text(thing.get("name"))
        yield _text(thing.get("articleBody") or thing.get("text") or thing.get("description"))
        for key in ("recipeIngredient", "recipeInstructions"):
            value = thing.get(key)
            yield from map(_text, value if isinstance(value, list) else [value])


def _stated_dates(landmarks: Landmarks, named: dict[str, str], things: list[Thing]) -> Iterator[str]:
    """The surest first. The date of the last change counts only where the page states no other."""
    # A review or a comment has a date too, which is not the page's.
    others = ("Review", "Comment", "Answer", "ImageObject", "VideoObject", "WebSite")
    own_things = [thing for thing in things if thing.get("@type") not in others]
    yield from (named.get(name, "") for name in _DATE_NAMES)
    yield from (_text(thing.get(key)) for key in ("datePublished", "dateCreated") for thing in own_things)
    marked = landmarks["published"] + list(filter(_is_marked_as_published, landmarks["time"]))
    for shown in marked[:1] or _own_time(landmarks):
        yield shown.attributes.get("datetime") or shown.attributes.get("content") or shown.text()
    yield from (named.get(name, "") for name in _CHANGE_NAMES)
    yield from (_text(thing.get("dateModified")) for thing in own_things)


def _is_marked_as_published(time: LexborNode) -> bool:
    return "pubdate" in time.attributes or "published" in (time.attributes.get("class") or "")


def _own_time(landmarks: Landmarks) -> list[LexborNode]:
    """The page's only <time>, or else the first in its own article."""
    times, articles = landmarks["time"], landmarks["article"]
    if len(times) > 1:
        titled = articles if len(articles) == 1 else [article for article in articles[:20] if article.css_first("h1")]
        times = titled[0].css("time") if len(titled) == 1 else []
    return list(filter(_is_dateline, times[:1]))


def _is_dateline(time: LexborNode) -> bool:
    if time.parent is None or len(time.parent.text(deep=False, strip=True)) >= MAX_DATELINE:
        return False
    outer: LexborNode | None = time
    while outer is not None and outer.tag not in ("article", "main", "footer", "aside", "nav"):
        outer = outer.parent
    return outer is None or outer.tag in ("article", "main") or _parent_tag(outer) == "article"


def _parent_tag(node: LexborNode) -> str | None:
    return node.parent.tag if node.parent else None


def _things_in(script: str) -> list[Thing]:
    """Every object at any depth, in the order of the source."""
    try:
        waiting = [json.loads(script, strict=False, parse_float=str)]
    except (ValueError, RecursionError):
        return []
    things = []
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            things.append(value)
            waiting += reversed(value.values())
        elif isinstance(value, list):
            waiting += reversed(value)
    return things


def _objects(value: object) -> list[Thing]:
    return [entry for entry in (value if isinstance(value, list) else [value]) if isinstance(entry, dict)]


def _is_value(value: object) -> bool:
    return isinstance(value, str | int) and value != ""


def _text(value: object) -> str:
    """JSON can spell half of a surrogate pair, which is no text."""
    return html.unescape(value).encode(errors="ignore").decode().strip() if isinstance(value, str) else ""
