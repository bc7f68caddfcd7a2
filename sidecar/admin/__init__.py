"""The management port (health, metrics, API and pages), and the user's own page on the proxy port."""

from aiohttp import web

from sidecar.admin import access, api, health, pages, user
from sidecar.admin.render import add_assets
from sidecar.admin.replies import explain_errors
from sidecar.admin.throttle import THROTTLE, Throttle
from sidecar.admin.visitor import PREFIX
from sidecar.services import SERVICES, Services


def create_admin(services: Services) -> web.Application:
    app = web.Application(middlewares=[explain_errors, access.admins_only])
    app[SERVICES] = services
    app[THROTTLE] = Throttle(services.clock)
    add_assets(app)
    for routes in (health.routes, access.routes, api.routes, *pages.ROUTES):
        app.add_routes(routes)
    return app


def add_user_routes(app: web.Application, services: Services) -> None:
    own = web.Application(middlewares=[explain_errors])
    own[SERVICES] = services
    add_assets(own)
    own.add_routes(user.routes)
    app.add_subapp(PREFIX, own)
