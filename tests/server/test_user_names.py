"""Different names are different users."""

from tests.server.support import CHAT, connection, post, request_body, told
from tests.standin import Say, search

LONG = b"n" * 200


async def may_search(sidecar, model, name):
    model.will(search("q"), Say("Done."))
    async with connection(sidecar) as (reader, writer):
        writer.write(post(CHAT, request_body(), b"x-sidecar-user: " + name))
        await reader.readuntil(b"Done.")
    return "rate limit" not in told(model.requests[-1])[0]


async def test_names_that_differ_anywhere_have_allowances_of_their_own(start, model):
    sidecar = await start(users={"identify_by": "header", "rate_limit": "1/day"})
    names = [b"J\xf6rg", b"J\xfcrg", b"Jrg", b"J\trg", "J\u200crg".encode(), b"J\x81rg", b"\xf6", b"\x81", b""]
    names += [LONG, LONG + b"a", LONG + b"b"]
    assert [await may_search(sidecar, model, name) for name in names * 2] == [True] * len(names) + [False] * len(names)


async def test_a_name_is_the_same_in_latin_1_and_utf_8(start, model):
    sidecar = await start(users={"identify_by": "header", "rate_limit": "1/day"})
    assert await may_search(sidecar, model, "Jörg".encode())
    assert not await may_search(sidecar, model, "Jörg".encode("latin-1"))
