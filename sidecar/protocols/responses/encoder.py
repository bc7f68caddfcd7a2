"""Writes the client's one response."""

import itertools
import time
from collections import defaultdict
from typing import Any

from sidecar.evidence.sources import Sources
from sidecar.jsonio import Json, as_dict, as_int, as_list, as_str, dumps
from sidecar.protocols.blocks import Block, BlockEncoder
from sidecar.protocols.call_reader import new_id
from sidecar.protocols.encoder import AnswerStyle, Template
from sidecar.protocols.events import CallDelta, Delta, ReasoningDelta, TextDelta
from sidecar.protocols.exchanges import Lookup
from sidecar.protocols.request import ClientRequest
from sidecar.protocols.responses import ids
from sidecar.protocols.responses.decoder import ARGUMENTS_DELTA, OPEN_CALLS, TEXT_DELTA
from sidecar.protocols.responses.items import SEARCH_ITEM
from sidecar.toolcalls.definitions import SEARCH

# What a response echoes of its request, where our rounds differ from the client's.
_ECHOED: Json = {
    "tools": [],
    "tool_choice": "auto",
    "max_tool_calls": None,
    "max_output_tokens": None,
    "previous_response_id": None,
}


class ResponsesEncoder(BlockEncoder):
    stop_words = {"stop": "", "length": "max_output_tokens", "tool_calls": ""}  # why a response is incomplete

    def __init__(self, request: ClientRequest, sources: Sources, style: AnswerStyle) -> None:
        super().__init__(request, sources, style)
        self._stored = request.body.get("store") is not False
        self._id = ""
        self._created_at = 0
        self._sequence = itertools.count()
        self._opened = False
        self._searches: dict[str, Block] = {}
        self._logprobs: defaultdict[Block, list[Any]] = defaultdict(list)

    def _write_lookup(self, lookup: Lookup, subject: str) -> None:
        if lookup.error:  # this API ignores attempts past a limit
            return
        action: Json = {"type": "open_page", "url": subject}
        if lookup.call.name == SEARCH:
            action = {"type": "search", "query": subject, "queries": [subject]}
        item = {"type": SEARCH_ITEM, "id": f"ws_{lookup.id}", "status": "in_progress", "action": action}
        block = self._searches[lookup.id] = self._open(item)
        self._emit(f"response.{SEARCH_ITEM}.in_progress", _place(block))
        self._emit(f"response.{SEARCH_ITEM}.searching", _place(block))

    def lookup_ended(self, lookup: Lookup) -> None:
        block = self._searches.get(lookup.id)
        if not block:
            return
        final: Json = {"status": "completed" if lookup.evidence else "failed"}
        if lookup.evidence and lookup.call.name == SEARCH:
            found, include = lookup.evidence.sources, as_list(self._request.sent.get("include"))
            if f"{SEARCH_ITEM}.action.sources" in include:
                final["action"] = {**block.value["action"], "sources": [{"type": "url", "url": s.url} for s in found]}
            if f"{SEARCH_ITEM}.results" in include:
                final["results"] = [
                    {"type": "text_result", "url": s.url, "title": s.title, "snippet": s.text} for s in found
                ]
        if lookup.evidence:
            self._emit(f"response.{SEARCH_ITEM}.completed", _place(block))
        self._close(block, final)

    def keep_alive(self) -> None:
        self._emit("keepalive", {})

    def continuable_id(self) -> str:
        return self._id if self._stored else ""

    def stored_id(self) -> tuple[str, str] | None:
        last_id = as_str(self._ended.raw.get("id"))
        if last_id and self._response_id().endswith(ids.SUFFIX):
            open_calls = self._ended.raw[OPEN_CALLS]
            if open_calls or self._id != last_id + ids.SUFFIX:
                return self._id, ids.pack(last_id, open_calls)
        return None

    def fail(self, message: str, usage: Json) -> bytes:
        self._opened = True  # it may end a stream that was relayed
        response = self._response({}, usage, status="failed", error={"code": "server_error", "message": message})
        self._emit("response.failed", {"response": response})
        return self.take()

    def _finish(self, reason: str, usage: Json) -> bytes:
        if self._ended.reason == self.stop_words["length"] and self._blocks:
            self._close(self._blocks[-1], {"status": "incomplete"})
        self._close_all()
        status = "incomplete" if reason else "completed"
        details = {"reason": reason} if reason else None
        response = self._response(self._ended.raw, usage, status=status, incomplete_details=details)
        if not self._request.stream:
            return dumps(response)
        self._emit(f"response.{status}", {"response": response})
        return self.take()

    def _response_id(self) -> str:
        """A stream must show an id before its last round exists. A body can wait for that round's."""
        if not self._id:
            streams = self._request.stream
            own = as_str((self._envelope if streams else self._ended.raw).get("id")) or f"resp_{new_id()}"
            self._id = own + ids.SUFFIX if self._stored and (streams or self._ended.raw.get(OPEN_CALLS)) else own
            self._created_at = as_int(self._envelope.get("created_at")) or int(time.time())
        return self._id

    def _response(self, last: Json, usage: Json, **fields: Any) -> Json:
        defaults = {"object": "response", "parallel_tool_calls": True, "error": None}
        echo = {key: self._request.sent.get(key) or default for key, default in _ECHOED.items()}
        ours = {"id": self._response_id(), "created_at": self._created_at, "model": self._request.model}
        content = {"output": [block.value for block in self._blocks], "usage": _whole(usage)}
        response = {**defaults, **self._envelope, **last, **echo, **ours, **content, **fields}
        response.pop(OPEN_CALLS, None)
        return response

    def _emit(self, kind: str, fields: Json) -> None:
        if not self._request.stream:
            return
        if not self._opened:
            self._opened = True
            opening = {"response": self._response({}, {}, status="in_progress", output=[])}
            self._emit("response.created", opening)
            self._emit("response.in_progress", opening)
        self._out.append(b"%s%d}\n\n" % (_unnumbered(kind, fields), next(self._sequence)))

    def _ends_at_next(self, block: Block) -> bool:
        return block.value.get("type") in ("message", "reasoning")

    def _open_text(self, delta: TextDelta) -> Block:
        own = {"type": "message", "role": "assistant", "status": "in_progress", "content": []}
        block = self._open({"id": f"msg_{new_id()}", **as_dict(delta.raw.get("item")), **own})
        part = {"type": "output_text", "text": "", "annotations": [], "logprobs": []}
        self._emit("response.content_part.added", {**_place(block), "content_index": 0, "part": part})
        return block

    def _open_call(self, delta: CallDelta) -> Block:
        call = {"type": "function_call", "call_id": delta.id, "name": delta.name, "arguments": ""}
        return self._open({"id": f"fc_{new_id()}", **delta.extra, **call, "status": "in_progress"})

    def _send_start(self, block: Block) -> None:
        own = block.value.get("id")
        if not own or any(own == earlier.value["id"] for earlier in self._blocks[:-1]):
            block.value["id"] = f"item_{new_id()}"
        self._emit("response.output_item.added", {"output_index": block.index, "item": block.value})

    def _write_text(self, delta: TextDelta) -> None:
        super()._write_text(delta)
        if (logprobs := delta.raw.get("logprobs")) and self._blocks:
            self._logprobs[self._blocks[-1]] += logprobs

    def _send_delta(self, block: Block, delta: Delta) -> None:
        self._emit(*_delta(block, delta, delta.text))

    def _template(self, block: Block, delta: Delta, text: str) -> Template:
        return Template(_unnumbered(*_delta(block, delta, text)), self._sequence)

    def _pass(self, block: Block, value: Json) -> None:
        self._emit(value["type"], {**value, **_place(block)})

    def _send_end(self, block: Block, final: Json) -> None:
        status = {"status": "completed"} if "status" in block.value else {}
        item = block.value = {**block.value, **status, **final, "id": block.value["id"]}
        if item.get("type") == "message":
            item["content"] = [self._end_part(block)]
        elif item.get("type") == "function_call":
            item["arguments"] = str(block.text) or "{}"
            done = {**_place(block), "name": item.get("name"), "arguments": item["arguments"]}
            self._emit("response.function_call_arguments.done", done)
        self._emit("response.output_item.done", {"output_index": block.index, "item": item})

    def _end_part(self, block: Block) -> Json:
        text, place, logprobs = str(block.text), {**_place(block), "content_index": 0}, self._logprobs[block]
        annotations = [{"type": "url_citation", **cited.span} for cited in self._cite(block.text)]
        for number, annotation in enumerate(annotations):
            added = {**place, "annotation_index": number, "annotation": annotation}
            self._emit("response.output_text.annotation.added", added)
        part = {"type": "output_text", "text": text, "annotations": annotations, "logprobs": logprobs}
        self._emit("response.output_text.done", {**place, "text": text, "logprobs": logprobs})
        self._emit("response.content_part.done", {**place, "part": part})
        return part


