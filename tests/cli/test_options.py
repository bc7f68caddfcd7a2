import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

from sidecar.cli import main
from sidecar.cli.options import Setup
from tests.config.test_settings import MANUAL


def test_the_manual_lists_each_flag_with_its_variable_commands_and_default():
    flags = {}
    for name, command in main.commands.items():
        for option in command.params:
            if option.param_type_name == "option":
                default = str(option.default) if option.show_default else ""
                flags.setdefault((option.opts[0], option.envvar or "", default), set()).add(name)
    rows = re.findall(r"^\| (`--.*)", MANUAL.read_text(), re.MULTILINE)
    cells = [[cell.strip(" `") for cell in row.split("|")] for row in rows]
    assert {(row[0], row[1], row[3]): set(row[2].split(", ")) for row in cells} == flags


@pytest.mark.slow
def test_help_imports_nothing_heavy():
    code = "import sys, sidecar.cli; print({'aiohttp', 'pydantic', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_variables_that_kubernetes_injects_are_ignored():
    injected = {"SIDECAR_PORT": "tcp://10.0.0.1:80", "SIDECAR_ADMIN_PORT": "tcp://10.0.0.2:80"}
    result = CliRunner().invoke(main, ["serve"], env={**injected, "SIDECAR_UPSTREAM": None})
    assert result.exit_code == 1 and "upstream: required" in result.output


def test_a_flag_beats_its_variable():
    result = CliRunner().invoke(main, ["serve", "--upstream", "x"], env={"SIDECAR_UPSTREAM": "http://m.test"})
    assert "upstream: write a whole URL" in result.output


@pytest.mark.parametrize("flag", ["--upstream", "--config", "--data-dir"])
def test_a_second_value_for_a_flag_is_an_error(flag):
    result = CliRunner().invoke(main, ["search", "tides", flag, "http://a.test", f"{flag}=http://b.test"])
    assert result.exit_code == 2 and f"{flag} is given more than once" in result.output


def test_two_upstreams_in_one_value_are_an_error():
    result = CliRunner().invoke(main, ["serve", "--upstream", "http://a.test,http://b.test", "--search", "nonsense"])
    assert "upstream: write one URL" in result.output


def test_a_comma_in_a_urls_query_separates_nothing():
    listed = "tavily,http://a.test/?engines=google,brave,http://b.test"
    providers = Setup("http://m.test", (listed,), None, None).settings().providers
    assert [provider.url for provider in providers.values()] == [
        "",
        "http://a.test?engines=google,brave",
        "http://b.test",
    ]
