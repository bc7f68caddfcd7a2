"""A settings form: from the settings to its fields, and from what is sent back to a merge patch.

A field's name is its setting's path, such as `/web_search/max_results`. A hidden twin, `was` plus that name,
holds the text that the page first showed. Only fields that differ from their twin are saved, so a page left
open does not undo what someone else changed meanwhile. `reset` plus a name undoes that setting's edit.
"""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote

from aiohttp import web

from sidecar.admin.replies import read_form
from sidecar.admin.settings_view import shown
from sidecar.config.edits import MASK, lookup
from sidecar.jsonio import Json, as_dict
from sidecar.services import SERVICES
from sidecar.store import InvalidEdit, LiveSettings, StoreDown


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    text: str
    was: str
    source: str
    problem: str


@dataclass
class Form:
    live: LiveSettings
    view: Json
    sent: dict[str, str]
    problems: dict[str, str] = field(default_factory=dict)
    status: int = 200

    @classmethod
    async def of(cls, request: web.Request) -> "Form":
        live = request.app[SERVICES].live
        return cls(live, shown(live.current), await read_form(request))

    def field(self, *path: str) -> Field:
        name = "".join(f"/{quote(step, safe='')}" for step in path)
        was = self.sent.get(f"was{name}", _as_text(lookup(self.view, path)))
        dotted = ".".join(path)
        problems = [text for key, text in self.problems.items() if f"{key}.".startswith(f"{dotted}.")]
        return Field(name, self.sent.get(name, was), was, self.live.source(*path), "; ".join(problems))

    def changes(self) -> Json:
        patch: Json = {}
        for name, text in self.sent.items():
            kind, *steps = name.split("/")
            if steps and (kind == "reset" or (not kind and text != self.sent.get(f"was{name}"))):
                *sections, key = path = tuple(map(unquote, steps))
                if MASK in text:
                    self.refuse(".".join(path), "type it again in full, without the stars")
                section = patch
                for step in sections:
                    section[step] = as_dict(section.get(step))
                    section = section[step]
                section[key] = None if kind else _from_text(text, like=lookup(self.view, path))
        return patch

    def refuse(self, key: str, problem: str, status: int = 400) -> None:
        self.problems[key] = problem
        self.status = status

    async def save(self, patch: Json, then: str) -> None:
        """Redirects on success. Otherwise the page is shown again, with what was typed."""
        if self.problems:
            return
        try:
            await self.live.edit(patch)
        except InvalidEdit as error:
            self.problems, self.status = dict(error.problems), 400
        except StoreDown:
            self.refuse("store", "it is unavailable; try again shortly", 503)
        else:
            raise web.HTTPSeeOther(f"{then}?saved")


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def _from_text(text: str, like: Any) -> Any:
    if isinstance(like, list):
        return [line.strip() for line in text.splitlines() if line.strip()]
    return text  # the settings model reads numbers and switches from text
