"""Open WebUI in a real Chromium, on each of its connections, against a scripted model.

Each test leaves a screenshot in .parts/screenshots/.
"""

import asyncio
import re
import shutil
from dataclasses import dataclass

import pytest
import yaml
from aiohttp import web
from playwright.async_api import async_playwright, expect

from sidecar import create_app
from tests.real import parts, servers
from tests.real.scripted import eager, offers_search, prompt_of, requests_with, with_mcp_tools
from tests.real.web import CHANGELOG, FACT, QUERY, QUESTION, RELEASES, number_of
from tests.standin import Model, Say, error, search

COMPOSE = parts.PROJECT / "deploy/compose"
# The model's name picks the connection.
MODELS = {"OpenAI": "smol", "Ollama": "smol:latest"}
UPLOAD = {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"Our office still runs Zorblax 6."}
JOBS = {
    "Generate a concise title": '{"title": "Zorblax news"}',
    "Generate 1-3 broad tags": '{"tags": ["Software"]}',
    "Predict 3-5 useful messages": '{"follow_ups": ["How do I upgrade?"]}',
}
QUERY_JOB = "Analyze the chat history"  # only after an upload
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
OFFLINE += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]  # it asks an outside site for favicons

each_connection = pytest.mark.parametrize("connection", MODELS)


@dataclass
class Ports:
    """Open WebUI starts once, so each test's own servers listen where the last test's did."""

    model: int
    sidecar: int


@pytest.fixture(scope="module")
def ports():
    return Ports(servers.free_port(), servers.free_port())


@pytest.fixture(scope="module")
def recipe(request):
    """Open WebUI's variables in a file of deploy/compose/, less the addresses. Most tests need none."""
    if not hasattr(request, "param"):
        return {}
    variables = yaml.safe_load((COMPOSE / request.param).read_text())["services"]["open-webui"]["environment"]
    return {name: value for name, value in variables.items() if not name.endswith(("_URL", "_KEY"))}


@pytest.fixture(scope="module")
def open_webui(ports, recipe, tmp_path_factory):
    model, sidecar = f"http://127.0.0.1:{ports.model}", f"http://127.0.0.1:{ports.sidecar}"
    urls = {"embeddings_url": model, "openai_url": sidecar, "ollama_url": sidecar}
    home = tmp_path_factory.mktemp("open-webui")
    with servers.open_webui(home, **urls, **recipe) as (url, token):
        if "ENABLE_FORWARD_USER_INFO_HEADERS" in recipe:
            member = {"name": "Ada", "email": "ada@example.org", "password": "for tests", "role": "user"}
            token = servers.post(f"{url}/api/v1/auths/add", member, token)["token"]
        servers.post(f"{url}/api/v1/users/user/settings/update", {"ui": {"showChangelog": False}}, token)
        yield url, token


def reply(prompt):
    for opening, text in JOBS.items():
        if opening in prompt:
            return Say(text)
    if QUERY_JOB in prompt:
        return Say('{"queries": ["Zorblax"]}')
    if asked := re.search(r"What else does source (\d+) say", prompt):
        return Say(f"It drops a file format [{asked[1]}]." if CHANGELOG.more in prompt else "I do not know.")
    if RELEASES.snippet not in prompt:
        return Say("I do not know.")
    changelog, releases = number_of(CHANGELOG, prompt), number_of(RELEASES, prompt)
    return Say(f"Zorblax now starts twice as fast [{changelog}]. Its latest release is {FACT} [{releases}].")


def search_once(body):
    """A model that searches for each question, and then answers with whatever came of it."""
    last = body["messages"][-1]
    return search(QUERY) if offers_search(body) and last["role"] == "user" else reply(last["content"])


def without_tools(body):
    if body.get("tools"):
        return error(400, {"error": {"message": f"{body['model']} does not support tools"}})
    prompt = prompt_of(body)
    return Say(f'web_search("{QUERY}")') if "web_search(" in prompt and FACT not in prompt else reply(prompt)


def answering(body):
    async def handler(request):
        return web.json_response(body)

    return handler


async def embeddings(request):
    texts = (await request.json())["input"]
    return web.json_response({"data": [{"index": index, "embedding": [1, 0]} for index in range(len(texts))]})


