"""Tells a user's own words from the files that a front end has put into the same message."""

import re

# A front end puts a file's text between such tags.
_UPLOAD_TAG = re.compile(r"<(source|context|files?|file_\w+|files_info|documents?|attachments?)[\s>]", re.IGNORECASE)
_FENCED_UPLOAD = re.compile(r"Attached document\(s\):\n```md(?:.*```|.*)", re.DOTALL)  # LibreChat's
_CLOSING_TAG = re.compile(r"</(\w{1,40})>")


def has_upload(text: str) -> bool:
    return bool(_UPLOAD_TAG.search(text) or _FENCED_UPLOAD.search(text))


def without_uploads(text: str) -> str:
    """A file may hold a closing tag itself, so an upload runs to the last such tag in the message."""
    text = _FENCED_UPLOAD.sub("", text)
    ends = {tag[1].lower(): tag.end() for tag in _CLOSING_TAG.finditer(text)}
    kept, position = [], 0
    for tag in _UPLOAD_TAG.finditer(text):
        if position <= tag.start() < (end := ends.get(tag[1].lower(), 0)):
            kept.append(text[position : tag.start()])
            position = end
    return "\n".join([*kept, text[position:]])
