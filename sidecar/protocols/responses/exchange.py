"""A Responses request: what it asks of us, and its one answer."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_list, as_str, dumps
from sidecar.protocols.calls import new_id
from sidecar.protocols.exchange import Exchange
from sidecar.protocols.opening import Passes
from sidecar.protocols.responses import ids
from sidecar.protocols.responses.round import ResponsesRound
from sidecar.protocols.responses.writer import SAID, Item, Writer
from sidecar.protocols.round import Round
from sidecar.protocols.tools import FETCH, SEARCH, Tool
from sidecar.protocols.turns import Lookup, Plan, Terms, Turn, scope_of

_CALL = "web_search_call"
_LOST = "The results of this search are no longer at hand; search again if you need them."
# What a response echoes of its request, where our rounds differ from it.
_ECHOED: Json = {
    "tools": [],
    "tool_choice": "auto",
    "max_tool_calls": None,
    "max_output_tokens": None,
    "previous_response_id": None,
}


class ResponsesExchange(Exchange):
    api = "responses"
    history_key = "input"
    text_part = "input_text"
    limit_keys = ("max_output_tokens",)

    def __init__(self, raw: bytes, body: Json) -> None:
        super().__init__(raw, body)
        echo = {key: body.get(key) or default for key, default in _ECHOED.items()}
        self._writer = Writer(self.out, self.stream, {**echo, "model": self.model}, self.cite)
        self._keeps_state = body.get("store") is not False
        self._writer.own_id = self._keeps_state and self.stream
        self._searches: dict[Lookup, Item] = {}

        if self.take("input", lambda item: item.get("type") == _CALL or _refers_to_search(item)):
            body["input"] = list(_with_answers_joined(body["input"]))
        choice = body.get("tool_choice")
        hosted = self.take_tools(_is_hosted)
        self._include = [entry for entry in as_list(body.get("include")) if as_str(entry).startswith(_CALL)]
        if self._include and self.raw is None:  # vLLM refuses these
            body["include"] = [entry for entry in body["include"] if entry not in self._include]
        if not hosted:
            return
        self.client_tools = set(_names([body, *as_dicts(body.get("input"))]))
        terms = Terms(scope_of(as_dict(hosted[0].get("filters"))))
        # Codex sends `external_web_access: false` by default. It means cached content: search, but open no page.
        self.wish.tools = dict.fromkeys(
            [SEARCH] if hosted[0].get("external_web_access") is False else [SEARCH, FETCH], terms
        )
        self.wish.named = frozenset([SEARCH])
        self.wish.max_lookups = as_int(body.pop("max_tool_calls", None))
        self.wish.json_only = as_dict(as_dict(body.get("text")).get("format")).get("type") not in (None, "text")
        allowed = self._read_choice(choice)
        if allowed and self.history and not body.get("background") and not body.get("conversation"):
            self.wish.search = "asked"

    def _read_choice(self, choice: Any) -> bool:
        """Whether `tool_choice` lets the model search. What it says of the hosted tool is removed."""
        named = as_dict(choice)
        if _is_hosted(as_str(named.get("type"))) or (choice == "required" and not self.body.get("tools")):
            self.body.pop("tool_choice", None)
            self.wish.forced = True
            return True
        listed = as_dicts(named.get("tools"))
        others = [tool for tool in listed if not _is_hosted(as_str(tool.get("type")))]
        if len(others) == len(listed):
            return choice in (None, "auto", "required")
        # `allowed_tools` with the hosted tool among them: the same as declaring only those.
        self.body.pop("tool_choice", None)
        self.take("tools", lambda tool: all(tool.get("name") != other.get("name") for other in others))
        self.wish.forced = named.get("mode") == "required" and not others
        if others:
            self.body["tool_choice"] = named.get("mode", "auto")
        else:
            self.body.pop("tools", None)
        return True

    @property
    def history(self) -> list[Any]:
        given = self.body.get("input")
        return [{"role": "user", "content": given}] if isinstance(given, str) else as_list(given)

    def request(self, plan: Plan) -> bytes:
        if plan.turns and self.body.get("tool_choice") == "required":  # a search has met that demand
            self.body["tool_choice"] = "auto"
        return super().request(plan)

    def declare(self, tool: Tool) -> Json:
        described = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        return {"type": "function", **described, "strict": False}

    def forcing(self) -> Any:
        only_tool = not self.client_tools and FETCH not in self.wish.tools
        return "required" if only_tool else {"type": "function", "name": SEARCH}

    def replay(self, turn: Turn, short: bool) -> list[Json]:
        calls = [
            {
                "type": "function_call",
                "call_id": call.id,
                "name": call.name,
                "arguments": dumps(call.arguments).decode(),
            }
            for call in (lookup.call for lookup in turn.lookups)
        ]
        return [*turn.said, *calls, *(_output(lookup.call.id, lookup.text(short)) for lookup in turn.lookups)]

    def lasting(self, turn: Turn) -> Turn:
        return Turn([], turn.lookups)

    def calls_in_history(self) -> Iterator[tuple[int, str]]:
        for place, item in enumerate(self.history):
            if as_str(as_dict(item).get("type")).endswith("_call"):
                yield place, as_str(item.get("call_id"))

    def call_key(self, last: Round) -> str:
        return next(as_str(item.value["call_id"]) for item in self._writer.items if "call_id" in item.value)

    def refers_to(self) -> str | None:
        previous = as_str(self.body.get("previous_response_id"))
        return previous if previous.endswith(ids.SUFFIX) else None

    def resume(self, stored: str | None) -> None:
        self.raw = None
        self.body["previous_response_id"], open_calls = ids.unpack(self.body["previous_response_id"], stored)
        if open_calls:
            self.body["input"] = [*(_output(call_id, _LOST) for call_id in open_calls), *self.history]

    def leaves(self) -> tuple[str, str] | None:
        last = self.rounds[-1]
        assert isinstance(last, ResponsesRound)
        last_id = as_str(last.response.get("id"))
        if not self.stream:  # no id has been shown yet, so the last round's will do
            self._writer.first = last.response
        open_calls = [draft.id for draft in last.calls.drafts if draft.owner != "client" and draft.id]
        if not self._keeps_state or not last_id or (last_id == self._writer.first.get("id") and not open_calls):
            return None
        self._writer.own_id = True
        return self._writer.id, ids.pack(last_id, open_calls)

    def read(self, passes: Passes) -> Round:
        return ResponsesRound(self._writer, self.out, self.client_tools, passes)

    def said(self, last: Round) -> list[Json]:
        assert isinstance(last, ResponsesRound)
        self._writer.close_all(but=_CALL)
        values = [item.value for item in self._writer.items[last.first_item :]]
        return [value for value in values if value.get("type") in SAID and _has_content(value)]

    def discard(self, failed: Round) -> None:
        assert isinstance(failed, ResponsesRound)
        self._writer.close_all()
        if not self.stream:
            del self._writer.items[failed.first_item :]

    def lookup_started(self, lookup: Lookup) -> None:
        if lookup.error:  # this API ignores attempts past a limit
            return
        action: Json = {"type": "open_page", "url": lookup.subject}
        if lookup.call.name == SEARCH:
            action = {"type": "search", "query": lookup.subject, "queries": [lookup.subject]}
        item = self._writer.open({"type": _CALL, "id": f"ws_{new_id()}", "status": "in_progress", "action": action})
        self._searches[lookup] = item
        self._writer.emit(f"response.{_CALL}.in_progress", item.place)
        self._writer.emit(f"response.{_CALL}.searching", item.place)

    def lookup_ended(self, lookup: Lookup) -> None:
        item = self._searches.get(lookup)
        if not item:
            return
        final: Json = {"status": "completed" if lookup.listing else "failed"}
        if lookup.listing and lookup.call.name == SEARCH:
            found = lookup.listing.sources
            if f"{_CALL}.action.sources" in self._include:
                final["action"] = {**item.value["action"], "sources": [{"type": "url", "url": s.url} for s in found]}
            if f"{_CALL}.results" in self._include:
                final["results"] = [
                    {"type": "text_result", "url": s.url, "title": s.title, "snippet": s.snippet} for s in found
                ]
        if lookup.listing:
            self._writer.emit(f"response.{_CALL}.completed", item.place)
        self._writer.close(item, final)

    def keep_alive(self) -> None:
        self._writer.emit("keepalive", {})

    def finish(self, out_of_tokens: bool) -> bytes:
        last = self.rounds[-1]
        assert isinstance(last, ResponsesRound)
        if last.out_of_tokens and self._writer.items:
            self._writer.close(self._writer.items[-1], {"status": "incomplete"})
        self._writer.close_all()
        reason = "max_output_tokens" if out_of_tokens else "content_filter" if last.filtered else None
        status = "incomplete" if reason else "completed"
        response = self._response(last.response, status=status, incomplete_details=reason and {"reason": reason})
        if not self.stream:
            return dumps(response)
        self._writer.emit(f"response.{status}", {"response": response})
        return self.drain()

    def error_event(self, message: str) -> bytes:
        response = self._response({}, status="failed", error={"code": "server_error", "message": message})
        self._writer.emit("response.failed", {"response": response})
        return self.drain()

    def _response(self, last: Json, **fields: Any) -> Json:
        output = [item.value for item in self._writer.items]
        return self._writer.response(last, output=output, usage=_whole(self.total_usage()), **fields)


def _is_hosted(kind: str) -> bool:
    return kind.startswith(SEARCH)


def _refers_to_search(item: Json) -> bool:
    return item.get("type") == "item_reference" and as_str(item.get("id")).startswith("ws_")


def _with_answers_joined(history: list[Any]) -> Iterator[Any]:
    """Joins the messages that a search stood between, since some chat templates demand that roles alternate."""
    for is_answer, group in groupby(history, lambda item: as_dict(item).get("role") == "assistant"):
        first, *rest = items = list(group)
        if is_answer and rest:
            text = "\n\n".join(map(_text_of, items))
            yield {**first, "type": "message", "content": [{"type": "output_text", "text": text, "annotations": []}]}
        else:
            yield from items


def _text_of(message: Json) -> str:
    content = message.get("content")
    return as_str(content) or "".join(as_str(part.get("text") or part.get("refusal")) for part in as_dicts(content))


def _names(holders: list[Json]) -> Iterator[str]:
    """The client's tools may sit in namespaces, and arrive in input items."""
    for holder in holders:
        if tools := as_dicts(holder.get("tools")):
            yield from (as_str(tool.get("name")) or as_str(tool.get("type")) for tool in tools)
            yield from _names(tools)


def _output(call_id: str, text: str) -> Json:
    return {"type": "function_call_output", "call_id": call_id, "output": text}


def _has_content(item: Json) -> bool:
    return any(item.get(key) for key in ("content", "summary", "encrypted_content"))


def _whole(usage: Json) -> Json | None:
    """Typed clients, Codex among them, fail a turn whose usage lacks one of these."""
    if not usage:
        return None
    prompt, completion = (as_int(usage.get(key)) or 0 for key in ("input_tokens", "output_tokens"))
    return {
        **usage,
        "input_tokens": prompt,
        "input_tokens_details": {
            "cached_tokens": 0,
            "cache_write_tokens": 0,
            **as_dict(usage.get("input_tokens_details")),
        },
        "output_tokens": completion,
        "output_tokens_details": {"reasoning_tokens": 0, **as_dict(usage.get("output_tokens_details"))},
        "total_tokens": prompt + completion,
    }