@pytest.fixture
async def model(aiohttp_server, ports):
    model = Model()
    model.routes |= {
        "/v1/embeddings": embeddings,
        "/v1/models": answering({"object": "list", "data": [{"id": MODELS["OpenAI"], "object": "model"}]}),
        "/api/tags": answering({"models": [{"name": MODELS["Ollama"], "model": MODELS["Ollama"]}]}),
        "/api/ps": answering({"models": []}),
        "/api/version": answering({"version": "0.24.0"}),
    }
    model.will(eager(reply))
    model.url = str((await aiohttp_server(model.app, port=ports.model)).make_url(""))
    return model


@pytest.fixture
async def page(request, open_webui):
    url, token = open_webui
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = await browser.new_page(base_url=url, viewport={"width": 1000, "height": 700})
        page.set_default_timeout(60_000)
        await page.context.add_cookies([{"name": "token", "value": token, "url": url}])
        await page.add_init_script(f"localStorage.token = '{token}'")
        yield page
        await page.screenshot(path=parts.PARTS / "screenshots" / f"{request.node.name}.png", animations="disabled")
        await browser.close()


@pytest.fixture
def open_chat(aiohttp_server, settings_for, ports, page):
    """Starts a sidecar with these sections of the settings, and opens a new chat with a model."""

    async def open_chat(name, **sections):
        await aiohttp_server(create_app(settings_for(**sections)), port=ports.sidecar)
        await page.goto(f"/?model={name}")
        await page.locator("#chat-input").wait_for()

    return open_chat


async def ask(page, question):
    """Gives the answer's element, once the suggestions that follow a finished answer show."""
    answers = page.locator(".chat-assistant")
    earlier = await answers.count()
    await page.locator("#chat-input").fill(question)
    await page.locator("#send-message-button").click()
    await answers.nth(earlier).wait_for()
    await page.locator("[id^=message-]", has=answers).last.get_by_text("How do I upgrade?").wait_for()
    return answers.last


async def links_of(answer):
    """As (number, URL), in the order of the text."""
    links = await answer.locator("p a").evaluate_all("links => links.map(link => [link.textContent, link.href])")
    return [(text.partition(":")[0], url) for text, url in links]


async def check_follow_up(page, engine, number, url):
    engine.queries.clear()
    answer = await ask(page, f"What else does source {number} say?")
    assert engine.queries == []
    await expect(answer).to_contain_text("It drops a file format")
    assert await links_of(answer) == [(number, url)]


@each_connection
async def test_beside_an_upload_each_link_leads_to_the_page_meant(open_chat, page, model, engine, site, connection):
    await open_chat(MODELS[connection])
    async with page.expect_response(re.compile("/process/status")) as processing:
        await page.locator("input[type=file][multiple]").first.set_input_files(UPLOAD)
    await (await processing.value).finished()
    answer = await ask(page, QUESTION)

    assert requests_with('<source id=\\"1\\"', model)
    await expect(answer).to_contain_text(f"Its latest release is {FACT}")
    links = await links_of(answer)
    assert links == [("3", site.url(CHANGELOG)), ("2", site.url(RELEASES))], "the upload is 1"
    await expect(answer).not_to_contain_text(UPLOAD["name"])
    assert [offers_search(job) for job in requests_with(QUERY_JOB, model)] == [False]
    await check_follow_up(page, engine, *links[0])


async def test_the_status_line_and_the_sources_show(open_chat, page):
    """Open WebUI's Ollama connection drops both."""
    await open_chat(MODELS["OpenAI"])
    await ask(page, QUESTION)

    await page.get_by_role("button", name=re.compile("2 sources", re.IGNORECASE)).click()
    await page.get_by_role("button", name=re.compile("status history", re.IGNORECASE)).click(timeout=5000)
    await expect(page.locator(".status-description", has_text=QUERY).first).to_be_visible()
    await page.get_by_role("button", name=re.compile("releases", re.IGNORECASE)).last.click()
    await expect(page.get_by_role("dialog")).to_contain_text(RELEASES.more)
    await expect(page.get_by_role("dialog")).to_contain_text(f"Matching sentence: \u201c{RELEASES.snippet}\u201d")


