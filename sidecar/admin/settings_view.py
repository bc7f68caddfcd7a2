"""The settings as they may be shown: in the file's shape, with a mask in the place of each secret."""

import re
from typing import Any

from sidecar.config import Settings
from sidecar.jsonio import Json, as_dict

MASK = "**********"  # as pydantic writes a secret

_URL_CREDENTIALS = re.compile(r"^(https?://)[^/]*@", re.IGNORECASE)
_FIXED = ("upstream", "store")


def mask_url(url: str) -> str:
    return _URL_CREDENTIALS.sub(rf"\g<1>{MASK}@", url)


def shown(settings: Settings) -> Json:
    view = settings.model_dump(mode="json")
    view["upstream"] = mask_url(view["upstream"])
    for provider in view["integrations"]["search"]["providers"].values():
        provider["url"] = mask_url(provider["url"])
    return view


def without_echoes(patch: Json, settings: Settings) -> Json:
    """Lets a client send back all that it read: a mask, or a fixed setting left as it was, is no edit."""
    view = shown(settings)
    edits = {key: value for key, value in patch.items() if key not in _FIXED or value != view[key]}
    return _without_masks(edits, view)


def _without_masks(patch: Json, view: Json) -> Json:
    return {
        key: _without_masks(value, as_dict(view.get(key))) if isinstance(value, dict) else value
        for key, value in patch.items()
        if not _is_echoed_mask(value, view.get(key))
    }


def _is_echoed_mask(value: Any, shown_value: Any) -> bool:
    return isinstance(value, str) and MASK in value and value in (MASK, shown_value)
