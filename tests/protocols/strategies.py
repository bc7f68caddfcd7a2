"""Inputs that several parsers' tests share."""

import itertools

from hypothesis import strategies as st

# Small, so that each of the characters that matter to a parser comes up often.
AWKWARD = st.text('ab {}[]"\\:,<>\n\r\x00é\u2028😀', max_size=12)
CUTS = st.lists(st.integers(0, 10_000), max_size=12)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | AWKWARD,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(AWKWARD, inner, max_size=3),
    max_leaves=5,
)


def cut(data, cuts):
    """Bytes or text in pieces, none of them empty."""
    places = sorted({0, len(data), *(place % (len(data) + 1) for place in cuts)})
    return [data[start:end] for start, end in itertools.pairwise(places)]
