"""A real Prometheus scrapes two real sidecars under the demo's traffic."""

import json
import re
import time
from contextlib import ExitStack
from typing import get_args
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml

from sidecar.metrics import Metrics
from sidecar.types import Fallback
from tests.deploy.programs import GRAFANA, PROJECT, program, run
from tests.real.servers import free_port, running

DASHBOARD = json.loads((GRAFANA / "dashboard.json").read_text())
PANELS = {panel["title"]: panel for panel in DASHBOARD["panels"] if panel["type"] != "row"}
RULES = yaml.safe_load((GRAFANA / "alerts.yml").read_text())["groups"][0]["rules"]
MANUAL = (PROJECT / "docs/monitoring.md").read_text()


def get(url):
    with urlopen(url) as reply:
        return reply.read().decode()


def ask_only_a_secret(port):
    """Nothing is left of this query after redaction, so its search is blocked."""
    body = {"model": "demo", "messages": [{"role": "user", "content": "sk-" + "a1B2" * 12}]}
    urlopen(f"http://127.0.0.1:{port}/v1/chat/completions", json.dumps(body).encode()).close()


@pytest.fixture(scope="module")
def replicas():
    """Each one's admin address, with its proxy port."""
    addresses = {}
    with ExitStack() as stack:
        for _ in range(2):
            port, admin_port = free_port(), free_port()
            command = [program("sidecar"), "demo", "--serve", "--traffic"]
            command += ["--port", port, "--admin-port", admin_port]
            stack.enter_context(running("demo", command, f"http://127.0.0.1:{admin_port}/readyz"))
            addresses[f"127.0.0.1:{admin_port}"] = port
        yield addresses


@pytest.fixture(scope="module")
def query(replicas, tmp_path_factory):
    """Runs PromQL, with Grafana's variables filled in, once a few rounds of the traffic have been scraped."""
    folder = tmp_path_factory.mktemp("prometheus")
    job = {"job_name": "search-sidecar", "scrape_interval": "1s", "static_configs": [{"targets": [*replicas]}]}
    (folder / "prometheus.yml").write_text(yaml.safe_dump({"scrape_configs": [job]}))
    address = f"127.0.0.1:{free_port()}"

    def query(expr, instance=".+", at=""):
        for name, value in {"$job": ".+", "$instance": instance, "$__rate_interval": "5m"}.items():
            expr = expr.replace(name, value)
        reply = json.loads(get(f"http://{address}/api/v1/query?{urlencode({'query': expr, 'time': at})}"))
        return [(found["metric"], float(found["value"][1])) for found in reply["data"]["result"]]

    command = [program("prometheus"), f"--config.file={folder}/prometheus.yml"]
    command += [f"--storage.tsdb.path={folder}/data", f"--web.listen-address={address}"]
    with running("prometheus", command, f"http://{address}/-/ready"):
        # The broken provider may have failed before the first scrape, and fails again only after its cooldown.
        busy = "sum by (instance) (increase(sidecar_requests_total[5m])) > 30"
        failed = 'sum(increase(sidecar_searches_total{status="error"}[5m])) > 0'
        while len(query(busy)) < len(replicas) or not query(failed):
            for port in replicas.values():
                ask_only_a_secret(port)
            time.sleep(2)
        yield query


def expressions(title):
    return [target["expr"] for target in PANELS[title]["targets"]]


def test_the_json_is_what_the_generator_prints():
    assert json.loads(run("python", GRAFANA / "dashboard.py")) == DASHBOARD


@pytest.mark.parametrize("title", PANELS)
def test_a_panel_is_explained_and_each_query_gives_data(title, query):
    panel = PANELS[title]
    unit = panel["fieldConfig"]["defaults"]["unit"]
    assert panel["description"]
    for target in panel["targets"]:
        assert target["datasource"]["uid"] == "${datasource}"
        results = query(target["expr"])
        assert results, target["expr"]
        for labels, value in results:
            assert labels.keys() == set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
            assert 0 <= value <= (1 if unit == "percentunit" else 1e9)


@pytest.mark.parametrize("title", ["Failed requests", "Failed searches", "Cache hits", "Invented citations"])
def test_a_share_moves_when_its_event_happens(title, query):
    """A misspelt label value would give a steady 0 or 1, which counts as data."""
    ((_, share),) = query(*expressions(title))
    assert 0 < share < 1


@pytest.mark.parametrize(
    "title",
    [
        "Blocked searches",
        "Fallbacks by reason",
        "Result pages",
        "Pages that the model asked for",
        "Strategies",
        "Tokens",
    ],
)
def test_a_rate_moves_when_its_event_happens(title, query):
    assert all(sum(value for _, value in query(expr)) > 0 for expr in expressions(title))


def test_the_model_without_tools_shows_as_prompted(query):
    shown = {(labels["model"], labels["strategy"]) for labels, _ in query(*expressions("Strategies"))}
    assert shown >= {("demo", "tools"), ("demo-no-tools", "prompted")}


@pytest.mark.parametrize(("title", "combine"), [("Replicas", sum), ("Requests", sum), ("Quota left", min)])
def test_replicas_add_up(title, combine, query, replicas):
    at = time.time() - 1
    ((_, whole),) = query(*expressions(title), at=at)
    parts = [value for replica in replicas for _, value in query(*expressions(title), replica, at)]
    assert len(parts) == 2
    assert whole == pytest.approx(combine(parts))


def test_the_shares_of_the_time_make_the_whole(query):
    at = time.time() - 1
    parts = [value for expr in expressions("Where the time goes") for _, value in query(expr, at=at)]
    mean = "sum(rate(sidecar_request_duration_seconds_sum[5m])) / sum(rate(sidecar_requests_total[5m]))"
    assert min(parts) > 0
    assert sum(parts) == pytest.approx(query(mean, at=at)[0][1], rel=0.05)


def test_promtool_finds_no_fault_in_the_metrics(query, replicas):
    for address in replicas:
        assert run("promtool", "check", "metrics", input=get(f"http://{address}/metrics")) == ""


def test_the_alerts_pass_their_tests():
    assert "SUCCESS" in run("promtool", "test", "rules", GRAFANA / "alerts.test.yml")


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_an_alert_reads_real_series_and_has_a_test_and_a_paragraph(rule, query):
    selectors = re.findall(r"\b(?:up|sidecar_\w+|process_\w+)(?:{.*?})?", rule["expr"])
    assert selectors
    assert [selector for selector in selectors if not query(selector)] == []
    assert f"alertname: {rule['alert']}\n" in (GRAFANA / "alerts.test.yml").read_text()
    assert f"**{rule['alert']}**" in MANUAL


def test_the_manual_lists_every_metric_once_and_every_fallback():
    names = [family.name for family in Metrics().registry.collect() if family.name.startswith("sidecar_")]
    rows = MANUAL.partition("| Metric |")[2].partition("\n\n")[0].splitlines()
    listed = [name.removesuffix("_total") for row in rows for name in re.findall(r"`(\w+)`", row.split("|")[1])]
    assert sorted(listed) == sorted(name.removeprefix("sidecar_") for name in names)
    assert [reason for reason in get_args(Fallback) if f"`{reason}`" not in MANUAL] == []
