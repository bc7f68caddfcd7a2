import json
import os
from pathlib import Path

import pytest
import yaml

from tests.deploy.programs import DEPLOY, run

COMPOSE = DEPLOY / "compose"
REQUIRED = {"UPSTREAM": "http://model:8000", "GRAFANA_PASSWORD": "one", "SEARXNG_SECRET": "two"}
TEAM = REQUIRED | {"UPSTREAM_API_KEY": "shared"}


def services(environment, *overlays):
    files = [f"--file={name}" for name in ("compose.yaml", *overlays)]
    command = ["docker-compose", f"--env-file={os.devnull}", *files, "config", "--format=json"]
    return json.loads(run(*command, cwd=COMPOSE, env=environment))["services"]


def published(stack):
    return {(name, port["host_ip"]) for name, service in stack.items() for port in service.get("ports", [])}


@pytest.mark.parametrize("overlays", [[], ["ollama.yaml"], ["team.yaml"]])
def test_only_localhost_is_published_and_every_mounted_file_exists(overlays):
    stack = services(TEAM, *overlays)
    assert {host for _, host in published(stack)} == {"127.0.0.1"}
    assert "ports" not in stack["searxng"]
    mounts = [mount for service in stack.values() for mount in service["volumes"] if mount["type"] == "bind"]
    assert [mount for mount in mounts if not Path(mount["source"]).exists()] == []


def test_bind_opens_the_proxy_port_alone():
    ports = [port for one in services(REQUIRED | {"BIND": "0.0.0.0"}).values() for port in one.get("ports", [])]
    assert [port["target"] for port in ports if port["host_ip"] != "127.0.0.1"] == [8180]


@pytest.mark.parametrize("name", REQUIRED)
def test_a_missing_value_has_no_default_and_is_named(name):
    with pytest.raises(AssertionError, match=f"{name} is missing"):
        services(REQUIRED | {name: ""})


def test_prometheus_accepts_its_files(tmp_path):
    for mount in services(REQUIRED)["prometheus"]["volumes"]:
        if mount["type"] == "bind":
            (tmp_path / Path(mount["target"]).name).symlink_to(mount["source"])
    assert "1 rule files found" in run("promtool", "check", "config", tmp_path / "prometheus.yml")


def test_searxng_gives_json_to_programs():
    settings = yaml.safe_load((COMPOSE / "searxng.yml").read_text())
    assert "json" in settings["search"]["formats"]
    assert settings["server"]["limiter"] is False


@pytest.mark.parametrize(("overlay", "user"), [("ollama.yaml", ""), ("team.yaml", "ada@example.org")])
async def test_a_recipe_searches_for_a_chat_and_not_for_its_title(
    overlay, user, image, standins, searches, audit, tmp_path
):
    stack = services(TEAM | {"UPSTREAM": standins, "SEARCH": standins}, overlay)
    environment = {name: value for name, value in stack["sidecar"]["environment"].items() if value is not None}
    templates = json.loads(stack["open-webui"]["environment"]["OPENAI_API_CONFIGS"])["0"]["headers"]

    def from_open_webui(task):
        headers = {name: value.replace("{{TASK}}", task) for name, value in templates.items()}
        return headers | {"Authorization": "Bearer shared", "X-OpenWebUI-User-Email": "ada@example.org"}

    with image.serving(tmp_path, COMPOSE / "config", environment) as (port, admin_port):
        assert not await searches(port, from_open_webui("title_generation"))
        assert await searches(port, from_open_webui(""))
        events = await audit(admin_port, (tmp_path / "admin_token").read_text().strip())
    assert [event["user"] for event in events] == [user]
