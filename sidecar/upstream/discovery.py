"""Asks the model server about itself and its models. None of these requests generates anything."""

import asyncio
from collections.abc import Mapping

from sidecar.jsonio import Json, as_dict, as_dicts, as_str
from sidecar.upstream.client import Upstream, UpstreamError
from sidecar.upstream.profile import ModelProfile, ServerKind

_OWNERS: dict[str, ServerKind] = {"vllm": "vllm", "sglang": "sglang", "llamacpp": "llama.cpp"}


async def describe(upstream: Upstream, kind: ServerKind | None, model: str, headers: Mapping[str, str]) -> ModelProfile:
    """`kind` is None until it is known. Raises UpstreamError where the server cannot say now, or not to this caller."""
    kind = kind or await _server_kind(upstream, headers)
    if kind not in (None, "ollama"):
        return ModelProfile(kind)
    shown = await _ask(upstream, "/api/show", headers, {"model": model})
    if shown is None:
        return ModelProfile(kind or "other")
    return ModelProfile("ollama", own_prompt=bool(shown.get("system")))


async def _server_kind(upstream: Upstream, headers: Mapping[str, str]) -> ServerKind | None:
    """None for a gateway that passes on only some routes. It may yet have Ollama behind it."""
    listing, props, version = await asyncio.gather(
        *(_ask(upstream, path, headers) for path in ("/v1/models", "/props", "/api/version"))
    )
    owners = (as_str(entry.get("owned_by")) for entry in as_dicts(as_dict(listing).get("data")))
    if kind := _OWNERS.get(next(owners, "")):
        return kind
    if "default_generation_settings" in as_dict(props):
        return "llama.cpp"
    return "ollama" if "version" in as_dict(version) else None


async def _ask(upstream: Upstream, path: str, headers: Mapping[str, str], body: Json | None = None) -> Json | None:
    """None where the server has no such route."""
    status, reply = await upstream.call("POST" if body else "GET", path, headers, body)
    if status in (401, 429, 502, 503, 504):
        raise UpstreamError(f"The model server answered {path} with status {status}.", status)
    return reply if status == 200 and isinstance(reply, dict) else None
