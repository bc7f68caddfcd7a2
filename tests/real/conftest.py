from contextlib import ExitStack

import pytest

from tests.real import parts, servers, vllm_server, web


@pytest.fixture(scope="session")
def installed_sidecar():
    return parts.sidecar()


@pytest.fixture(scope="session")
def node_project():
    return parts.node_project()


@pytest.fixture(scope="session")
def site():
    with web.serving() as site:
        yield site


@pytest.fixture(scope="session")
def source(site):
    """The URL of the page that answers QUESTION."""
    return site.url(web.RELEASES)


@pytest.fixture(scope="session")
def searx_url(tmp_path_factory, site):
    pages = [(page.title, site.url(page), page.snippet) for page in web.PAGES]
    with servers.searx(tmp_path_factory.mktemp("searx"), pages) as url:
        yield url


@pytest.fixture(scope="session")
def ollama_url():
    with servers.ollama() as url:
        yield url


@pytest.fixture(scope="session")
def llama_cpp_url(ollama_url):
    with servers.llama_cpp(servers.converted_model(ollama_url)) as url:
        yield url


@pytest.fixture(params=["llama_cpp", "ollama"])
def model_server_url(request):
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def sidecar_before(installed_sidecar, searx_url, tmp_path):
    """Starts the installed sidecar before an upstream, searching the real searx, and gives its URL."""
    with ExitStack() as stack:
        yield lambda upstream: stack.enter_context(
            servers.sidecar(installed_sidecar, upstream, searx_url, tmp_path / "data", **web.READABLE)
        )


@pytest.fixture
def engine(engine, site):
    """The stand-in search engine, for tests that count searches."""
    pages = web.RELEASES, web.CHANGELOG
    engine.results = [{"title": page.title, "url": site.url(page), "content": page.snippet} for page in pages]
    return engine


@pytest.fixture
def settings_for(settings_for):
    return lambda **sections: settings_for(**web.READABLE | sections)


@pytest.fixture(scope="session")
def vllm_front_ends():
    with vllm_server.front_ends(**vllm_server.VARIANTS) as script:
        yield script


@pytest.fixture
def vllm(vllm_front_ends):
    vllm_front_ends.will(vllm_server.researcher)
    return vllm_front_ends
