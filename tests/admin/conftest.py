from dataclasses import dataclass
from html.parser import HTMLParser

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient

from sidecar.app import create_admin_app, create_app
from sidecar.services import SERVICES, Services
from tests.admin.tab import Tab


@dataclass
class Site:
    services: Services
    proxy: TestClient
    admin: TestClient  # sends the admin token
    browser: TestClient  # on the same port, with only its cookies

    @property
    def settings(self):
        return self.services.live.current

    async def get(self, path):
        response = await self.admin.get(path)
        assert response.status == 200
        return await (response.json() if path.startswith("/api/") else response.text())

    async def tab(self, path):
        return await Tab(self.admin).open(path)

    async def sign_in(self):
        return await self.browser.post("/sign-in", data={"token": self.services.store.admin_token})


@pytest.fixture
def open_site(aiohttp_client, settings_for, clock):
    async def open_site(reread=None, **sections):
        app = create_app(settings_for(**sections), reread=reread, clock=clock)
        proxy = await aiohttp_client(app)
        bearer = {"Authorization": f"Bearer {app[SERVICES].store.admin_token}"}
        admin = await aiohttp_client(create_admin_app(app), headers=bearer)
        return Site(app[SERVICES], proxy, admin, await aiohttp_client(admin.server))

    return open_site


@pytest.fixture
async def site(open_site):
    return await open_site()


@pytest.fixture
def model_with_keys(model):
    """The model server now accepts only keys that start with `good`."""

    async def check(request):
        accepted = request.headers.get("Authorization", "").startswith("Bearer good")
        return web.json_response({}, status=400 if accepted else 401)

    model.routes["/v1/chat/completions"] = check


def providers(**entries):
    return {"integrations": {"search": {"providers": entries}}}


def hidden_fields(html):
    """The hidden fields that a browser would send along, from all of a page's forms."""
    fields = {}

    class Parser(HTMLParser):
        def handle_starttag(self, tag, attrs):
            attrs = dict(attrs)
            if attrs.get("type") == "hidden" and not attrs["name"].startswith("/"):
                fields[attrs["name"]] = attrs["value"]

    Parser().feed(html)
    return fields
