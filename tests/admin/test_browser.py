"""The pages in a real Chromium, under their content security policy."""

import asyncio
import shutil
import time

import pytest
from aiohttp import web
from playwright.async_api import async_playwright, expect

from sidecar.store import AuditEvent
from tests.admin.conftest import providers
from tests.standin import DONE, Say, chunk, search, sse

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
WIDTH = 320

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")]


@pytest.fixture
async def page(open_site):
    """It asks for `open_site` so that it closes first, and no late request finds its server gone."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        page = await browser.new_page(viewport={"width": WIDTH, "height": 740})
        page.set_default_timeout(10_000)
        errors = []
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        yield page
        await browser.close()
    assert [error for error in errors if "status of 400" not in error] == []  # a refused form is a 400


async def test_from_signing_in_to_finding_a_search_in_the_audit_on_a_phone(page, open_site, model, engine):
    site = await open_site(models={"*": {"function_calling": False}}, **providers())

    async def shows(text):
        await page.get_by_text(text).wait_for()
        await page.wait_for_load_state()
        assert await page.evaluate("document.documentElement.scrollWidth") == WIDTH

    async def visit(name):
        await page.get_by_role("navigation").get_by_role("link", name=name).press("Enter")
        await page.get_by_role("heading", name=name, level=1).wait_for()
        await page.wait_for_load_state()

    await page.goto(str(site.admin.make_url("/")))
    await page.get_by_label("Admin token").fill(site.services.store.admin_token)
    await page.keyboard.press("Enter")
    await shows("No search provider is picked")

    await visit("Providers")
    await page.get_by_label("Address").fill(engine.url)
    await page.keyboard.press("Enter")
    await page.get_by_role("button", name="Test searxng").press("Enter")
    await shows("It works: 2 found")

    await visit("Models")
    web_search, save = page.get_by_label("Web search for m"), page.get_by_role("button", name="Save")
    await expect(web_search).to_be_disabled()
    await expect(save).to_be_hidden()
    await page.get_by_label("Function calling for m").select_option("Native")
    await web_search.select_option("On")
    await shows("2 unsaved changes")
    await save.press("Enter")
    await shows("Saved.")

    model.will(search("zorblax release"), Say("It is 7.3: https://example.org/z"))
    await visit("Try it")
    await page.get_by_label("Question").fill("Which Zorblax is the latest?")
    await page.keyboard.press("Enter")
    await shows("In the results")

    go_on = asyncio.Event()
    model.will(sse(chunk({"content": "Since "}), go_on, chunk({"content": "today."}, "stop"), DONE))
    await page.get_by_label("Follow-up question").fill("Since when?")
    await page.get_by_role("button", name="Ask").click(no_wait_after=True)
    await expect(page.locator(".draft", has_text="Since")).to_be_visible()
    go_on.set()
    await shows("Did not search")
    await expect(page.locator(".answer")).to_have_text("Since today.")
    await page.reload()
    assert len(model.requests) == 3

    await visit("Audit")
    await shows("latest AI research")
    await expect(page.get_by_role("row").filter(has_text="zorblax release")).to_contain_text("Success")

    await page.get_by_role("link", name="zorblax release").press("Enter")
    await shows("The bars span")
    rounds = page.get_by_role("listitem").filter(has_text="Round").locator("rect")
    first, second = [await bar.bounding_box() for bar in await rounds.all()]
    assert first["width"] > 0 and first["x"] < second["x"] < WIDTH
    await visit("Requests")
    await page.get_by_text("Filters", exact=True).click()
    await page.get_by_label("Words in the query").fill("ZORBLAX")
    await page.keyboard.press("Enter")
    await expect(page.locator("tbody tr")).to_have_count(1)


async def test_no_button_reload_or_back_loses_or_repeats_anything(page, open_site, engine):
    site = await open_site(users={"identify_by": "header"}, **providers(searxng={"url": engine.url, "quota": "9/day"}))
    names = [f"Jörg.{'long.' * 12}{end}" for end in ("一", "二")]
    for name in names:
        site.services.store.record(AuditEvent(time.time(), "tides", "success", user=name))
    await page.context.set_extra_http_headers({"Authorization": f"Bearer {site.services.store.admin_token}"})
    page.on("dialog", lambda dialog: dialog.accept())
    quota, new_name = page.get_by_label("Quota", exact=True), page.get_by_label("Name")

    await page.goto(str(site.admin.make_url("/providers")))
    await page.get_by_text("Key, address, quota").click()
    await quota.fill("plenty")
    await new_name.fill("second")
    await quota.press("Enter")
    await page.get_by_text("Nothing was saved").wait_for()
    await quota.fill("5/day")
    await page.get_by_label("Test searxng").click()
    await page.get_by_text("It works").wait_for()
    await page.reload()
    await expect(page.get_by_text("1 unsaved change")).to_be_visible()
    await expect(quota).to_have_value("5/day")
    await expect(new_name).to_have_value("second")
    assert (await page.go_back()).status == 200
    assert len(engine.queries) == 1

    for path in ("/", "/web-search", "/providers", "/models", "/users", "/requests", "/audit"):
        await page.goto(str(site.admin.make_url(path)))
        assert await page.evaluate("document.documentElement.scrollWidth") == WIDTH, path
    await page.get_by_text("Filters").click()
    await page.get_by_label("User").fill(names[1])
    async with page.expect_download() as export:
        await page.get_by_role("button", name="Export CSV").click()
    exported = (await (await export.value).path()).read_text("utf-8")
    assert [name in exported for name in names] == [False, True]


BAD_KEY, NO_CREDIT, RATE = "check the key", "add credit", "rate limit"
FAILURES = [  # as each vendor documents them
    ("brave", 422, {"error": {"code": "SUBSCRIPTION_TOKEN_INVALID"}}, BAD_KEY),
    ("brave", 402, {"error": {"code": "USAGE_LIMIT_EXCEEDED"}}, NO_CREDIT),
    ("brave", 429, {"error": {"code": "QUOTA_LIMITED"}}, NO_CREDIT),
    ("brave", 429, {"error": {"code": "RATE_LIMITED"}}, RATE),
    ("tavily", 401, {"detail": {"error": "No."}}, BAD_KEY),
    ("tavily", 432, {"detail": {"error": "No."}}, NO_CREDIT),
    ("tavily", 433, {"detail": {"error": "No."}}, NO_CREDIT),
    ("tavily", 429, {"detail": {"error": "No."}}, RATE),
    ("exa", 401, {"tag": "INVALID_API_KEY"}, BAD_KEY),
    ("exa", 402, {"tag": "NO_MORE_CREDITS"}, NO_CREDIT),
    ("exa", 429, {"tag": "RATE_LIMIT_EXCEEDED"}, RATE),
    ("kagi", 400, {"errors": [{"code": "general.invalid_token"}]}, BAD_KEY),
    ("kagi", 401, {"errors": [{"code": "general.no_authorization_provided"}]}, BAD_KEY),
    ("kagi", 429, {"error": [{"code": "rate_limited"}]}, RATE),
    ("parallel", 401, {"code": 16, "message": "No."}, BAD_KEY),
    ("parallel", 402, {"type": "error", "error": {"message": "No."}}, NO_CREDIT),
    ("parallel", 429, {"type": "error", "error": {"message": "No."}}, RATE),
    ("you", 401, {"detail": "No."}, BAD_KEY),
    ("you", 402, {"error": "payment_required"}, NO_CREDIT),
    ("you", 429, {"detail": "No."}, RATE),
    ("searxng", 403, "Forbidden", "search.formats"),
    ("searxng", 429, "Too Many Requests", "limiter"),
]


async def test_each_documented_failure_shows_its_provider_and_its_cause(page, open_site, aiohttp_server):
    async def fail(request):
        _, status, body, _ = FAILURES[int(request.match_info["n"])]
        return web.json_response(body, status=status)

    vendors = web.Application()
    vendors.router.add_route("*", "/{n}/{path:.*}", fail)
    url = (await aiohttp_server(vendors)).make_url("")
    entries = {f"p{n}-": {"type": type, "url": f"{url}/{n}", "key": "k"} for n, (type, *_) in enumerate(FAILURES)}
    site = await open_site(**providers(**entries))
    for name in entries:
        assert (await site.admin.post(f"/api/v1/providers/{name}/test")).status == 502
    await page.context.set_extra_http_headers({"Authorization": f"Bearer {site.services.store.admin_token}"})

    for path, row in [("/", ".needs li"), ("/providers", ".provider header"), ("/audit", ".events tr")]:
        await page.goto(str(site.admin.make_url(path)))
        rows = await page.locator(row).all_inner_texts()
        for name, (*_, cause) in zip(entries, FAILURES, strict=True):
            (text,) = [text.lower() for text in rows if name in text]
            assert cause in text and "ready" not in text, (path, name)
