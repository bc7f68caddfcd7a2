"""Which HTTP proxy a call to a provider or a page goes through."""

import re
from functools import cached_property
from urllib.request import getproxies, proxy_bypass

from yarl import URL

_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")  # a proxy would look on its own machine


class Proxies:
    """aiohttp's `trust_env` would read the environment on a thread for every call, and add passwords from ~/.netrc."""

    @cached_property
    def _by_scheme(self) -> dict[str, str]:
        return getproxies()

    def for_url(self, url: URL) -> str | None:
        proxy = self._by_scheme.get(url.scheme)
        if not proxy or _LOOPBACK.fullmatch(url.host or "") or proxy_bypass(f"{url.host}:{url.port}"):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"
