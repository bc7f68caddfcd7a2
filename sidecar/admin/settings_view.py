"""The settings as they may be shown: in the file's shape, with a mask in the place of each secret."""

from sidecar.config import Settings
from sidecar.config.edits import MASK, mask_url
from sidecar.jsonio import Json, as_dict, as_str

RETYPE = "the stars only stand for the saved secret. Clear them, and enter it in full"


def shown(settings: Settings) -> Json:
    view = settings.model_dump(mode="json")
    for provider in view["integrations"]["search"]["providers"].values():
        provider["url"] = mask_url(provider["url"])
    return view


def holds_mask(text: str) -> bool:
    """Whether any of a mask is left in what was typed, as after one Backspace or a paste beside it."""
    return text.startswith("*") or "**" in text


def without_masks(patch: Json, view: Json) -> Json:
    """Lets a client send back all that it read: a masked value, left as it was shown, is no edit."""
    return {
        key: without_masks(value, as_dict(view[key])) if isinstance(value, dict) and key in view else value
        for key, value in patch.items()
        if not (MASK in as_str(value) and value == view.get(key))
    }
