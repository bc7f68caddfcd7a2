"""Starts the real servers, each on a free loopback port."""

import json
import os
import socket
import sqlite3
import subprocess
import time
import urllib.request
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import yaml

from tests.real import parts

MODEL = "smollm2"  # with a template that has tools
STOCK_MODEL = "smollm2-stock"  # with its own template, which has none
ROUTER_KEY = "sk-only-for-these-tests-on-loopback"
TEMPLATES = parts.HERE / "templates"
PAGES_WITH_ANY_WORD = """
    select {} from pages where pages match '"' || replace(replace(:query, '"', ''), ' ', '" OR "') || '"'
    order by rank"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def answers(url):
    try:
        with urllib.request.urlopen(url, timeout=5):
            return True
    except OSError:
        return False


def post(url, body, token=""):
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers), timeout=60) as reply:
        return json.load(reply)


@cache
def _refusing_socket():
    reserved = socket.socket()
    reserved.bind(("127.0.0.1", 0))
    return reserved


def isolated(home):
    """An environment with nothing of the user's. Its proxy refuses connections, so no request leaves loopback."""
    proxy = f"http://127.0.0.1:{_refusing_socket().getsockname()[1]}"
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8", "DO_NOT_TRACK": "1"}
    return environment | {"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": "127.0.0.1,localhost"}


