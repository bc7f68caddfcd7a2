"""A provider's excerpts of a page keep their code and tables, as the page itself would."""

from tests.completion import complete
from tests.server.support import told
from tests.standin import Say, search

CODE = "```yaml\nlimits:\n  sort_mem: 16MB\n```"


async def test_code_and_a_table_in_a_snippet_keep_their_lines(start, model, engine):
    excerpt = f"Set it so:\n\n{CODE}\n\n| Plan | SSO |\n|---|---|\n| Team | |"
    engine.results = [{"title": "Limits", "url": "https://example.org/z", "content": excerpt}]
    model.will(search("sort_mem"), Say("Done."))
    await complete(await start(web_search={"read_pages": False}))
    assert f"Set it so:\n{CODE}\n| Plan | SSO |\n| Team |  |\n" in told(model.requests[1])[0]
