"""Knows a line of code by its punctuation, for answers that put no fence around their code."""

import re

_INLINE_CODE = re.compile(r"`[^`]*(?:`|\Z)|https?://\S*")
_CODE_START = re.compile(
    r"""\s* (?: // | /\* | \#[a-z!] | =[a-z] | >>>\  | \$\  | [)}\]] | \.\.\.\ \  | :\w+[\ :]
              | --?[a-z] | [a-z_][\w.]*\(  # an option, or a call
              | (["'])[^"']*\1\s*(?::\ ?["'\[{\d]|=>)  # a key and its value
              | [a-z_$@][\w.$\[\]>-]* (?:\ [\w*&$@%(),]+){0,3} \ *[-+*|:]?=\  # an assignment
            )
      | \s+\# | \ \*\ @""",
    re.VERBOSE,
)
_CODE_END = re.compile(r"[)\]\"'];\s*\Z|\w=.*;\s*\Z|[{}]\s*\Z|\S\s+(?:#|//|/\*) |\A\s*[a-z](?:.*\)|\S*):\s*\Z")
_PROSE_START = re.compile(r"[A-Z][a-z' ]|[^\x00-\x7f]|(?:[-*+>]|\d+[.)]|#{2,}) |\*\*|\|")
_OPERATOR = re.compile(r"->|::|=|\w\(|\(\(|\)\)|\|\||&&|[$@][A-Za-z_]|<[A-Za-z(]|\A\s*\)")


def outside_inline_code(text: str) -> str:
    """Without its URLs too."""
    return _INLINE_CODE.sub("x", text) if "`" in text or "://" in text else text


def is_code_line(start: str, follows_code: bool) -> bool:
    """Judges a line by how it starts. Code goes on until a line starts as prose does."""
    return bool(_CODE_START.match(start)) or (follows_code and not _PROSE_START.match(start))


def ends_as_code(line: str) -> bool:
    return bool(_CODE_END.search(outside_inline_code(line)))


def has_operator(words: str) -> bool:
    return bool(_OPERATOR.search(outside_inline_code(words)))