def _place(block: Block) -> Json:
    """The fields by which an event points at an item."""
    return {"item_id": block.value["id"], "output_index": block.index}


def _delta(block: Block, delta: Delta, text: str) -> tuple[str, Json]:
    fields = {**_place(block), "delta": text}
    if isinstance(delta, ReasoningDelta):
        return delta.raw["type"], {**delta.raw, **fields}
    if isinstance(delta, CallDelta):
        return ARGUMENTS_DELTA, fields
    return TEXT_DELTA, {**fields, "content_index": 0, "logprobs": delta.raw.get("logprobs", [])}


def _unnumbered(kind: str, fields: Json) -> bytes:
    """A frame up to where its sequence number goes."""
    return b'event: %s\ndata: %s,"sequence_number":' % (kind.encode(), dumps({"type": kind, **fields})[:-1])


def _whole(usage: Json) -> Json | None:
    """Typed clients, Codex among them, fail a turn whose usage lacks one of these."""
    if not usage:
        return None
    prompt, completion = (as_int(usage.get(key)) or 0 for key in ("input_tokens", "output_tokens"))
    cached = {"cached_tokens": 0, "cache_write_tokens": 0, **as_dict(usage.get("input_tokens_details"))}
    return {
        **usage,
        "input_tokens": prompt,
        "input_tokens_details": cached,
        "output_tokens": completion,
        "output_tokens_details": {"reasoning_tokens": 0, **as_dict(usage.get("output_tokens_details"))},
        "total_tokens": prompt + completion,
    }
