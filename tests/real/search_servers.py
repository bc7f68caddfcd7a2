"""Starts a real Meilisearch or MediaWiki that holds the given pages, each a title and its text."""

import subprocess
import time
import urllib.request
from contextlib import contextmanager

from tests.real import parts
from tests.real.servers import free_port, isolated, post, running


def get(url):
    with urllib.request.urlopen(url, timeout=60) as reply:
        return reply.read().decode()


@contextmanager
def meilisearch(folder, pages, key):
    address = f"127.0.0.1:{free_port()}"
    url = f"http://{address}"
    command = [parts.meilisearch(), "--http-addr", address, "--no-analytics", "--master-key", key]
    with running("meilisearch", command, f"{url}/health", home=folder):
        documents = [
            {"id": number, "url": f"https://wiki.corp.example/{number}", "title": title, "content": text}
            for number, (title, text) in enumerate(pages.items())
        ]
        post(f"{url}/indexes", {"uid": "pages"}, key)
        post(f"{url}/indexes/pages/documents", documents, key)
        while not _is_indexed(url, key):
            time.sleep(0.1)
        yield url


def _is_indexed(url, key):
    try:
        return bool(post(f"{url}/indexes/pages/search", {"q": ""}, key)["hits"])
    except OSError:  # the index is made in the background too
        return False


@contextmanager
def mediawiki(folder, pages):
    """On SQLite and PHP's own web server, under /w/."""
    source = parts.mediawiki()
    address = f"127.0.0.1:{free_port()}"
    url = f"http://{address}"
    config = folder / "LocalSettings.php"

    def maintain(script, *arguments, text="", **environment):
        command = ["php", source / "maintenance" / script, *arguments]
        subprocess.run(command, input=text, text=True, check=True, env=isolated(folder) | environment)

    database = ["--dbtype", "sqlite", "--dbpath", folder, "--confpath", folder]
    place = ["--server", url, "--scriptpath", "/w"]
    maintain("install.php", *database, *place, "--pass", "only for these tests", "Wiki", "Admin")
    for title, text in pages.items():
        maintain("edit.php", title, text=text, MW_CONFIG_FILE=str(config))
    (folder / "www").mkdir()
    (folder / "www/w").symlink_to(source)
    command = ["php", "-S", address, "-t", folder / "www"]
    with running("mediawiki", command, f"{url}/w/api.php", home=folder, MW_CONFIG_FILE=str(config)):
        yield url
