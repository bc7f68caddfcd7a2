import re
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.config import Rate, Settings
from sidecar.config.loader import load_settings, setting_keys

MANUAL = Path(__file__).parents[2] / "docs" / "settings.md"


def build(**sections):
    return Settings.model_validate({"upstream": "http://model.test", **sections})


def with_providers(providers, **sections):
    return build(integrations={"search": {"providers": providers}}, **sections)


def test_a_grant_is_the_exact_name_then_the_longest_pattern():
    models = {"*": {"web_search": False}, "qwen*": {"web_search": "on_request"}, "qwen3": {}}
    grants = [build(models=models).grant(name).web_search for name in ("qwen3", "qwen2", "llama")]
    assert grants == [True, "on_request", False]


def test_turning_function_calling_off_turns_search_off():
    assert build(models={"m": {"function_calling": False}}).grant("m").web_search is False


@pytest.mark.parametrize(
    ("entry", "in_rotation"),
    [
        ({}, False),
        ({"key": "  "}, False),
        ({"key": "k"}, True),
        ({"key": "k", "enabled": False}, False),
        ({"keyless": True}, True),
    ],
)
def test_a_hosted_provider_needs_a_key_or_keyless_mode(entry, in_rotation):
    assert with_providers({"tavily": entry}).can_search is in_rotation


def test_only_hosted_providers_have_a_default_quota():
    providers = with_providers({"brave": {}, "searxng": {"url": "http://s.test"}}).providers
    assert (providers["brave"].rate, providers["searxng"].rate) == (Rate(500, "hour"), None)


def test_domains_are_read_as_people_paste_them():
    pasted = ["https://Example.org/", "*.example.com", "example.net/docs"]
    allowed = build(web_search={"allowed_domains": pasted}).web_search.allowed_domains
    assert allowed == ("example.org", "example.com", "example.net/docs")


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 10**9), st.sampled_from(["second", "minute", "hour", "day", "week", "month"]))
def test_a_rate_reads_back(count, period):
    assert Rate.parse(f"{count} / {period}") == Rate(count, period)


def manual_rows():
    return dict(re.findall(r"^\| `([a-z_.*]+)` \| (.*?) \|", MANUAL.read_text(), re.MULTILINE))


def test_the_manual_has_a_row_for_each_setting_and_no_other():
    keys = list(setting_keys())
    leaves = {".".join(key) for key in keys if not any(other[: len(key)] == key != other for other in keys)}
    assert set(manual_rows()) == leaves


def test_the_manual_gives_the_true_defaults():
    defaults = with_providers({"brave": {}}).model_dump(mode="json")
    for dotted, cell in manual_rows().items():
        if cell.startswith("`"):
            value = defaults
            for key in dotted.replace("providers.*", "providers.brave").split("."):
                value = value[key]
            assert yaml.safe_load(cell.strip("`")) == value, dotted


def test_the_manuals_example_loads(tmp_path):
    path = tmp_path / "sidecar.yaml"
    path.write_text(re.search(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1])
    assert load_settings(path, environ={"BRAVE_API_KEY": "k"}).providers["brave"].in_rotation


@pytest.mark.parametrize(("rule", "model"), [("llama3", "llama3:latest"), ("llama3:latest", "llama3")])
def test_a_grant_covers_both_of_ollamas_names_for_a_model(rule, model):
    settings = Settings.model_validate({"upstream": "http://127.0.0.1:1", "models": {rule: {"web_search": False}}})
    assert settings.grant(model).web_search is False
    assert settings.grant("llama3:70b").web_search is True


@pytest.mark.parametrize("section", [{"max_results": True}, {"redact": ["a{99999999999}"]}, {"redact": ["(" * 5000]}])
def test_values_that_only_look_usable_are_refused(section):
    with pytest.raises(ValueError, match=f"web_search.{next(iter(section))}"):
        Settings.model_validate({"upstream": "http://127.0.0.1:1", "web_search": section})
