"""The settings as they may be shown: in the file's shape, with a mask in the place of each secret."""

import re

from sidecar.config import Settings
from sidecar.config.edits import MASK
from sidecar.jsonio import Json, as_dict, as_str

_URL_CREDENTIALS = re.compile(r"^(https?://)[^/]*@", re.IGNORECASE)


def shown(settings: Settings) -> Json:
    view = settings.model_dump(mode="json")
    for provider in view["integrations"]["search"]["providers"].values():
        provider["url"] = _URL_CREDENTIALS.sub(rf"\g<1>{MASK}@", provider["url"])
    return view


def without_masks(patch: Json, view: Json) -> Json:
    """Lets a client send back all that it read: a masked value, left as it was shown, is no edit."""
    return {
        key: without_masks(value, as_dict(view[key])) if isinstance(value, dict) and key in view else value
        for key, value in patch.items()
        if not (MASK in as_str(value) and value == view.get(key))
    }
