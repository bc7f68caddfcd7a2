"""The one mechanism behind every admin form.

- Only a field that differs from what the page showed is saved, and only while its setting still has that value.
- Whichever button is pressed, what was typed and not saved comes back with the page.
- A button named `reset` and a field's name undoes that setting's edit, and no other. Where that would send a
  secret to another address, the page asks first, with a button named `reset-together`.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

from aiohttp import web
from msgspec import Struct

from sidecar.admin.draft import SEALED_FIELD, Draft, is_key
from sidecar.admin.pages.values import View, field_name, field_path, from_text, lines, to_text
from sidecar.admin.render import page
from sidecar.admin.replies import STORE_DOWN, AdminError, read_form
from sidecar.admin.settings_view import holds_mask
from sidecar.admin.words import in_page_words
from sidecar.config import PROVIDERS, Settings
from sidecar.config.edits import MODELS, Baseline, KeyPath, is_entry
from sidecar.config.masks import MASK, RETYPE
from sidecar.config.patch import InvalidEdit, MovedSecret, patched
from sidecar.config.providers import is_secret_name
from sidecar.config.web_search import SCRAPER
from sidecar.jsonio import Json, as_dict
from sidecar.services import SERVICES
from sidecar.store import StoreDown

_PROVIDER = ".".join((*PROVIDERS, ""))
_CONNECTION = ("type", "url", "key", "headers")  # these may hold a secret, or say where one goes
_RESET_TOGETHER = {"type": "type", "url": "address", "key": "key", "headers": "headers", "params": "parameters"}


class Field(Struct, frozen=True):
    name: str
    text: str
    problem: str
    kept: str  # a typed key, encrypted
    was: str = ""
    saved: str = ""
    source: str = ""
    reset_to: str | None = None  # None where there is no edit to undo


class ResetQuestion(Struct, frozen=True):
    name: str  # the path that the provider's or the scraper's fields start with
    owner: str
    edited: list[str]  # what would be reset, in the page's words


class Form:
    def __init__(self, request: web.Request, sent: dict[str, str], draft: Draft) -> None:
        self._request = request
        self.page = draft.page
        self._labels: dict[str, tuple[str, Field]] = {}
        self._resets = [field_path(name) for name in sent if name.startswith(("reset/", "reset-together/"))]
        self._together = any(name.startswith("reset-together/") for name in sent)
        self.reset_question: ResetQuestion | None = None
        self.live = request.app[SERVICES].live
        self._current, self._configured = View(self.live.current), View(self.live.configured)
        self.sent = sent  # by the form whose button was pressed
        self.typed = draft.typed  # in all of the page's forms
        self.message, self.result = draft.message, draft.result
        self.problems: dict[str, str] = {}  # by dotted setting, or by a plain field's name
        self.status = 200

    @classmethod
    async def of(cls, request: web.Request) -> Self:
        draft = await Draft.posted(request) if request.method == "POST" else Draft.in_address(request)
        return cls(request, await read_form(request), draft)

    def render(self, template: str, **values: Any) -> web.Response:
        self._current = View(self.live.current)
        return page(self._request, template, status=self.status, form=self, **values)

    def field(self, *path: str) -> Field:
        name, source, saved = field_name(path), self.live.source(*path), self._current.text(path)
        text, kept = self.typed.get(name, saved), self._keep(name)
        was = saved and SEALED_FIELD.issue(self._request, self._current.digest(path)) if is_key(name) else saved
        if kept or text != saved:
            was = self.typed.get(f"was{name}", was)
        # What an edit has added has no configured address to go back to. It is removed instead.
        entry = path if is_entry(path) else path[:-1] if _is_connection(path) else ()
        reset_to = self._configured.text(path) if source == "edited" and self._configured.has(entry) else None
        problem = self._problem(".".join(path), text, self._current.value(path))
        return Field(name, MASK if kept else text, problem, kept, was, saved, source, reset_to)

    def plain(self, name: str, default: str = "") -> Field:
        """A field that is no setting, such as the name of a provider to add."""
        kept = self._keep(name)
        return Field(name, MASK if kept else self.typed.get(name, default), self._problem(name), kept)

    def label(self, field: Field, label: str) -> str:
        """Notes the label for `summary`."""
        path = field_path(field.name)
        whole = f"{label} of {path[-2]}" if path[:-2] == PROVIDERS else label
        self._labels[".".join(path) or field.name] = whole, field
        return label

    def summary(self) -> list[tuple[str, str]]:
        """Each problem with its field's label, or else the name of its provider or rule."""
        labelled = [(label, field.problem) for label, field in self._labels.values() if field.problem]
        others = {key: text for key, text in self.problems.items() if not any(_within(key, at) for at in self._labels)}
        for key, text in others.items():
            labelled.append((key.removeprefix(_PROVIDER).removeprefix("models."), in_page_words(text)))
        return labelled

    def touches(self, *path: str) -> bool:
        """Whether anything under this path is typed or has a problem, and so should be in sight."""
        typed = any(_within(name, field_name(path), "/") for name in self.typed)
        return typed or any(_within(key, ".".join(path)) for key in self.problems)

    def given(self, name: str) -> str:
        return self.typed.get(name, "").strip() if name in self.sent else ""

    def changes(self, under: KeyPath = ()) -> Json:
        """The merge patch for the reset button that was pressed, or else for what was typed."""
        patch: Json = {}
        for path in self._resets:
            if self._together:
                put(patch, path, dict.fromkeys(self._edited_together(path)))
            elif is_entry(path):  # this also brings back one that was removed
                put(patch, path, dict.fromkeys(as_dict(self._configured.value(path))))
            else:
                put(patch, path, None)
        for name in () if self._resets else self.sent:
            path = field_path(name)
            if name.startswith("/") and name in self.typed and path[: len(under)] == under:
                try:
                    put(patch, path, self._parse(path, self.typed[name]))
                except ValueError as error:
                    self.refuse(".".join(path), str(error))
        return patch

    def refuse(self, key: str, problem: str, status: int = 400) -> None:
        self.problems[key] = problem
        self.status = status

    @contextmanager
    def catching(self, key: str = "") -> Iterator[None]:
        """A failure in the block becomes a problem on the page, under `key`."""
        try:
            yield
        except InvalidEdit as error:
            if isinstance(error, MovedSecret) and self._resets and not self._together:
                self._ask_before_reset(self._resets[0])
            else:
                self.problems, self.status = error.problems | self.problems, max(self.status, 400)
        except AdminError as refusal:
            self.refuse(key, str(refusal), refusal.status)
        except StoreDown:
            self.refuse("", STORE_DOWN, 503)

    def check(self, patch: Json, current: Settings) -> Settings:
        """The settings as the patch would make them. Raises InvalidEdit."""
        if stale := self._stale(patch, View(current)):
            self.status = 409
            raise InvalidEdit(stale)
        wanted = View(patched(current, patch, Baseline(self.live.configured)))
        for path, value in () if self._resets else _leaves(patch):
            # In a patch, null means "as configured". That is not what emptying a field asks for.
            emptied = value is None and any(_within(field_name(path), name, "/") for name in self.typed)
            if emptied and wanted.has(path):
                self.refuse(".".join(path), "the configuration sets it: give another value, or remove it there")
        if self.problems:
            raise InvalidEdit({})
        return wanted.settings

    async def save(self, patch: Json, message: str = "", warning: str = "") -> None:
        """Redirects on success. Otherwise the caller renders the page, with the problems."""
        changed = False

        def check(current: Settings) -> None:
            nonlocal changed
            changed = self.check(patch, current) != current

        with self.catching():
            await self.live.edit(patch, check)
            self._forget([field_name(path) for path, _ in _leaves(patch)])
            caution = {"caution": warning} if warning else {}
            done = f"{message or ('Reset.' if self._resets else 'Saved.')} It applies from the next request."
            self.finish(done if changed else "Nothing was changed: the settings already had these values.", **caution)

    def finish_if_added(self, path: KeyPath, value: Any, message: str) -> None:
        """Redirects if an earlier press has added just this, as at a double click."""
        with suppress(InvalidEdit):
            current = self.live.current
            unchanged = patched(current, put({}, path, value), Baseline(self.live.configured)) == current
            if unchanged and self.live.source(*path) == "edited":
                self.finish(message)

    def finish(self, message: str = "", anchor: str = "", **result: Any) -> None:
        """Redirects to the page with this outcome. If that is too long for an address, the caller renders it."""
        self._forget([name for name in self.sent if "/" not in name])
        self.message, self.result = message, result
        if url := Draft(self.page, self.typed, message, result).url(self._request):
            raise web.HTTPSeeOther(f"{url}#{anchor}" if anchor else url)

    def _ask_before_reset(self, path: KeyPath) -> None:
        owner = SCRAPER if path[:-1] == SCRAPER else path[: len(PROVIDERS) + 1]
        edited = [_RESET_TOGETHER[name] for name in self._edited_together(owner)]
        self.reset_question = ResetQuestion(field_name(owner), owner[-1], edited)

    def _edited_together(self, owner: KeyPath) -> list[str]:
        edited = [name for name in _RESET_TOGETHER if self.live.source(*owner, name) == "edited"]
        params = (*owner, "params")
        params_are_secret = MASK in self._current.text(params) + self._configured.text(params)
        return [name for name in edited if name != "params" or params_are_secret]

    def _stale(self, patch: Json, now: View) -> dict[str, str]:
        """The settings in the patch, and the providers and rules above them, that have changed behind the page."""
        stale: dict[str, str] = {}
        for path in dict.fromkeys(leaf[: depth + 1] for leaf, _ in _leaves(patch) for depth in range(len(leaf))):
            name, key, text = field_name(path), ".".join(path), now.text(path)
            was = self.sent.get(f"was{name}")
            if was and is_key(name):
                fresh = SEALED_FIELD.subject(self._request, was) == now.digest(path)
            else:
                fresh = was in (None, text) or self.typed.get(name) == text
            if fresh or any(_within(key, above) for above in stale):
                continue
            self.typed.pop(f"was{name}", None)  # the page shows the new value, so a second Save is meant
            if is_entry(path):
                stale[key] = f"it was {'changed' if now.has(path) else 'removed'} after this page was opened"
            else:
                value = f" to “{text}”" if text and not is_key(name) else ""
                stale[key] = f"it was changed{value} after this page was opened. Save again to replace that"
        return stale

    def _parse(self, path: KeyPath, text: str) -> Any:
        current = self._current.value(path)
        value = from_text(text, current, secret=_is_connection(path))
        items = [value]
        if isinstance(value, dict):  # of the parameters, only some are secrets
            named = [(at[-1], item) for at, item in _leaves(value) if item != MASK]
            items = [item for name, item in named if path[-1] != "params" or is_secret_name(name)]
        masked = is_key(field_name(path)) or MASK in to_text(current)
        if masked and any(holds_mask(to_text(item)) for item in items):
            raise ValueError(RETYPE)
        optional = path[:-2] == MODELS or path[:-1] == ("users", "limits")
        return None if optional and not text.strip() else value

    def _forget(self, names: list[str]) -> None:
        def is_used(typed: str) -> bool:
            own = typed.removeprefix("was")
            return any(_within(own, name, "/") or _within(name, own, "/") for name in names)

        self.typed = {name: text for name, text in self.typed.items() if not is_used(name)}

    def _keep(self, name: str) -> str:
        text = self.typed.get(name)
        return SEALED_FIELD.issue(self._request, text) if text and is_key(name) else ""

    def _problem(self, key: str, text: str = "", value: Any = None) -> str:
        """It quotes what was typed, unless that may be a secret. Of a list or a mapping, it quotes the entry."""
        found = []
        if problem := self.problems.get(key):
            secret = key.rpartition(".")[2] in (*_RESET_TOGETHER, "upstream_api_key")
            quotable = text and "\n" not in text and not secret and self.status == 400
            problem = in_page_words(problem)
            found.append(f"“{text}”: {problem}" if quotable else problem)
        entries = {str(index): line for index, line in enumerate(lines(text))} if isinstance(value, list) else {}
        for at, problem in self.problems.items():
            if isinstance(value, list | dict) and (entry := at.removeprefix(f"{key}.")) != at:
                found.append(f"“{entries.get(entry, entry)}”: {problem}")
        return "; ".join(found)


def put(patch: Json, path: KeyPath, value: Any) -> Json:
    section = patch
    for step in path[:-1]:
        section[step] = as_dict(section.get(step))
        section = section[step]
    section[path[-1]] = value
    return patch


def _leaves(patch: Json, above: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    for key, value in patch.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, (*above, key))
        else:
            yield (*above, key), value


def _is_connection(path: KeyPath) -> bool:
    return path[:-2] == PROVIDERS and path[-1] in _CONNECTION


def _within(key: str, above: str, separator: str = ".") -> bool:
    return f"{key}{separator}".startswith(f"{above}{separator}")
