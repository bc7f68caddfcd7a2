"""What was typed into a form and is not saved yet, and how it survives a redirect.

A setting's field is named by its path, such as `/web_search/max_results`. Hidden fields go with it:

- `was` and the name: what the page first showed. For a key, that is an encrypted digest.
- `kept` and the name: a key that was typed but not saved, encrypted. The field itself shows a mask.
"""

from typing import Self
from urllib.parse import parse_qsl

from aiohttp import web
from msgspec import Struct, field
from msgspec.structs import asdict

from sidecar import jsonio
from sidecar.admin.replies import read_form
from sidecar.admin.session import Ticket
from sidecar.config.masks import MASK

MAX_TOKEN_CHARS = 6000  # aiohttp and nginx refuse a request line of 8 KiB
SEALED_FIELD = Ticket("field", 30 * 86400)
_DRAFT = Ticket("draft", 12 * 3600)


class Draft(Struct, frozen=True):
    """It travels encrypted in the page's address, so any replica can show it, and Reload and Back repeat nothing."""

    page: str = "/"
    typed: dict[str, str] = field(default_factory=dict)
    message: str = ""
    result: jsonio.Json = field(default_factory=dict)  # such as a test's

    @classmethod
    def in_address(cls, request: web.Request) -> Self:
        sealed = _DRAFT.subject(request, request.query.get("draft", ""))
        return cls(**jsonio.loads(sealed)) if sealed else cls(_page_of(request))

    @classmethod
    async def posted(cls, request: web.Request) -> Self:
        """The script sends the page's other forms along as `unsaved`, so that no button loses their input."""
        sent = await read_form(request)
        others = dict(parse_qsl(sent.pop("unsaved", "").replace("%0D%0A", "%0A"), keep_blank_values=True))
        return cls(_page_of(request), _typed(request, others) | _typed(request, sent))

    def url(self, request: web.Request, path: str = "") -> str:
        """Empty if the draft is too long for an address."""
        token = _DRAFT.issue(request, jsonio.dumps(asdict(self)).decode())
        return f"{path or self.page}?draft={token}" if len(token) <= MAX_TOKEN_CHARS else ""


def is_key(name: str) -> bool:
    return name in ("key", "/upstream_api_key", "/web_search/scraper/key") or (
        name.startswith("/integrations/") and name.endswith("/key")
    )


def _page_of(request: web.Request) -> str:
    return "/" + request.path.split("/")[1]


def _typed(request: web.Request, fields: dict[str, str]) -> dict[str, str]:
    """The fields that differ from what the page showed, each with its `was`."""
    typed: dict[str, str] = {}
    for name, sent in fields.items():
        text = (sent == MASK and SEALED_FIELD.subject(request, fields.get(f"kept{name}", ""))) or sent
        if name.startswith("/"):
            was = fields.get(f"was{name}")
            if text != (MASK if was and is_key(name) else was):
                typed |= {name: text} if was is None else {name: text, f"was{name}": was}
        elif text and "/" not in name and name not in ("csrf", "keptkey", "browser_key"):
            typed[name] = text
    return typed