@each_connection
async def test_a_follow_up_is_answered_from_its_source(open_chat, page, engine, site, connection):
    await open_chat(MODELS[connection])
    await ask(page, QUESTION)
    await check_follow_up(page, engine, "2", site.url(CHANGELOG))
    if connection == "OpenAI":
        await page.get_by_role("button", name=re.compile("1 source", re.IGNORECASE)).click()
        await page.get_by_role("button", name=re.compile("changelog", re.IGNORECASE)).last.click()
        await expect(page.get_by_role("dialog")).to_contain_text(CHANGELOG.more)


@each_connection
async def test_background_jobs_are_relayed(open_chat, page, model, engine, connection):
    await open_chat(MODELS[connection])
    await ask(page, QUESTION)
    async with asyncio.timeout(30):
        while not all(requests_with(opening, model) for opening in JOBS):  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    offers = {opening: [offers_search(job) for job in requests_with(opening, model)] for opening in JOBS}
    assert offers == {opening: [False] for opening in JOBS}
    assert engine.queries == [QUERY]


@each_connection
async def test_a_model_that_searches_on_request_is_also_listed_online(open_chat, page, model, engine, connection):
    name = MODELS[connection]
    await open_chat(name, models={"*": {"web_search": "on_request"}})
    await expect(await ask(page, "Hello")).to_contain_text("I do not know.")
    assert engine.queries == []

    await page.get_by_role("button", name=re.compile("Selected model")).click()
    await expect(page.get_by_role("option").filter(has_text=name).first).to_be_visible()
    await page.get_by_role("option").filter(has_text=f"{name}:online").click(timeout=5000)
    await expect(await ask(page, QUESTION)).to_contain_text(FACT)
    assert len(engine.queries) == 1
    assert {seen.json["model"] for seen in model.requests if seen.json} == {name}


async def test_a_failed_search_shows_its_reason(open_chat, page, model, engine):
    async def broken(request):
        return web.Response(status=500)

    engine.handler = broken
    model.will(search_once)
    await open_chat(MODELS["OpenAI"])
    await expect(await ask(page, QUESTION)).to_contain_text("I do not know.")
    await expect(page.locator(".status-description").first).to_contain_text("failed")


async def test_it_searches_and_reads_over_mcp(open_webui, open_chat, page, ports, model, engine, source):
    url, token = open_webui
    server = {"type": "mcp", "url": f"http://127.0.0.1:{ports.sidecar}/_sidecar/mcp", "path": ""}
    server |= {"auth_type": "bearer", "key": "none", "config": {"enable": True}}
    server["info"] = {"id": "sidecar", "name": "Sidecar"}
    model.key = server["key"]
    model.will(with_mcp_tools(source, otherwise=reply))
    servers.post(f"{url}/api/v1/configs/tool_servers", {"TOOL_SERVER_CONNECTIONS": [server]}, token)
    await open_chat(f"{MODELS['OpenAI']}&tools=server:mcp:sidecar", mcp=True)

    await expect(await ask(page, QUESTION)).to_contain_text(f"It is {FACT}.")
    assert engine.queries == [QUERY]
    assert not any(offers_search(seen.json) for seen in model.requests)


@pytest.mark.parametrize("recipe", ["ollama.yaml"], indirect=True)
async def test_one_persons_recipe_serves_a_model_without_tools(open_chat, page, model, engine, site):
    model.will(without_tools)
    await open_chat(MODELS["OpenAI"])
    links = await links_of(await ask(page, QUESTION))
    assert links == [("2", site.url(CHANGELOG)), ("1", site.url(RELEASES))]
    await check_follow_up(page, engine, *links[0])


@pytest.mark.parametrize("recipe", ["team.yaml"], indirect=True)
async def test_the_teams_recipe_shows_a_member_that_their_limit_is_spent(open_chat, page, model, engine):
    users = yaml.safe_load((COMPOSE / "config/team.yaml").read_text())["users"]
    model.will(search_once)
    await open_chat(MODELS["OpenAI"], users=users | {"rate_limit": "1/hour"})
    await expect(await ask(page, QUESTION)).to_contain_text(FACT)
    await ask(page, "And the next one?")

    await expect(page.locator(".status-description").last).to_contain_text("limit")
    assert engine.queries == [QUERY]
    assert {seen.headers["X-OpenWebUI-User-Email"] for seen in model.requests if seen.json} == {"ada@example.org"}
