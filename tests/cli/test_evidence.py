"""`sidecar fetch` and `sidecar search --evidence`."""

import json

import pytest
from aiohttp import web

from sidecar.cli.fetch import fetch
from sidecar.cli.options import Setup
from sidecar.cli.search import show_evidence
from sidecar.cli.terminal import Failure

SECTIONS = "".join(f"<h2 id=s{n}>Step {n}</h2><p>{f'Turn valve{n} slowly. ' * 10}" for n in range(40))
MANUAL = f"<title>Manual</title><pre>limits:\n  sort_mem: 16MB</pre>{SECTIONS}"


@pytest.fixture
async def site(server_of):
    async def manual(request):
        return web.Response(text=MANUAL, content_type="text/html")

    async def search(request):
        return web.json_response({"results": [{"url": f"{url}/manual", "title": "Manual", "content": "Valves."}]})

    url = await server_of({"/manual": manual, "/search": search})
    return url


@pytest.fixture
def setup(site, tmp_path):
    config = tmp_path / "sidecar.yaml"
    config.write_text(json.dumps({"web_search": {"private_hosts": ["127.0.0.1"]}}))
    return Setup(None, (site,), config, tmp_path)


async def test_a_search_prints_the_passages_that_a_model_would_get(setup, capsys):
    await show_evidence("valve31", setup, size=500)
    printed = capsys.readouterr().out
    assert "## Step 31\nTurn valve31 slowly." in printed and "valve20" not in printed


async def test_a_page_is_printed_whole_in_parts_or_from_its_anchor(site, setup, capsys):
    async def printed(address, **options):
        await fetch(site + address, setup, **options)
        return capsys.readouterr().out

    whole = await printed("/manual")
    assert "```\nlimits:\n  sort_mem: 16MB\n```" in whole and "valve39" in whole and "part" not in whole
    assert "This is part 2 of 3." in await printed("/manual", part=2, size=1000)
    from_anchor = await printed("/manual#s38")
    assert "valve38" in from_anchor and "valve37" not in from_anchor


async def test_a_private_page_is_refused_and_the_setting_is_named(site, tmp_path):
    with pytest.raises(Failure, match=r"(?s)not at a public address.*private_hosts"):
        await fetch(f"{site}/manual", Setup(None, (), None, tmp_path))