@contextmanager
def running(name, command, ready_url, home=parts.PARTS, **environment):
    parts.PARTS.mkdir(exist_ok=True)
    log = parts.PARTS / f"{name}.log"
    with log.open("a") as output:
        process = subprocess.Popen(
            map(str, command), env=isolated(home) | environment, cwd=home, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + 300
        while not answers(ready_url):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{name} did not start: see {log}")
            time.sleep(0.1)
        yield
    finally:
        process.terminate()
        process.wait()


def ollama_command(url, *arguments):
    environment = isolated(parts.PARTS) | {"OLLAMA_HOST": url}
    result = subprocess.run([parts.ollama(), *arguments], env=environment, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr)
    return result.stdout


def create_ollama_model(url, name, modelfile, *options):
    path = parts.PARTS / "Modelfile"
    with parts.lock("Modelfile"):
        path.write_text(modelfile)
        ollama_command(url, "create", name, "-f", path, *options)


@contextmanager
def ollama():
    """Serves MODEL and STOCK_MODEL."""
    url = f"http://127.0.0.1:{free_port()}"
    with running("ollama", [parts.ollama(), "serve"], url, OLLAMA_HOST=url, OLLAMA_NO_CLOUD="1"):
        if f"{STOCK_MODEL}:" not in ollama_command(url, "list"):
            greedy = "PARAMETER temperature 0\nPARAMETER repeat_penalty 1"
            create_ollama_model(url, STOCK_MODEL, f"FROM {parts.weights()}\n{greedy}", "-q", "q8_0")
        template = (TEMPLATES / "ollama.tmpl").read_text()
        create_ollama_model(url, MODEL, f'FROM {STOCK_MODEL}\nTEMPLATE """{template}"""')
        yield url


def converted_model(ollama_url):
    """conda-forge's llama.cpp has no converter, so it runs the GGUF file that Ollama made."""
    modelfile = ollama_command(ollama_url, "show", "--modelfile", MODEL)
    return next(line.removeprefix("FROM ") for line in modelfile.splitlines() if line.startswith("FROM "))


@contextmanager
def llama_cpp(gguf, model=MODEL):
    """Serves MODEL or STOCK_MODEL."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [parts.llama_server(), "-m", gguf, "--alias", model, "--host", "127.0.0.1", "--port", port, "--temp", 0]
    command += ["-c", 4096, "-np", 1, "--offline", "--no-webui", "--jinja"]
    if model == MODEL:
        command += ["--chat-template-file", TEMPLATES / "llama.jinja"]
    with running("llama.cpp", command, f"{url}/health"):
        yield url


@contextmanager
def searx(folder, pages, columns="*"):
    """searx with one offline engine, over these rows of (title, URL, content). It returns `columns` of each."""
    program = parts.searx()
    database = folder / "pages.db"
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("create virtual table pages using fts5(title, url, content)")
        connection.executemany("insert into pages values (?, ?, ?)", pages)

    port = free_port()
    settings = yaml.safe_load(Path("/usr/share/doc/searx/examples/settings.yml").read_text())
    settings["server"] |= {"port": port, "secret_key": "for tests"}
    settings["engines"] = [
        {
            "name": "pages",
            "engine": "sqlite",
            "shortcut": "p",
            "categories": "general, news",
            "result_template": "default.html",
            "database": str(database),
            "query_str": PAGES_WITH_ANY_WORD.strip().format(columns),
        }
    ]
    path = folder / "searx.yml"
    path.write_text(yaml.safe_dump(settings))
    url = f"http://127.0.0.1:{port}"
    with running("searx", [program], url, SEARX_SETTINGS_PATH=str(path)):
        yield url


@contextmanager
def sidecar(program, upstream, search, data_dir, **settings):
    """`settings` are sections of the config file."""
    port, admin_port = free_port(), free_port()
    command = [program, "serve", "--upstream", upstream, "--search", search, "--data-dir", data_dir]
    command += ["--port", port, "--admin-port", admin_port]
    if settings:
        data_dir.mkdir(parents=True, exist_ok=True)
        (data_dir / "sidecar.yaml").write_text(yaml.safe_dump(settings))
        command += ["--config", data_dir / "sidecar.yaml"]
    with running("sidecar", command, f"http://127.0.0.1:{admin_port}/healthz"):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def open_webui(home, *, embeddings_url, openai_url="", ollama_url="", searxng_url="", **environment):
    """Gives its URL and an administrator's token. A connection with no URL is off.

    `embeddings_url` serves /v1/embeddings. `searxng_url` turns its own web search on.
    """
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    switched_off = ["ENABLE_VERSION_UPDATE_CHECK", "ANONYMIZED_TELEMETRY", "ENABLE_COMMUNITY_SHARING"]
    settings = dict.fromkeys([*switched_off, "ENABLE_EVALUATION_ARENA_MODELS"], "false") | {
        "OFFLINE_MODE": "true",
        "HF_HUB_OFFLINE": "1",
        "DO_NOT_TRACK": "true",
        "SCARF_NO_ANALYTICS": "true",
        "DATA_DIR": str(home),
        "WEBUI_SECRET_KEY": "for tests, and long enough for HS256",
        "ENABLE_OPENAI_API": str(bool(openai_url)),
        "OPENAI_API_BASE_URL": f"{openai_url or embeddings_url}/v1",
        "OPENAI_API_KEY": "none",
        "ENABLE_OLLAMA_API": str(bool(ollama_url)),
        "OLLAMA_BASE_URL": ollama_url or embeddings_url,
        "RAG_EMBEDDING_ENGINE": "openai",
        "RAG_OPENAI_API_BASE_URL": f"{embeddings_url}/v1",
        "RAG_OPENAI_API_KEY": "none",
    }
    if searxng_url:
        settings |= {"ENABLE_WEB_SEARCH": "true", "ENABLE_LOCAL_WEB_FETCH": "true", "WEB_SEARCH_ENGINE": "searxng"}
        settings["SEARXNG_QUERY_URL"] = f"{searxng_url}/search?q=<query>"
    command = [parts.open_webui(), "serve", "--host", "127.0.0.1", "--port", port]
    with running("open-webui", command, f"{url}/health", home, **settings | environment):
        account = {"name": "Tester", "email": "tester@example.org", "password": "for tests"}
        yield url, post(f"{url}/api/v1/auths/signup", account)["token"]


@contextmanager
def vllm_router(home, workers):
    """Before `workers`, which maps each model's name to its server's URL."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [parts.vllm_router(), "--enable-igw", "--host", "127.0.0.1", "--port", port]
    command += ["--prometheus-host", "127.0.0.1", "--prometheus-port", free_port()]
    with running("vllm-router", command, f"{url}/liveness", home):
        for model, worker in workers.items():
            post(f"{url}/workers", {"url": worker, "model_id": model})
        yield url


@contextmanager
def litellm(home, workers):
    """Before `workers`, as for `vllm_router`."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    models = [
        {"model_name": model, "litellm_params": {"model": f"hosted_vllm/{model}", "api_base": f"{worker}/v1"}}
        for model, worker in workers.items()
    ]
    (home / "litellm.yaml").write_text(yaml.safe_dump({"model_list": models}))
    command = [parts.litellm(), "--config", home / "litellm.yaml", "--host", "127.0.0.1", "--port", port]
    offline = ["LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "LITELLM_TELEMETRY_DISABLED"]
    environment = dict.fromkeys(offline, "True") | {"LITELLM_MASTER_KEY": ROUTER_KEY}
    with running("litellm", command, f"{url}/health/liveliness", home, **environment):
        yield url
