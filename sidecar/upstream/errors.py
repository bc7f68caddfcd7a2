"""A model server's error, in one line for a person."""

import re

from sidecar.jsonio import as_dict, as_str, loads

MAX_CHARS = 300


def error_text(body: str) -> str:
    """The message in a JSON error, or else the opening of the text, such as a gateway's HTML page."""
    try:
        reply = as_dict(loads(body))
    except ValueError:
        reply = {}
    message = as_str(as_dict(reply.get("error", reply)).get("message")) or as_str(reply.get("error"))
    text = re.sub("<[^<>]*>", " ", body) if body.lstrip().startswith("<") else message or body
    return " ".join(text.split())[:MAX_CHARS]
