import json

import pytest

from sidecar.retrieval.pages.formats import Refresh, Unreadable
from tests.retrieval.pages.formats.reading import PROSE, markdown_of, read, written

SCRIPT = "<script src=/app.js></script>"
NOINDEX = '<meta name=robots content="noindex,nofollow">'
DESCRIPTION = '<meta name=description content="Tide tables for 400 ports.">'

WALLS = {
    "proof of work": f"""<title>Making sure you're not a bot!</title>{NOINDEX}
        <script id=x_challenge type=application/json>{{}}</script><main><h1>Making sure you're not a bot!</h1>
        <p id=status>Loading...</p><details><summary>Why am I seeing this?</summary>{PROSE * 18}</details></main>""",
    "browser check": f"""<title>Just a moment...</title>{NOINDEX}<h1>site.example</h1>
        <h2>Verifying you are human. This may take a few seconds.</h2><div id=challenge-stage></div>{SCRIPT}""",
    "browser check in Finnish": f"""{NOINDEX}<h1>Hetkinen</h1><p>Tarkistamme selaimesi ennen kuin pääset sivustolle.</p>
        <script src=/cdn/challenge-platform/x.js></script>""",
    "puzzle in a frame": f"""<title>site.example</title><p>Please enable JS and disable any ad blocker</p>{SCRIPT}
        <iframe src=https://captcha.example/x></iframe>""",
    "puzzle with no known words": """<h1>Vahvista</h1><p>Paina painiketta pitkään, jotta voimme jatkaa eteenpäin.</p>
        <div id=px-captcha></div><script src=/captcha.js></script>""",
    "firewall": """<title>Request Rejected</title>The requested URL was rejected. Please consult with your
        administrator.<br><br>Your support ID is: 1234567890""",
    "denial": "<title>Access Denied</title><h1>Access Denied</h1>You don't have permission to access this server.",
    "interruption": f"""<title>Pardon Our Interruption</title>{NOINDEX}<h1>Pardon Our Interruption</h1>
        <p>As you were browsing something about your browser made us think you were a bot.</p>{SCRIPT}""",
    "login": f"""<title>Anmelden</title><h1>Anmelden</h1><form><label>Name</label><input>
        <label>Passwort</label><input type=password></form><p>Noch kein Konto? Jetzt registrieren.</p>{SCRIPT}""",
    "consent": """<h1>Before you continue</h1><p>We use cookies and data to deliver and maintain our services.</p>
        <form action=https://consent.example/save><button>Accept all</button></form>""",
}
SHELLS = {
    "loading": f"<div id=root>Loading</div>{SCRIPT}",
    "empty": f"<div id=app></div>{SCRIPT}",
    "asks for scripts": f"<noscript>Enable JavaScript to run this app.</noscript><div id=root></div>{SCRIPT}",
    "apologises": f"""<noscript><strong>We're sorry but tide doesn't work properly without JavaScript enabled.
        Please enable it to continue.</strong></noscript><div id=app></div>{SCRIPT}""",
    "loading in Japanese": f"<div id=app><div class=spinner>読み込み中</div></div>{SCRIPT}",
    "loading in Polish": f"<app-root>Trwa ładowanie strony…</app-root>{SCRIPT}",
    "only its frame": f"""<header><a href=/>Tide</a></header><nav><a href=/a>Ports</a></nav><main id=app></main>
        <footer>© 2020 Tide Ltd. All rights reserved, here and everywhere else.</footer>{SCRIPT}""",
    "only its menu": f"<nav><a href=/a>Ports</a><a href=/b>Prices</a></nav><div id=root></div>{SCRIPT}",
    "noscript in French": f"""<body><noscript>Cette page ne peut pas être affichée ici sans JavaScript.</noscript>
        <div id=root></div>{SCRIPT}""",
}
SHORT_PAGES = {
    "a fact": f"<h1>Dover</h1><p>High tide: 6:02</p>{SCRIPT}",
    "one word": "<p>OK",
    "beside a login form": f"<h1>Hours</h1>{PROSE}<form><input type=password></form>{SCRIPT}",
    "with a protected form": f"<h1>Contact</h1>{PROSE}<form><div class=g-recaptcha></div></form>{SCRIPT}",
    "a hidden page with a protected form": f"""{NOINDEX}<h1>Contact</h1>{PROSE * 3}
        <form><input name=email><textarea></textarea><div class=g-recaptcha></div></form>{SCRIPT}""",
    "a recipe": f"""<title>Oat cookies</title><h1>Oat cookies</h1>
        <p>Bake the cookies for 12 minutes, and let each cookie cool on the tray.</p>{SCRIPT}""",
    "about captchas": """<title>What is a CAPTCHA?</title><article><h1>What is a CAPTCHA?</h1>
        <p>A CAPTCHA is a test that people pass and programs fail. It was first described in 2000.</p></article>""",
    "about an error": """<title>Access denied for user root</title><h1>Access denied for user root</h1>
        <p>The server says "access denied" when the password is wrong. Reset it with <code>mysqladmin</code>.</p>""",
    "about loading": f"<h1>Loading a boat</h1><p>Heavy things go low.</p>{SCRIPT}",
    "a teaser before a paywall": f"<h1>Pier</h1>{PROSE * 2}<p>Subscribe to continue reading.</p>{SCRIPT}",
    "for browsers without scripts": f"<div id=root></div><noscript>{PROSE}</noscript>{SCRIPT}",
    "with a banner": f"""<h1>Hours</h1><p>We are open from nine to five on each day but Sunday.</p>
        <div id=consent><p>We use cookies to give you the best of our site, and to count visits.</p></div>{SCRIPT}""",
}


