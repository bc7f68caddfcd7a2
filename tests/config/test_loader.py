from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sidecar.config.loader import ConfigError, load_settings

UPSTREAM = "upstream: http://model.test\n"
PROVIDERS = UPSTREAM + "integrations:\n  search:\n    providers:\n      "
SAMPLE = PROVIDERS + "brave:\n        key: ${KEY}\nweb_search:\n  max_results: 7\n"
SECRET = "sk9Zq81xT4"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = (tmp_path / "s.yaml").relative_to(tmp_path)

    def load(text, upstream=None, search=(), **environ):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(path, upstream=upstream, search=search, environ=environ)

    return load


@pytest.fixture
def problems(load):
    def problems(*args, **kwargs):
        with pytest.raises(ConfigError) as caught:
            load(*args, **kwargs)
        return caught.value.problems

    return problems


@pytest.mark.parametrize(
    "text",
    [
        SAMPLE.encode("utf-8-sig"),
        SAMPLE.encode("utf-16"),
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("7", '"7"'),
        SAMPLE.replace("7", "${UNSET:-7}"),
        SAMPLE.replace("max_results: 7", "<<: {max_results: 7}"),
        "---\n" + SAMPLE + "  blocked_domains:\n  timeout_ms: ${UNSET}\nusers:\nmodels:\nstore: ~\n",
    ],
)
def test_a_file_means_the_same_however_it_was_saved(load, text):
    assert load(text, KEY="k\n") == load(SAMPLE, KEY="k")


@pytest.mark.parametrize("key", ["a$b", "$HOME", "a$$b", "0123", "1e3", "no", "12:30", "2027-01-02"])
def test_a_key_arrives_as_written(load, key):
    assert load(SAMPLE.replace("${KEY}", key), HOME="/x").providers["brave"].key.get_secret_value() == key


def test_a_variable_is_text_and_is_expanded_once(load):
    key = "${OTHER}: [x] # y"
    assert load(SAMPLE, KEY=key, OTHER="z").providers["brave"].key.get_secret_value() == key


def test_an_unset_key_leaves_its_provider_out_of_rotation(load):
    assert not load(SAMPLE).providers["brave"].in_rotation


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "upstream: required: pass --upstream"),
        ("upstream: localhost:8000", "s.yaml:1: upstream: write a whole URL"),
        ("upstream: ${URL}", "(${URL} is not set)"),
        ("- a\n", "s.yaml: write a section"),
        (b"upstream: \xe9", "save it as UTF-8"),
        ("a: &a [*a]", "an anchor holds itself"),
        (UPSTREAM + "web_serch:\n", "s.yaml:2: web_serch: unknown setting; did you mean web_search?"),
        (UPSTREAM + "max_results: 3", "s.yaml:2: max_results: unknown setting; it belongs under web_search"),
        (UPSTREAM + UPSTREAM, "s.yaml:2: upstream: already set on line 1"),
        (UPSTREAM + "users:\n\theader: x", "s.yaml:3:1: a tab; use spaces"),
        (UPSTREAM + "users:\u00a0{}\nstore:", "no-break space"),
        ("upstream:\u00a0http://model.test\nusers:", "no-break space here or on the line above"),
        (UPSTREAM + "web_search:\n  redact:\n    - \u2018Apollo\u2019", "s.yaml:3: web_search.redact.0: curly quotes"),
        (UPSTREAM + "models:\n  \u201cqwen*\u201d: {web_search: false}", "curly quotes"),
        (UPSTREAM + "users: {rate_limit: 20}", "users.rate_limit: write a rate such as 20/hour"),
        (UPSTREAM + "web_search: {timeout_ms: 15s}", "web_search.timeout_ms: write a whole number"),
        (UPSTREAM + "web_search: {max_results: 21}", "must be less than or equal to 20"),
        (UPSTREAM + "web_search: {allowed_domains: a.org}", "write a list"),
        (UPSTREAM + "web_search: {allowed_domains: ['${D}']}", "(${D} is not set)"),
        (UPSTREAM + "web_search: {tool: brave}", "s.yaml:2: web_search.tool: names no entry"),
        (UPSTREAM + 'web_search: {redact: ["\\d+"]}', "backslash in single quotes"),
        (UPSTREAM + "models:\n  *: {}", "s.yaml:3:3: put a name or value that starts with * in quotes"),
        (
            UPSTREAM + "models: {'q3:8b': {web_search: 2}}",
            "models.q3:8b.web_search: write true, false, on_",
        ),
        (UPSTREAM + "models: {m: {web_search: true, function_calling: false}}", "needs function_calling"),
        (PROVIDERS + "brav: {}", "s.yaml:5: integrations.search.providers.brav.type: must be"),
        (PROVIDERS + "brav: {}", "did you mean brave?"),
        (PROVIDERS + "brave: {api_key: x}", "did you mean key?"),
        (PROVIDERS + "brave: {key: ${KEY}}", 'put a variable in quotes: "${NAME}"'),
        (PROVIDERS + "searxng: {url: '${URL}'}", "a SearXNG needs its url (${URL} is not set)"),
    ],
)
def test_a_mistake_gets_one_message_with_its_place_and_fix(problems, text, expected):
    [problem] = problems(text)
    assert expected in problem


