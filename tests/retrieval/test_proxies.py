import pytest
from yarl import URL

from tests.retrieval.socks import socks_proxy


@pytest.mark.parametrize(("variable", "scheme"), [("http_proxy", "socks5h"), ("all_proxy", "socks5")])
async def test_a_provider_is_reached_through_a_socks_proxy(pages, rig, providers, monkeypatch, variable, scheme):
    def at(host):
        return providers.settings("a", entry={"a": {"url": f"http://{host}/a"}})

    async with socks_proxy(URL(providers.url).port) as (port, names):
        monkeypatch.setenv(variable, f"{scheme}://127.0.0.1:{port}")
        assert (await rig.search(at("search.example"))).results
        assert "through the proxy" in (await rig.failure(at("refused.example"))).reason
    assert names == ["search.example", "refused.example"]
