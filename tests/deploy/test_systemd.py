import re
import shlex

import psutil
import pytest

from tests.deploy.programs import DEPLOY, program, run
from tests.real.servers import free_port, running


@pytest.fixture
def unit(tmp_path):
    """The unit, with its paths moved to where they exist here."""
    text = (DEPLOY / "search-sidecar.service").read_text()
    text = text.replace("/opt/sidecar/bin/sidecar", program("sidecar"))
    path = tmp_path / "search-sidecar.service"
    path.write_text(re.sub("/(etc|var/lib)/search-sidecar", str(tmp_path), text))
    return path


def command(unit, key):
    return shlex.split(re.findall(rf"^{key}=(.*)", unit.read_text(), re.MULTILINE)[0])


def test_systemd_accepts_it(unit):
    assert run("systemd-analyze", "verify", "--recursive-errors=no", unit) == ""


def test_it_is_hardened(unit):
    assert " OK" in run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


async def test_its_commands_start_and_reload_the_sidecar(unit, standins, searches, tmp_path):
    config = tmp_path / "sidecar.yaml"
    config.write_text(f"upstream: {standins}\nweb_search: {{enabled: false}}")
    port, admin_port = free_port(), free_port()
    start = [*command(unit, "ExecStart"), "--search", standins, "--port", port, "--admin-port", admin_port]
    with running("systemd-unit", start, f"http://127.0.0.1:{admin_port}/readyz"):
        assert not await searches(port)
        config.write_text(f"upstream: {standins}")
        (process,) = (child for child in psutil.Process().children() if str(config) in child.cmdline())
        run(*(word.replace("$MAINPID", str(process.pid)) for word in command(unit, "ExecReload")))
        assert any([await searches(port) for _ in range(5)])
