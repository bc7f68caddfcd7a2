"""Why a file gave no document. Both errors cross from a worker to the sidecar, so both can be pickled."""

from typing import Literal

Reason = Literal["wall", "shell", "unsupported", "broken"]

_MESSAGES: dict[Reason, str] = {
    "wall": "The site sent a bot check, a login form or a consent form in place of the page",
    "shell": "The page has no readable text",
    "unsupported": "The page is not HTML, text, PDF, Word, PowerPoint or Excel",
    "broken": "The page could not be read",
}


class Unreadable(Exception):
    """The message is for the model, so `detail` never quotes the file."""

    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        message = _MESSAGES[self.reason]
        return f"{message}: {self.detail}" if self.detail else message


class Refresh(Exception):
    """The page only sends the browser on to `target`, an absolute URL."""

    def __init__(self, target: str) -> None:
        super().__init__(target)
        self.target = target
