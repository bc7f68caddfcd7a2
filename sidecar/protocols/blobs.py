"""Keeps images and files out of the JSON parser.

A request with a 20 MB image is nearly all one base64 string, which nothing here needs to read. Decoding and encoding
it would stall every other stream, so it is swapped for a token first, and spliced back into what we send.
"""

import secrets

MIN_BYTES = 2**17
TOKEN = secrets.token_hex(16)  # no client can guess it
_TOKEN = TOKEN.encode()


class Blobs:
    def __init__(self, raw: bytes) -> None:
        self._blobs: list[memoryview] = []
        view, pieces, kept_from, probe = memoryview(raw), [], 0, MIN_BYTES
        while probe < len(raw):
            start, end = raw.rfind(b'"', 0, probe) + 1, raw.find(b'"', probe)
            if end < 0:
                break
            # Between two quotes, only the inside of a string can start with a letter, a digit or a slash.
            in_string = start and (raw[start : start + 1].isalnum() or raw.startswith(b"/", start))
            if in_string and end - start >= MIN_BYTES and all(raw.find(c, start, end) < 0 for c in (b" ", b"\\")):
                pieces += [view[kept_from:start], memoryview(b"%s%d%s" % (_TOKEN, len(self._blobs), _TOKEN))]
                self._blobs.append(view[start:end])
                kept_from = end
            probe = end + MIN_BYTES
        self.slim = b"".join([*pieces, view[kept_from:]]) if pieces else raw

    def restore(self, slim: bytes) -> bytes:
        if not self._blobs:
            return slim
        parts = slim.split(_TOKEN)
        return b"".join(self._blobs[int(part)] if place % 2 else part for place, part in enumerate(parts))


def left_out(text: str) -> str:
    """A text of the request, less any blob in it."""
    return "".join(text.split(TOKEN)[::2])
