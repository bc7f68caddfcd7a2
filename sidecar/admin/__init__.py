"""The management port (health, metrics, API and pages), and the user's own page on the proxy port."""

from aiohttp import web

from sidecar.admin import access, api, health, pages, user
from sidecar.admin.render import add_assets
from sidecar.admin.replies import explain_errors
from sidecar.admin.visitor import PREFIX
from sidecar.proxy.parts import PARTS, Parts


def create_admin(parts: Parts) -> web.Application:
    app = web.Application(middlewares=[explain_errors, access.admins_only])
    app[PARTS] = parts
    add_assets(app)
    for routes in (health.routes, access.routes, api.routes, *pages.ROUTES):
        app.add_routes(routes)
    return app


def add_user_routes(app: web.Application, parts: Parts) -> None:
    own = web.Application(middlewares=[explain_errors])
    own[PARTS] = parts
    add_assets(own)
    own.add_routes(user.routes)
    app.add_subapp(PREFIX, own)
