"""The pages in a real Chromium, under their content security policy."""

import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.admin.conftest import providers
from tests.standin import Say, search

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")


@pytest.fixture
async def page():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        page = await browser.new_page(viewport={"width": 360, "height": 740})
        errors = []
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        yield page
        await browser.close()
    assert errors == []


async def test_from_signing_in_to_finding_a_search_in_the_audit_on_a_phone(page, open_site, model, engine):
    site = await open_site(models={"*": {"function_calling": False}}, **providers())

    async def shows(text):
        await page.get_by_text(text).wait_for()
        await page.wait_for_load_state()
        assert await page.evaluate("document.documentElement.scrollWidth") == 360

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

    await visit("Audit")
    await shows("latest AI research")
    await expect(page.get_by_role("row").filter(has_text="zorblax release")).to_contain_text("Success")
