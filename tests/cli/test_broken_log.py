"""The real command, with a standard error that takes nothing."""

import asyncio
import os
import re
import sys

import pytest

from tests.cli.conftest import announced

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")


@pytest.fixture(params=["a full disk", "an unread pipe", "a closed pipe"])
def stderr(request):
    with open("/dev/full", "wb") as full:
        reading, writing = os.pipe()
        with open(reading, "rb") as reader, open(writing, "wb") as writer:
            if request.param == "a closed pipe":
                reader.close()
            yield full if request.param == "a full disk" else writer


@pytest.mark.slow
async def test_answers_go_on_and_lost_lines_are_counted(stderr, model, http):
    command = [sys.executable, "-m", "sidecar", "serve", "--upstream", model.url, "--port=0", "--admin-port=0"]
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE, stderr=stderr)
    body = {"model": "m" * 200, "messages": [{"role": "user", "content": "Hello"}]}
    try:
        async with asyncio.timeout(20):
            _, url, admin_url = await announced(process)
            metrics = ""
            while not re.search(r"^sidecar_log_lines_lost_total [1-9]", metrics, re.MULTILINE):
                for _ in range(20):
                    assert "Hello." in await (await http.post(f"{url}/v1/chat/completions", json=body)).text()
                metrics = await (await http.get(f"{admin_url}/metrics")).text()
            process.terminate()
            assert await process.wait() == 0
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