def test_all_mistakes_come_at_once(problems):
    text = "users: {identify_by: me}\nmax_body_mb: 0\nmax_body_mb: x\nstor: {}\nweb_search: {tool: nobody}"
    assert len(problems(text, search=["bing"])) == 7


def test_a_pinned_provider_with_a_mistake_of_its_own_is_not_called_unknown(problems):
    [problem] = problems(PROVIDERS + "brave: {quota: lots}\nweb_search: {tool: brave}")
    assert "brave.quota" in problem


@pytest.mark.parametrize(
    "entry",
    [
        "brave: %s",
        "brave:%s: {}",
        "brave: {key:%s}",
        "brave: {%s}",
        "brave: {kye: %s}",
        "brave: {key: [%s]}",
        "brave: {key: *%s}",
        "brave: {key: !%s }",
        'brave: {key: "%s}',
        "brave: {key: \u201c%s\u201d}",
        "brave: {type: %s}",
        "brave: {url: 'http://me:%s/x@host'}",
        "brave:\n\tkey: %s",
    ],
)
def test_no_message_prints_a_secret(problems, entry):
    assert SECRET not in "".join(problems(PROVIDERS + entry % SECRET))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"gone\.yaml: No such file"):
        load_settings(tmp_path / "gone.yaml", environ={})


def test_flags_beat_the_file_and_keep_the_rest_of_it(load):
    text = PROVIDERS + "brave: {enabled: false, key: old, quota: 9/day}"
    loaded = load(text, "http://flag.test", ["Brave"], BRAVE_API_KEY="new")
    brave = loaded.providers["brave"]
    assert loaded.upstream == "http://flag.test"
    assert (brave.enabled, brave.key.get_secret_value(), brave.quota) == (True, "new", "9/day")


def test_each_url_is_a_searxng_and_is_not_expanded(load):
    providers = load(UPSTREAM, search=["http://a.test/", "http://b.test/${X}"], X="y").providers
    urls = {name: provider.url for name, provider in providers.items()}
    assert urls == {"searxng": "http://a.test", "searxng-2": "http://b.test/${X}"}


def test_tavily_is_keyless_only_without_a_key(load):
    assert load(UPSTREAM, search=["tavily"]).providers["tavily"].keyless
    assert not load(UPSTREAM, search=["tavily"], TAVILY_API_KEY="k").providers["tavily"].keyless


@settings(derandomize=True, max_examples=100, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.integers(0, len(SAMPLE)), st.integers(0, 20), st.text(" \t\n:-[]{}&*!|>'\"%@`#$?<,~\\a\0é", max_size=5))
def test_any_slip_gives_settings_or_a_config_error(load, at, cut, typed):
    with suppress(ConfigError):
        assert load(SAMPLE[:at] + typed + SAMPLE[at + cut :], search=["exa"]).providers["exa"].enabled


def test_a_search_flag_finds_the_files_entry_in_any_letter_case(load):
    providers = load(PROVIDERS + "Brave: {quota: 5/day}", search=["BRAVE"], BRAVE_API_KEY="k").providers
    assert [(name, each.quota, each.in_rotation) for name, each in providers.items()] == [("Brave", "5/day", True)]
