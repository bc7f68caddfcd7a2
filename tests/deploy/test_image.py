import json
import subprocess

from tests.deploy.programs import run


def healthy(image, admin_port):
    probe = json.loads(image.last["HEALTHCHECK"].partition(" CMD ")[2])
    environment = {"SIDECAR_ADMIN_PORT": str(admin_port), "http_proxy": "not a proxy"}
    return subprocess.run([*image.command({}, environment), *probe], capture_output=True).returncode == 0


async def test_it_answers_on_a_read_only_root_and_is_healthy_only_while_it_runs(image, standins, searches, tmp_path):
    environment = {"SIDECAR_UPSTREAM": standins, "SIDECAR_SEARCH": standins}
    with image.serving(tmp_path / "data", tmp_path, environment) as (port, admin_port):
        assert await searches(port)
        assert healthy(image, admin_port)
    assert not healthy(image, admin_port)


def test_it_is_not_root_and_can_write_nowhere_but_its_volume(image):
    check = "id -u; for folder in / /tmp /opt/sidecar; do test -w $folder && echo $folder; done; true"
    assert run(*image.command({}, {}), "sh", "-c", check).split() == ["10001"]


def test_it_has_both_extras(image):
    check = "import asyncpg, pypdfium2, python_calamine, selectolax.lexbor, sidecar; print(sidecar.__file__)"
    assert run(*image.command({}, {}), "python", "-c", check).startswith("/opt/sidecar/")
