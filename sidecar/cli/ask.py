"""`sidecar ask`: an ordinary streaming client, which shows what any other client gets."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator
from typing import NoReturn

import aiohttp
from aiohttp.http import HttpProcessingError
from aiohttp_sse_client.client import EventSource  # type: ignore[import-untyped]

from sidecar import jsonio
from sidecar.citations.links import short_citations
from sidecar.cli.terminal import Failure, one_line, say
from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_str
from sidecar.upstream.errors import error_text
from sidecar.url_scan import find_urls

_NUMBER = re.compile(r"\(?\[(\d+)[:\]]")  # of a citation, linked or not


async def ask(question: str, url: str, model: str | None = None, api_key: str = "") -> None:
    base = url.rstrip("/").removesuffix("/v1") + "/v1"
    # The header asks for search, for the models that search only on request.
    headers = {"x-sidecar-boons": "web_search"} | ({"Authorization": f"Bearer {api_key}"} if api_key else {})
    transcript = _Transcript()
    try:
        async with aiohttp.ClientSession(
            headers=headers, timeout=aiohttp.ClientTimeout(sock_connect=10), raise_for_status=_refuse_errors
        ) as session:
            model = model or await _first_model(session, base)
            body = {"model": model, "messages": [{"role": "user", "content": question}], "stream": True}
            async for delta in _deltas(session, f"{base}/chat/completions", body):
                transcript.add(delta)
    except aiohttp.ClientConnectorError:
        raise Failure(f"nothing answers at {url}; start `sidecar serve`, or pass its --url") from None
    except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
        raise Failure("--url takes a whole URL, such as http://127.0.0.1:8180") from None
    except (aiohttp.ClientError, HttpProcessingError, ConnectionError, TimeoutError):
        _cut_short()
    except ValueError:
        raise Failure(f"{url} does not answer as a model server would; check --url") from None
    finally:
        transcript.end_line()
    transcript.show_sources(question)


async def _refuse_errors(response: aiohttp.ClientResponse) -> None:
    if response.status >= 400:
        hint = " (pass your key with --api-key)" if response.status in (401, 403) else ""
        raise Failure(f"HTTP {response.status}: {error_text(await response.text(errors='replace'))}{hint}")


async def _first_model(session: aiohttp.ClientSession, base: str) -> str:
    async with session.get(f"{base}/models") as response:
        listed = as_dicts(as_dict(jsonio.loads(await response.read())).get("data"))
    for name in (as_str(model.get("id")) for model in listed):
        if name and "embed" not in name.lower():
            return name
    raise Failure("the model server lists no chat model; name one with --model")


async def _deltas(session: aiohttp.ClientSession, url: str, body: Json) -> AsyncIterator[Json]:
    # Unless on_error raises, EventSource sends the question again when a stream breaks.
    def on_error() -> None:
        if opened:
            _cut_short()

    opened = False
    async with EventSource(
        url, {"method": "POST"}, session=session, json=body, max_connect_retry=0, on_error=on_error
    ) as events:
        opened = True
        async for event in events:
            if event.data.strip() == "[DONE]":
                return
            chunk = as_dict(jsonio.loads(event.data or "{}"))
            if chunk.get("error"):
                raise Failure(f"the answer broke off: {error_text(event.data)}")
            for choice in as_dicts(chunk.get("choices")):
                yield as_dict(choice.get("delta"))


def _cut_short() -> NoReturn:
    raise Failure("the answer's stream was cut short")


class _Transcript:
    """Prints deltas as they come: markers and reasoning dimmed, then the answer."""

    def __init__(self) -> None:
        self._answer: list[str] = []
        self._citations: list[Json] = []
        self._dim = False
        self._in_line = False

    def add(self, delta: Json) -> None:
        self._write(as_str(delta.get("reasoning_content") or delta.get("reasoning")), dim=True)
        self._answer.append(text := as_str(delta.get("content")))
        self._write(short_citations(text), dim=False)  # the sidecar sends each link in one piece
        self._citations += [as_dict(note.get("url_citation")) for note in as_dicts(delta.get("annotations"))]

    def _write(self, text: str, *, dim: bool) -> None:
        if dim != self._dim and text:
            self.end_line()
            self._dim = dim
        if text:
            say(text, nl=False, dim=dim)
            self._in_line = not text.endswith("\n")

    def end_line(self) -> None:
        if self._in_line:
            say()
        self._in_line = False

    def show_sources(self, question: str) -> None:
        answer = "".join(self._answer)
        titles: dict[str, str] = {}
        quotes: defaultdict[str, list[str]] = defaultdict(list)
        for cited in self._citations:
            url, title = as_str(cited.get("url")), as_str(cited.get("title"))
            if mark := _NUMBER.match(answer, as_int(cited.get("start_index")) or 0):
                titles[url] = f"[{mark[1]}] {title}"
            titles.setdefault(url, title)
            if (quote := as_str(cited.get("content"))) and quote not in quotes[url]:
                quotes[url].append(quote)
        if titles:
            say("\nSources", bold=True)
        for url, title in titles.items():
            say(f"  {one_line(title)}  {one_line(url)}")
            for quote in quotes[url]:
                say(f'    "{one_line(quote)}"', dim=True)
        if unchecked := self._unchecked_urls(question):
            say("\nIn no search result, so possibly invented", bold=True, fg="yellow")
        for url in unchecked:
            say(f"  {one_line(url)}")

    def _unchecked_urls(self, question: str) -> list[str]:
        """The sidecar annotates each link to a result, so a link with no annotation came from elsewhere."""
        cited = {
            offset
            for citation in self._citations
            for offset in range(as_int(citation.get("start_index")) or 0, as_int(citation.get("end_index")) or 0)
        }
        links = find_urls("".join(self._answer))
        unchecked = (link.url for link in links if cited.isdisjoint(range(link.start, link.end)))
        return [url for url in dict.fromkeys(unchecked) if url not in question]
