"""Web search for any self-hosted model, as a reverse proxy or as aiohttp middleware."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sidecar.app import create_admin_app, create_app, setup
    from sidecar.config import Settings
    from sidecar.server.identity import USER

__all__ = ["USER", "Settings", "create_admin_app", "create_app", "setup"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `sidecar --help` does not load the server."""
    if name not in __all__:
        raise AttributeError(f"module 'sidecar' has no attribute {name!r}")
    home = {"USER": "server.identity", "Settings": "config"}.get(name, "app")
    return getattr(import_module(f"sidecar.{home}"), name)
