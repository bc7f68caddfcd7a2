"""Tells a user's own words from the files that a front end has put into the same message."""

import re

from sidecar.jsonio import Json, as_dicts, as_str

# A front end puts a file's text between such tags. One that prompts for its tools does the same with their results.
_UPLOAD_TAG = re.compile(
    r"<(source|context|files?|file_\w+|files_info|documents?|attachments?"
    r"|(?:tool|tool_use|function)_(?:result|response|output)s?)[\s>]",
    re.IGNORECASE,
)
_UPLOAD_HEADING = re.compile(r"--- (?:PDF )?File: [^\n]{1,300} ---")  # llama.cpp's, above a text that has no end mark
_FENCED_UPLOAD = re.compile(r"Attached document\(s\):\n```md(?:.*```|.*)", re.DOTALL)  # LibreChat's
_CLOSING_TAG = re.compile(r"</(\w{1,40})>")


def has_upload(text: str) -> bool:
    return any(pattern.search(text) for pattern in (_UPLOAD_TAG, _FENCED_UPLOAD, _UPLOAD_HEADING))


def own_words(message: Json) -> str:
    parts = (_UPLOAD_HEADING.split(text, maxsplit=1)[0] for text in texts_of_parts(message))
    return _without_enclosed_uploads("\n".join(parts))


def texts_of_parts(message: Json) -> list[str]:
    content = message.get("content")
    return [content] if isinstance(content, str) else [as_str(part.get("text")) for part in as_dicts(content)]


def _without_enclosed_uploads(text: str) -> str:
    """A file may hold a closing tag itself, so an upload runs to the last such tag in the message."""
    text = _FENCED_UPLOAD.sub("", text)
    ends = {tag[1].lower(): tag.end() for tag in _CLOSING_TAG.finditer(text)}
    kept, position = [], 0
    for tag in _UPLOAD_TAG.finditer(text):
        if position <= tag.start() < (end := ends.get(tag[1].lower(), 0)):
            kept.append(text[position : tag.start()])
            position = end
    return "\n".join([*kept, text[position:]])
