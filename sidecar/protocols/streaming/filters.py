"""Text filters: what reads or edits an answer's text on its way to the client.

The text passes `toolcalls.text_calls.TextToolCallDetector` in the decoder, which takes out call markup, and then
`citations.linker.CitationLinker` in the encoder, which writes links. A filter gives the same text however its input
is cut into pieces.
"""

from typing import Protocol


class TextFilter(Protocol):
    @property
    def trigger(self) -> str:
        """A regular expression for the pieces that the filter must see before they go on. Empty if there are none."""

    @property
    def idle(self) -> bool:
        """Whether a piece without the trigger would pass unchanged. It may then be fed later, joined with others."""

    def feed(self, text: str) -> str:
        """Takes the next piece, and gives the text that may go on now."""

    def close(self) -> str:
        """Ends the text, and gives the rest of it."""
