"""Signed cookies, and the guard against forms sent from other sites. Any replica can check either."""

from contextlib import suppress

from aiohttp import web
from msgspec import Struct

from sidecar.admin.render import CSRF
from sidecar.admin.replies import AdminError, read_form
from sidecar.services import SERVICES
from sidecar.store import StoreDown


class Ticket(Struct, frozen=True):
    """One kind of signed, expiring token. The name is signed too, so one kind never passes for another."""

    name: str
    max_age_s: int

    def issue(self, request: web.Request, subject: str) -> str:
        return request.app[SERVICES].store.sign(f"{self.name}:{subject}")

    def subject(self, request: web.Request, token: str) -> str:
        """Empty for a token that is forged, expired or of another kind."""
        return self._subject_in(request.app[SERVICES].store.unsign(token, self.max_age_s))

    async def holder(self, request: web.Request, token: str) -> str:
        """As `subject`, and also empty for a token that has been ended."""
        return self._subject_in(await request.app[SERVICES].store.tokens.verify(token, self.max_age_s))

    async def end_all(self, request: web.Request, subject: str) -> None:
        await request.app[SERVICES].store.tokens.end_all(f"{self.name}:{subject}")

    def _subject_in(self, payload: str | None) -> str:
        name, _, subject = (payload or "").partition(":")
        return subject if name == self.name else ""


class Session(Ticket, frozen=True):
    """A ticket kept in a cookie."""

    path: str

    async def read(self, request: web.Request) -> str:
        return await self.holder(request, request.cookies.get(self.name, ""))

    def begin(self, request: web.Request, subject: str, location: str) -> web.HTTPSeeOther:
        redirect = web.HTTPSeeOther(location)
        redirect.set_cookie(
            self.name,
            self.issue(request, subject),
            max_age=self.max_age_s,
            path=self.path,
            httponly=True,
            samesite="Lax",
            secure=request.secure or request.headers.get("X-Forwarded-Proto") == "https",
        )
        return redirect

    async def end(self, request: web.Request, location: str) -> web.HTTPSeeOther:
        with suppress(StoreDown):  # it has still ended in this process, and the browser loses its cookie
            await request.app[SERVICES].store.tokens.end(request.cookies.get(self.name, ""))
        redirect = web.HTTPSeeOther(location)
        redirect.del_cookie(self.name, path=self.path)
        return redirect


_FORM = Ticket("form", 30 * 86400)  # it outlasts its sign-in, for `came_from_our_form`


async def guard_forms(request: web.Request, owner: str) -> None:
    """Refuses a change that lacks a token given to this owner, and makes the token for the next form."""
    if request.method not in ("GET", "HEAD"):
        token = request.headers.get("X-CSRF-Token") or (await read_form(request)).get("csrf", "")
        if _FORM.subject(request, token) != owner:
            raise AdminError(403, "Nothing was saved: this form is from an earlier sign-in, or from another site.")
    request[CSRF] = _FORM.issue(request, owner)


async def came_from_our_form(request: web.Request) -> bool:
    """Whether we made this form, for any sign-in. Another site must not get to fill in a page."""
    return bool(_FORM.subject(request, (await read_form(request)).get("csrf", "")))


def refuse_other_sites(request: web.Request) -> None:
    """For the sign-in forms, which come before any session that a token could belong to."""
    if request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
        raise AdminError(403, "This form came from another site.")
