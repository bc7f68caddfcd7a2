"""How secrets read back where they stand inside another setting: in a provider's address or its parameters."""

import re
from typing import Any
from urllib.parse import unquote_plus

from pydantic import SecretStr

from sidecar.config.providers import is_secret_name

MASK = str(SecretStr("how a secret reads back"))
RETYPE = "the stars only stand for the saved secret. Clear them, and enter it in full"


def mask_url(url: str) -> str:
    """Hides the user and password, and each parameter whose name says that it is a secret."""
    address, mark, query = url.partition("?")
    address = re.sub(r"(?i)^(https?://)[^/]*@", rf"\g<1>{MASK}@", address)
    return address + mark + "&".join(_mask_parameter(parameter) for parameter in query.split("&"))


def mask_params(value: Any, name: str = "") -> Any:
    """Hides each text with a secret's name, at any depth."""
    if isinstance(value, dict):
        return {key: mask_params(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [mask_params(item, name) for item in value]
    return MASK if isinstance(value, str) and _is_secret(name, value) else value


def _mask_parameter(parameter: str) -> str:
    name, _, value = parameter.partition("=")
    return f"{name}={MASK}" if _is_secret(unquote_plus(name), value) else parameter


def _is_secret(name: str, value: str) -> bool:
    return bool(value) and is_secret_name(name) and "{query}" not in value
