import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.retrieval.privacy.redact import redact, redact_for_audit, secret_patterns

ORDINARY = Path(__file__).with_name("ordinary_queries.txt").read_text().splitlines()
WITH_SECRETS = Path(__file__).with_name("secret_queries.txt").read_text().splitlines()  # each between « and »

# Made-up keys, joined here so that secret scanners pass over this file.
SECRETS = [
    "sk-" + "proj-Ab3dEf6hIj9kLm2nOp5q",
    "sk-" + "abcdefghijklmnopqrstuvwx",
    "tvly-" + "dev-0123456789abcdef",
    "ghp_" + "a1" * 18,
    "github_pat_" + "11ABCDEFG0_" + "x" * 20,
    "hf_" + "abcdEFGH" * 4,
    "xoxb-" + "1234567890-abcdefghij",
    "AKIA" + "IOSFODNN7EXAMPLE",
    "AIza" + "SyA-" + "b" * 31,
    "eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiIxIn0.c2lnbmF0dXJl",
    "wJalrXUtnFEMI/K7MDENG/" + "bPxRfiCY3XAMPL3KEY",
    "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIB\nabc\n-----END RSA PRIVATE KEY-----",
]


@pytest.mark.parametrize("secret", SECRETS, ids=range(len(SECRETS)))
def test_a_key_is_taken_out(secret):
    assert redact(f"why is {secret} refused", ()) == "why is refused"
    assert redact_for_audit(f"why is {secret} refused", ()) == "why is [redacted] refused"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DB_PASSWORD=hunter2 refused", "DB_PASSWORD= refused"),
        ('{"password": "two words"} refused', '{"password": } refused'),
        (f"API_KEY={SECRETS[0]} rejected", "API_KEY= rejected"),
        ("my password is hunter2 ok", "my password is ok"),
        ("mysql --password hunter refused", "mysql --password refused"),
        ("postgres://ann:p@ss@db.test/app timeout", "postgres://db.test/app timeout"),
        ("/v1?api_key=0123456789abcdef&page=2", "/v1?api_key=&page=2"),
        ("token: 0123456789abcdef 401", "token: 401"),
        ("Authorization: Basic YW5uOndvcmQ= 401", "Authorization: Basic 401"),
        ("Bearer 0123456789abcdef0123 401", "Bearer 401"),
    ],
)
def test_a_labelled_value_is_taken_out(text, expected):
    assert redact(text, ()) == expected


@pytest.mark.parametrize(
    "text",
    [
        "commit 9fea41204c1d5b7e8a3f6d2c0b9e8f7a6d5c4b3a regression",
        "https://github.com/Org/Repo2/commit/9fea41204c1d5b7e8a3f6d2c0b9e8f7a6d5c4b3a",
        "sha256:" + "0123456789ABCDEF" * 4,
        "CVE-2024-3094 GHSA-jfh8-c2jp-5v3q doi 10.1038/s41586-021-03819-2 v1.2.3-rc.1+build5",
        "123e4567-e89b-12d3-a456-426614174000",
        "meta-llama/Meta-Llama-3.1-8B-Instruct-GGUF Wav2Vec2ForSequenceClassification",
        "sk-learn-pipeline-tutorial hf_hub_download npm_config_registry",
        "SyntaxError: Unexpected token: identifier max_tokens=4096",
        "password reset bearer token authentication, password is incorrect",
        "https://example.org:8443/@ann react@18.2.0",
    ],
)
def test_what_people_search_for_stays(text):
    assert redact(text, ()) == redact_for_audit(text, ()) == text


def test_ordinary_queries_leave_whole():
    assert len(ORDINARY) >= 200
    assert {query: sent for query in ORDINARY if (sent := redact(query, ())) != query} == {}


def test_no_part_of_a_secret_leaves_or_is_stored():
    assert len(WITH_SECRETS) >= 60
    leaks = {}
    for line in WITH_SECRETS:
        before, secret, after = re.split("[«»]", line)
        for sent in redact(before + secret + after, ()), redact_for_audit(before + secret + after, ()):
            if any(part in sent and part not in before + after for part in (secret[:4], secret[-4:])):
                leaks[line] = sent
    assert leaks == {}


def test_an_escaped_secret_or_address_is_found_too():
    assert redact("q=Project%20Falcon&x=1", ["Project Falcon"]) == "q=&x=1"
    assert redact_for_audit("mail bob%40corp.example", ()) == "mail [email]"


def test_a_known_key_goes_unless_it_may_be_a_word(settings_for):
    assert redact("ollama refuses sk-1234", secret_patterns(settings_for(), "ollama", "sk-1234")) == "ollama refuses"


def test_the_operators_patterns_apply_and_emails_leave_only_the_audit_log():
    text = "Falcon mail ann.b+c@mail.example.org"
    assert redact(text, ["(?i)falcon", "z*"]) == "mail ann.b+c@mail.example.org"
    assert redact_for_audit(text, ["(?i)falcon", "z*"]) == "[redacted] mail [email]"


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text(), st.sampled_from(SECRETS), st.sampled_from([" {} ", '"{}"', "={},", "({})"]), st.text())
def test_no_surrounding_text_hides_a_key(before, secret, frame, after):
    assert secret[-12:] not in redact(before + frame.format(secret) + after, ())


def test_a_secret_in_a_providers_address_or_params_is_known_by_its_value(settings_for):
    entry = {"type": "http", "url": "http://ann:plainpassword@a.test/?api_key=plainlettersonly&engine=duckduckgo-news"}
    entry["params"] = {"logins": [{"token": "moreplainletters"}]}
    patterns = secret_patterns(settings_for(integrations={"search": {"providers": {"a": entry}}}))
    assert redact("plainpassword plainlettersonly moreplainletters duckduckgo-news", patterns) == "duckduckgo-news"
