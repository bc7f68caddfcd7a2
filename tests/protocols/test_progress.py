import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.protocols import progress

WORDS = st.lists(st.sampled_from(["a", " ", "\n", "\u2028", "🔎 ", "<think>", "</think>", "</th", "ink>"])).map("".join)
MARKERS = st.builds(
    lambda write, tool, subject: write(tool, subject),
    st.sampled_from([progress.started, progress.failed]),
    st.sampled_from(["web_search", "web_fetch"]),
    WORDS,
)
THOUGHTS = st.sampled_from(["Hm.\n", "\n", "🔎 Looking closer\n", "I wrote 🔎 web_search: x\n", "⚠️ Careful: hot\n"])


@given(MARKERS)
def test_a_marker_is_one_line_that_cannot_end_a_thought(marker):
    assert marker.splitlines(keepends=True) == [marker]
    assert marker.endswith("\n")
    assert "</think>" not in marker


@given(st.lists(st.tuples(THOUGHTS, MARKERS), max_size=4))
def test_markers_and_nothing_else_are_stripped(lines):
    assert progress.strip("".join(map("".join, lines))) == "".join(thought for thought, _ in lines)


@given(MARKERS, st.sampled_from(["<think>{}</think>Yes.", "<think>\n{}\n</think>\n\nYes.", "{}\nYes."]))
def test_a_replay_inside_content_leaves_only_the_answer(marker, replay):
    assert progress.strip(replay.format(marker.removesuffix("\n"))) == "Yes."


@pytest.mark.parametrize("text", ["<think></think>Yes.", "<think></think>🔎 Yes."])
def test_text_without_markers_is_untouched(text):
    assert progress.strip(text) == text