def json_ld(**thing):
    return f'<script type="application/ld+json">{json.dumps(thing)}</script>'


@pytest.mark.parametrize("name", WALLS)
def test_a_wall_is_not_the_page_and_its_description_is_not_either(name):
    with pytest.raises(Unreadable, match="bot check, a login form or a consent form"):
        read(DESCRIPTION + WALLS[name])


@pytest.mark.parametrize("name", SHELLS)
def test_a_shell_is_not_the_page(name):
    with pytest.raises(Unreadable, match="no readable text"):
        read(SHELLS[name])


@pytest.mark.parametrize("name", SHELLS)
def test_a_shell_gives_its_description_and_is_known_as_a_shell(name):
    document = read(DESCRIPTION + SHELLS[name])
    assert (written(document), document.is_shell) == ("Tide tables for 400 ports.", True)


@pytest.mark.parametrize("name", SHORT_PAGES)
def test_a_short_page_is_a_page(name):
    document = read(DESCRIPTION + SHORT_PAGES[name])
    assert not document.is_shell
    assert "400 ports" not in document.blocks[0].text


def test_a_shell_gives_the_article_and_the_answers_of_its_json_ld():
    question = {"@type": "Question", "name": "Is it free?", "acceptedAnswer": {"text": "<p>Yes, <b>always</b>.</p>"}}
    page = json_ld(articleBody="The pier reopened.\nIt took two years.", mainEntity=[question]) + SHELLS["loading"]
    assert markdown_of(page) == "The pier reopened.\nIt took two years.\nIs it free?\nYes, always."


def test_a_price_that_only_json_ld_states_arrives_once():
    offer = {"price": "1299.00", "priceCurrency": "EUR", "availability": "https://schema.org/InStock"}
    product = json_ld(name="Dinghy", offers=offer)
    assert "Dinghy: 1299.00 EUR (InStock)" in markdown_of(product + SHELLS["loading"])
    assert "Dinghy: 1299.00 EUR (InStock)" in markdown_of(product + PROSE * 30 + "<p>Loading</p>")
    assert "EUR" not in markdown_of(product + PROSE + "<p>€1,299</p>")


@pytest.mark.parametrize(
    "stated",
    [
        json_ld(name="Oar", offers={"priceSpecification": {"price": 25, "priceCurrency": "EUR"}}),
        json_ld(**{"@graph": [{"name": "Oar", "offers": [{"price": 25, "priceCurrency": "EUR"}]}]}),
        "<title>Oar</title><meta property=og:price:amount content=25><meta property=og:price:currency content=EUR>",
        "<title>Oar</title><body><meta itemprop=price content=25><meta itemprop=priceCurrency content=EUR>",
    ],
)
def test_a_price_arrives_however_it_is_stated_and_though_its_number_is_in_the_text(stated):
    assert "Oar: 25 EUR" in markdown_of(f"{stated}{PROSE}<p>It is 25 inches long.</p>")


def test_a_page_that_only_sends_the_browser_on_is_followed():
    with pytest.raises(Refresh) as refresh:
        read("""<meta http-equiv=REFRESH content="0; URL='../new'"><p>Redirecting to <a href=../new>the new page</a>""")
    assert refresh.value.target == "https://site.example/new"


@pytest.mark.parametrize(
    "head",
    [
        '<noscript><meta http-equiv=refresh content="0;url=/no-scripts"></noscript>',
        '<meta http-equiv=refresh content="600;url=/logged-out">',
        '<meta http-equiv=refresh content="3">',
        '<meta http-equiv=refresh content="3;url=page">',
        '<meta http-equiv=refresh content="0;url=javascript:go()">',
    ],
)
def test_a_page_with_text_is_read_despite_a_refresh_that_leads_a_browser_nowhere(head):
    assert markdown_of(head + PROSE).startswith("The harbour")
