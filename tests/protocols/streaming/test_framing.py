import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.protocols.streaming.framing import MAX_FRAME_BYTES, Framer, FrameTooLong, read_event
from tests.protocols.strategies import CUTS, cut

LINE = st.text('a:{ "é\u2028\x85😀', max_size=6).map(lambda text: f"<{text}>".encode())


def frames_of(reads, separator=b"\n\n"):
    framer = Framer(separator)
    return [*(frame for data in reads for frame in framer.feed(data)), framer.close()]


@given(st.lists(st.sampled_from([b"a", b"\n", b"\r", b"\xc3"])).map(b"".join), CUTS, st.sampled_from([b"\n", b"\n\n"]))
def test_frames_do_not_depend_on_the_reads(data, cuts, separator):
    frames = frames_of(cut(data, cuts), separator)
    assert frames == frames_of([data], separator)
    assert all(frame.endswith(separator) for frame in frames if frame)
    assert b"".join(frames).split() == data.split()


@given(st.lists(st.lists(LINE, min_size=1, max_size=3), max_size=4), st.sampled_from([b"\n", b"\r\n", b"\r"]), CUTS)
def test_events_come_back_as_they_were_sent(events, end, cuts):
    wire = b"".join(b": hello" + end + b"".join(b"data:" + line + end for line in lines) + end for lines in events)
    read = [read_event(frame)[1] for frame in frames_of(cut(wire.rstrip(), cuts)) if frame]
    assert read == [b"\n".join(lines) for lines in events]


def test_an_endless_line_is_refused():
    with pytest.raises(FrameTooLong, match="16 MB"):
        frames_of([b"a" * 2**16] * (MAX_FRAME_BYTES // 2**16 + 1))
