"""The `web_search` section."""

import re
from contextlib import suppress
from ipaddress import ip_network
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr

from sidecar.config.fields import Domain, EvidenceChars, HeaderName, Key, Number, Pattern, Section, http_url, or_empty
from sidecar.types import SIZE_CHARS, CitationMode

SCRAPER = ("web_search", "scraper")  # its path in the settings

# These two are in every prompt, so each word has to earn its place.
TOOL_DESCRIPTION = "Search the web for recent events or facts you do not know."
SYSTEM_NOTE = (
    "For current facts, call web_search if you have it. Make the call at once, and write nothing else until its "
    "results come."
)
# The prompts that front ends send for titles, tags and the like. Each is matched from the prompt's start.
BACKGROUND_JOBS = (
    # Open WebUI. Its prompt for an upload opens with "### Task:" too, and is no job.
    r"### Task:\s+(?!Respond to the user query).*</chat_history>\s*$",
    r"### Task:\s+(You are an autocompletion system|Summarize the conversation history that will be compacted)",
    r"Your task is to reflect the speaker's likely facial expression",
    r"You are a (title generator|context summarization agent)",  # opencode
)


def country_code(text: str) -> str:
    """The ISO 3166 code in capitals, or "" for text that is none."""
    code = text.strip().upper().replace("UK", "GB")
    return code if re.fullmatch("[A-Z]{2}", code) else ""


def _country(text: str) -> str:
    if not country_code(text):
        raise ValueError("write a country's two-letter code, such as NL")
    return country_code(text)


def _language(text: str) -> str:
    tag = re.fullmatch("([a-z]{2,3})(-[a-z]{4})?(-[a-z]{2}|-[0-9]{3})?", text.lower().replace("_", "-"))
    if not tag:
        raise ValueError("write a language's code, such as de, pt-BR or zh-Hant")
    language, script, region = tag.groups("")
    return language + script.title() + region.upper()


def _private_host(entry: str) -> str:
    entry = entry.strip().lower().rstrip(".")
    with suppress(ValueError):
        return str(ip_network(entry.strip("[]"), strict=False))
    if not re.fullmatch(r"(?:[\w-]+\.)*[\w-]*[^\W\d][\w-]*", entry):
        raise ValueError("give a host name, an address or a network, such as wiki.corp or 10.0.0.0/8, with no port")
    return entry.encode("idna").decode()


def _contact(text: str) -> str:
    if not re.fullmatch(r"https?://\S+|\S+@\S+", text) or not re.fullmatch(r"[!-'*-~]{1,200}", text):
        raise ValueError("write an email address or a URL, in ASCII and without brackets")
    return text


def _scraper_url(text: str) -> str:
    url = http_url(text)
    if "@" in urlsplit(url).netloc:
        raise ValueError("leave out the user and password, and give the scraper's key")
    return url


PrivateHost = Annotated[str, AfterValidator(_private_host)]


class Scraper(Section):
    """A service with Firecrawl's API, for pages that need a browser."""

    url: Annotated[str, or_empty(_scraper_url)] = ""
    key: Key = SecretStr("")

    @property
    def endpoint(self) -> str:
        return self.url.removesuffix("/v2/scrape").removesuffix("/v2") + "/v2/scrape"


class WebSearch(Section):
    enabled: bool = True
    tool: str = ""
    max_results: Number = Field(default=5, ge=1, le=20)
    max_searches_per_request: Number = Field(default=3, ge=1, le=10)
    timeout_ms: Number = Field(default=15000, ge=1, le=600_000)
    tool_description: str = Field(default=TOOL_DESCRIPTION, min_length=1)
    system_note: str = SYSTEM_NOTE
    allowed_domains: tuple[Domain, ...] = ()
    blocked_domains: tuple[Domain, ...] = ()
    redact: tuple[Pattern, ...] = ()
    client_search_tools: tuple[str, ...] = ("web_search", "search_web", "WebSearch")
    read_pages: bool = True
    page_wait_ms: Number = Field(default=2000, ge=1, le=60_000)
    private_hosts: tuple[PrivateHost, ...] = ()
    contact: Annotated[str, or_empty(_contact)] = ""
    proxy_resolves_names: bool = False
    scraper: Scraper = Scraper()
    evidence_chars: EvidenceChars = "auto"
    citations: CitationMode = "links"
    language: Annotated[str, or_empty(_language)] = ""
    country: Annotated[str, or_empty(_country)] = ""
    safe_search: Literal["", "off", "moderate", "strict"] = ""
    background_jobs: tuple[Pattern, ...] = BACKGROUND_JOBS
    header: HeaderName = "x-sidecar-boons"

    @property
    def chars_without_model(self) -> int:
        """The size of a search's evidence where the model is unknown, as over MCP."""
        return SIZE_CHARS["medium"] if self.evidence_chars == "auto" else self.evidence_chars

    def may_use(self, provider: str) -> bool:
        return self.tool in ("", provider)
