"""Signed cookies, and the guard against forms sent from other sites. Any replica can check either."""

from dataclasses import dataclass

from aiohttp import web

from sidecar.admin.render import CSRF
from sidecar.admin.replies import Refusal, read_form
from sidecar.services import SERVICES


@dataclass(frozen=True, slots=True)
class Ticket:
    """One kind of signed, expiring token. The name is signed too, so one kind never passes for another."""

    name: str
    max_age_s: int

    def issue(self, request: web.Request, subject: str) -> str:
        return request.app[SERVICES].store.sign(f"{self.name}:{subject}")

    def subject(self, request: web.Request, token: str) -> str:
        """Empty for a token that is forged, expired or of another kind."""
        payload = request.app[SERVICES].store.unsign(token, self.max_age_s)
        name, _, subject = (payload or "").partition(":")
        return subject if name == self.name else ""


@dataclass(frozen=True, slots=True)
class Session(Ticket):
    """A ticket kept in a cookie."""

    path: str

    def read(self, request: web.Request) -> str:
        return self.subject(request, request.cookies.get(self.name, ""))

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

    def end(self, location: str) -> web.HTTPSeeOther:
        redirect = web.HTTPSeeOther(location)
        redirect.del_cookie(self.name, path=self.path)
        return redirect


_FORM = Ticket("form", 12 * 3600)


async def guard_forms(request: web.Request, owner: str) -> None:
    """Refuses a change that lacks a token given to this owner, and makes the token for the next form."""
    if request.method not in ("GET", "HEAD"):
        token = request.headers.get("X-CSRF-Token") or (await read_form(request)).get("csrf", "")
        if _FORM.subject(request, token) != owner:
            raise Refusal(403, "This form has expired, or came from another site. Reload it and try again.")
    request[CSRF] = _FORM.issue(request, owner)


def refuse_other_sites(request: web.Request) -> None:
    """For the sign-in forms, which come before any session that a token could belong to."""
    if request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
        raise Refusal(403, "This form came from another site.")
