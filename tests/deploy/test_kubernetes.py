import asyncio

import pytest
import yaml

from sidecar.config import Settings
from sidecar.retrieval.pages import reader, shares, workers
from tests.deploy.programs import DEPLOY, run

OVERLAYS = ["standalone", "vllm-example"]


def manifests(overlay):
    return run("kustomize", "build", DEPLOY / "kubernetes" / overlay)


def by_kind(overlay):
    return {resource["kind"]: resource for resource in yaml.safe_load_all(manifests(overlay))}


def pod(resources):
    return resources["Deployment"]["spec"]["template"]


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_it_fits_the_schemas(overlay, tmp_path):
    (tmp_path / "all.yaml").write_text(manifests(overlay))
    assert "passed for resource deployment/" in run("kubernetes-validate", "--strict", tmp_path / "all.yaml")


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_every_name_leads_somewhere(overlay):
    resources = by_kind(overlay)
    labels, spec = pod(resources)["metadata"]["labels"], pod(resources)["spec"]
    sidecar = spec["containers"][-1]
    ports = {port["name"]: str(port["containerPort"]) for port in sidecar["ports"]}
    variables = {variable["name"]: variable.get("value") for variable in sidecar["env"]}
    service, monitor = resources["Service"]["spec"], resources["PodMonitor"]["spec"]

    assert (service["selector"] | monitor["selector"]["matchLabels"]).items() <= labels.items()
    assert ports[service["ports"][0]["targetPort"]] == variables["SIDECAR_PORT"]
    watchers = [sidecar[f"{kind}Probe"]["httpGet"] for kind in ("startup", "liveness", "readiness")]
    watchers += monitor["podMetricsEndpoints"]
    assert {ports[watcher["port"]] for watcher in watchers} == {variables["SIDECAR_ADMIN_PORT"]}
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    assert {mount["name"] for mount in sidecar["volumeMounts"]} == volumes.keys()
    assert volumes["sidecar-config"]["configMap"]["name"] == resources["ConfigMap"]["metadata"]["name"]
    assert sidecar["image"].startswith("registry.example.com/")


def test_the_memory_limit_allows_for_every_bound_at_once():
    limit = pod(by_kind("standalone"))["spec"]["containers"][-1]["resources"]["limits"]["memory"]
    bodies = Settings.model_fields["max_buffered_mb"].default * shares.MB
    pages = workers.MAX_MEMORY + shares.MAX_HELD + reader.CACHE_BYTES
    process_and_connections = 400 * shares.MB
    assert bodies + pages + process_and_connections <= int(limit.removesuffix("Mi")) * shares.MB


def container_setup(overlay, standins, folder):
    """Writes the ConfigMap, with the stand-ins for vLLM and Brave. Gives the container's variables."""
    resources = by_kind(overlay)
    config = yaml.safe_load(resources["ConfigMap"]["data"]["sidecar.yaml"])
    config["upstream"] = standins
    config["integrations"]["search"]["providers"]["brave"] |= {"type": "searxng", "url": standins}
    (folder / "sidecar.yaml").write_text(yaml.safe_dump(config))
    container = pod(resources)["spec"]["containers"][-1]
    secret = {"SIDECAR_ADMIN_TOKEN": "token", "SIDECAR_SECRET_KEY": "key"}
    return secret | {variable["name"]: variable["value"] for variable in container["env"] if "value" in variable}


async def test_standalone_replicas_share_postgresql(image, standins, searches, audit, postgres_url, tmp_path):
    environment = container_setup("standalone", standins, tmp_path) | {"DATABASE_URL": postgres_url}
    with (
        image.serving(tmp_path / "first", tmp_path, environment) as (first, _),
        image.serving(tmp_path / "second", tmp_path, environment) as (_, second_admin),
    ):
        assert await searches(first)
        assert [event["status"] for event in await audit(second_admin, "token")] == ["success"]


async def test_vllm_is_held_until_the_sidecar_has_gone(image, standins, searches, tmp_path):
    vllm = pod(by_kind("vllm-example"))["spec"]["containers"][0]
    assert vllm["name"] == "vllm"
    environment = container_setup("vllm-example", standins, tmp_path)
    with image.serving(tmp_path / "data", tmp_path, environment) as (port, admin_port):
        command = [word.replace("9180", str(admin_port)) for word in vllm["lifecycle"]["preStop"]["exec"]["command"]]
        hook = await asyncio.create_subprocess_exec(*command)
        assert await searches(port)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(hook.wait(), 1.5)
    assert await asyncio.wait_for(hook.wait(), 10) == 0


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_the_store_outlives_a_pod(overlay):
    resources = by_kind(overlay)
    assert yaml.safe_load(resources["ConfigMap"]["data"]["sidecar.yaml"])["store"]["url"] == "${DATABASE_URL}"
    variables = {variable["name"]: variable for variable in pod(resources)["spec"]["containers"][-1]["env"]}
    assert not variables["DATABASE_URL"]["valueFrom"]["secretKeyRef"].get("optional")
