"""The settings as they may be shown: in the file's shape, with a mask in the place of each secret."""

from sidecar.config import Settings
from sidecar.config.masks import MASK, mask_params, mask_url
from sidecar.jsonio import Json, as_dict


def shown(settings: Settings) -> Json:
    view = settings.model_dump(mode="json")
    for provider in view["integrations"]["search"]["providers"].values():
        provider["url"] = mask_url(provider["url"])
        provider["params"] = mask_params(provider["params"])
    return view


def holds_mask(text: str) -> bool:
    """Whether any of a mask is left in what was typed, as after one Backspace or a paste beside it."""
    return text.startswith("*") or "**" in text


def without_masks(patch: Json, view: Json) -> Json:
    """Lets a client send back all that it read: a masked value, left as it was shown, is no edit."""
    return {
        key: without_masks(value, as_dict(view[key])) if isinstance(value, dict) and key in view else value
        for key, value in patch.items()
        if not (isinstance(value, str | list) and MASK in str(value) and value == view.get(key))
    }
