"""Starts the real servers, each on a free loopback port."""

import os
import socket
import sqlite3
import subprocess
import time
import urllib.request
from contextlib import closing, contextmanager
from pathlib import Path

import yaml

from tests.real import parts

MODEL = "smollm2"
TEMPLATES = parts.HERE / "templates"
QUESTION = "What is the latest Zorblax release?"
FACT = "7.3"
SOURCE = "https://example.org/zorblax"
PAGES = [
    ("Zorblax releases", SOURCE, f"The latest Zorblax release is version {FACT}."),
    ("Tarn Valley marathon", "https://example.org/marathon", "Team Kestrel won the Tarn Valley marathon."),
]
PAGES_WITH_ANY_WORD = """
    select * from pages where pages match '"' || replace(replace(:query, '"', ''), ' ', '" OR "') || '"'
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


@contextmanager
def running(name, command, ready_url, **environment):
    parts.PARTS.mkdir(exist_ok=True)
    log = parts.PARTS / f"{name}.log"
    with log.open("a") as output:
        process = subprocess.Popen(
            map(str, command), env=os.environ | environment, cwd=parts.PARTS, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + 120
        while not answers(ready_url):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{name} did not start: see {log}")
            time.sleep(0.2)
        yield
    finally:
        process.terminate()
        process.wait()


def ollama_command(url, *arguments):
    environment = os.environ | {"OLLAMA_HOST": url, "HOME": str(parts.PARTS)}
    result = subprocess.run([parts.ollama(), *arguments], env=environment, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr)
    return result.stdout


def create_ollama_model(url, name, modelfile, *options):
    path = parts.PARTS / "Modelfile"
    path.write_text(modelfile)
    ollama_command(url, "create", name, "-f", path, *options)


@contextmanager
def ollama():
    url = f"http://127.0.0.1:{free_port()}"
    environment = {"OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1", "HOME": str(parts.PARTS)}
    with running("ollama", [parts.ollama(), "serve"], url, **environment):
        if f"{MODEL}:" not in ollama_command(url, "list"):
            create_ollama_model(url, MODEL, f"FROM {parts.weights()}", "-q", "q8_0")
        template = (TEMPLATES / "ollama.tmpl").read_text()
        greedy = "PARAMETER temperature 0\nPARAMETER repeat_penalty 1"
        create_ollama_model(url, MODEL, f'FROM {MODEL}\n{greedy}\nTEMPLATE """{template}"""')
        yield url


def converted_model(ollama_url):
    """conda-forge's llama.cpp has no converter, so it runs the GGUF file that Ollama made."""
    modelfile = ollama_command(ollama_url, "show", "--modelfile", MODEL)
    return next(line.removeprefix("FROM ") for line in modelfile.splitlines() if line.startswith("FROM "))


@contextmanager
def llama_cpp(gguf):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [parts.llama_server(), "-m", gguf, "--alias", MODEL, "--port", port, "--temp", 0]
    command += ["-c", 4096, "-np", 1, "--offline", "--no-webui"]
    command += ["--jinja", "--chat-template-file", TEMPLATES / "llama.jinja"]
    with running("llama.cpp", command, f"{url}/health"):
        yield url


@contextmanager
def searx(folder):
    """searx with one offline engine, over PAGES: facts that no model can know."""
    program = parts.searx()
    database = folder / "pages.db"
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("create virtual table pages using fts5(title, url, content)")
        connection.executemany("insert into pages values (?, ?, ?)", PAGES)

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
            "query_str": PAGES_WITH_ANY_WORD.strip(),
        }
    ]
    path = folder / "searx.yml"
    path.write_text(yaml.safe_dump(settings))
    url = f"http://127.0.0.1:{port}"
    with running("searx", [program], url, SEARX_SETTINGS_PATH=str(path)):
        yield url


@contextmanager
def sidecar(program, upstream, search, data_dir):
    port, admin_port = free_port(), free_port()
    command = [program, "serve", "--upstream", upstream, "--search", search, "--data-dir", data_dir]
    command += ["--port", port, "--admin-port", admin_port]
    with running("sidecar", command, f"http://127.0.0.1:{admin_port}/healthz"):
        yield f"http://127.0.0.1:{port}"
