"""The one way to the terminal, so that text from a model or the web cannot steer it."""

import re
import sys
from typing import Any

import click

# Controls but for tab and newline, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNSAFE.sub("", text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def say(text: str = "", *, nl: bool = True, **style: Any) -> None:
    text = printable(text).encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding)
    click.echo(click.style(text, **style) if style else text, nl=nl)


class Failure(click.ClickException):
    """Ends the command with a message and exit code 1."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))
