"""Progress lines for the client. Each is one whole line of a fixed form, so that a replayed one can be removed."""

import re

from sidecar.toolcalls.definitions import FETCH, NAMES, SEARCH

_SEARCHING, _READING, _WARNING = "🔎", "📄", "⚠️"
_ICONS = {SEARCH: _SEARCHING, FETCH: _READING}
_LINE = rf"(?:{'|'.join((*_ICONS.values(), _WARNING))}) (?:{'|'.join(NAMES)}): [^\n]*?(?:\n|(?=</think>)|$)"
_MARKERS = re.compile(rf"(?:^|(?<=<think>)|(?<=^> )){_LINE}", re.MULTILINE)
_EMPTY_THINKING = re.compile(r"\A\s*<think>\s*</think>\s*")


def started(tool: str, subject: str) -> str:
    return _line(_ICONS[tool], tool, subject)


def failed(tool: str, reason: str) -> str:
    return _line(_WARNING, tool, reason)


def strip(text: str) -> str:
    if _SEARCHING not in text and _READING not in text and _WARNING not in text:
        return text
    stripped, count = _MARKERS.subn("", text)
    return _EMPTY_THINKING.sub("", stripped) if count else text


def _line(icon: str, tool: str, text: str) -> str:
    return f"{icon} {tool}: {' '.join(text.replace('</think>', ' ').split())}\n"
