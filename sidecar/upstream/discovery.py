"""Asks the model server about itself and its models. None of these requests generates anything."""

import asyncio
import re
from collections.abc import Mapping
from urllib.parse import quote

from msgspec.structs import replace

from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_list, as_str
from sidecar.types import ServerKind
from sidecar.upstream.client import Upstream, UpstreamError
from sidecar.upstream.profile import SERVERS, ModelProfile

OLLAMA_CONTEXT = 4096  # its least default
_OWNERS: dict[str, ServerKind] = {"vllm": "vllm", "sglang": "sglang", "llamacpp": "llama.cpp"}
_SIZE_KEYS = ("max_model_len", "max_input_tokens", "context_length", "context_window")  # vLLM, LiteLLM, others
_SHOWN_BY_OLLAMA = {"capabilities", "model_info", "details", "template", "system"}
_SHIFT_RELOADS_SINCE = (0, 30)  # from this version on, Ollama starts the model's process with or without `shift`
_VERSION = re.compile(r"(\d{1,4})\.(\d{1,4})")
_NUM_CTX = re.compile(r"^num_ctx\s+(\d{1,9})", re.MULTILINE)


class Discovery:
    """One look at one model. Raises UpstreamError where the server cannot say now, or not to this caller."""

    def __init__(self, upstream: Upstream, model: str, credentials: Mapping[str, str]) -> None:
        self._upstream = upstream
        self._model = model
        self._credentials = credentials
        self.refused = False  # perhaps for this caller alone, as by LiteLLM's 500 for a missing key
        self._replies: dict[str, Json] = {}

    async def server_kind(self) -> ServerKind:
        """A server is known by its fields, since some answer any route with status 200."""
        listing, props, version = await asyncio.gather(self._listing(), self._props(), self._ask("/api/version"))
        if kind := _OWNERS.get(next((as_str(entry.get("owned_by")) for entry in listing), "")):
            return kind
        if "default_generation_settings" in props:
            return "llama.cpp"
        if "version" in version:
            return "ollama"
        studio_models, info, shown = await asyncio.gather(self._studio_models(), self._ask("/info"), self._show())
        if any("loaded_instances" in entry for entry in studio_models):
            return "lmstudio"
        if "max_total_tokens" in info or "max_input_tokens" in info:
            return "tgi"
        # A gateway before Ollama may pass on only some of its routes.
        return "other" if _SHOWN_BY_OLLAMA.isdisjoint(shown) else "ollama"

    async def profile(self, kind: ServerKind) -> ModelProfile:
        match kind:
            case "ollama":
                return await self._of_ollama()
            case "llama.cpp":
                return await self._of_llama_cpp()
            case "lmstudio":
                return await self._of_lm_studio()
            case "tgi":
                return await self._of_tgi()
        return replace(SERVERS[kind], context_tokens=await self._listed_context())

    async def loaded_context(self) -> int | None:
        """The size with which Ollama runs the model now. `/api/show` gives only the size that it was trained for."""
        names = (self._model, f"{self._model}:latest")
        loaded = as_dicts((await self._ask("/api/ps")).get("models"))
        return next((_size(m.get("context_length")) for m in loaded if m.get("name", m.get("model")) in names), None)

    async def _of_ollama(self) -> ModelProfile:
        shown, version = await asyncio.gather(self._show(), self._ollama_version())
        capabilities = as_list(shown.get("capabilities"))
        set_size = _NUM_CTX.search(as_str(shown.get("parameters")))
        trained = (
            _size(size) for key, size in as_dict(shown.get("model_info")).items() if key.endswith(".context_length")
        )
        trained_size, is_remote = next(trained, None), bool(shown.get("remote_host"))  # `/api/ps` lists no cloud model
        size = int(set_size[1]) if set_size else (is_remote and trained_size) or OLLAMA_CONTEXT
        return replace(
            SERVERS["ollama"],
            context_tokens=min(size, trained_size or size),
            context_guessed=not (set_size or is_remote),
            takes_shift_option=(0, 0) < version < _SHIFT_RELOADS_SINCE,
            own_prompt=bool(shown.get("system")),
            calls_tools="tools" in capabilities,
            no_tools="metadata" if capabilities and "tools" not in capabilities else None,
        )

    async def _ollama_version(self) -> tuple[int, int]:
        """(0, 0) where it is not known, as for a build from source."""
        found = _VERSION.match(as_str((await self._ask("/api/version")).get("version")))
        return (int(found[1]), int(found[2])) if found else (0, 0)

    async def _of_llama_cpp(self) -> ModelProfile:
        props = await self._props()
        has_tools = as_dict(props.get("chat_template_caps")).get("supports_tools")
        if has_tools is None and (template := as_str(props.get("chat_template"))) and "tool" not in template:
            has_tools = False  # older builds list no capabilities
        size = _size(as_dict(props.get("default_generation_settings")).get("n_ctx"))
        no_tools = has_tools is False and not props.get("chat_template_tool_use")
        return replace(
            SERVERS["llama.cpp"],
            context_tokens=size,
            context_guessed=not size,  # its router has not loaded the model yet
            calls_tools=has_tools is True,
            no_tools="metadata" if no_tools else None,
        )

    async def _of_lm_studio(self) -> ModelProfile:
        """A request names a model by its key, or by the id of one loaded copy."""
        for entry in await self._studio_models():
            copies = as_dicts(entry.get("loaded_instances"))
            named = [copy for copy in copies if copy.get("id") == self._model]
            if not named and entry.get("key") != self._model:
                continue
            # `max_context_length` is only what the model was trained for.
            sizes = [_size(as_dict(copy.get("config")).get("context_length")) for copy in named or copies]
            has_tools = as_dict(entry.get("capabilities")).get("trained_for_tool_use")
            return replace(
                SERVERS["lmstudio"],
                context_tokens=min(filter(None, sizes), default=None),
                context_guessed=not copies,
                calls_tools=has_tools is True,
                no_tools="metadata" if has_tools is False else None,
            )
        return SERVERS["lmstudio"]

    async def _of_tgi(self) -> ModelProfile:
        info = await self._ask("/info")
        size = _size(info.get("max_input_tokens")) or _size(info.get("max_input_length"))  # its older name
        return replace(SERVERS["tgi"], context_tokens=size)

    async def _listed_context(self) -> int | None:
        """An adapter on vLLM and SGLang has the size of its parent."""
        entries = {as_str(entry.get("id")): entry for entry in await self._listing()}
        own = entries.get(self._model, {})
        parent = entries.get(as_str(own.get("parent")), {})
        return next(filter(None, (_size(entry.get(key)) for entry in (own, parent) for key in _SIZE_KEYS)), None)

    async def _listing(self) -> list[Json]:
        return as_dicts((await self._ask("/v1/models")).get("data"))

    async def _studio_models(self) -> list[Json]:
        return as_dicts((await self._ask("/api/v1/models")).get("models"))

    async def _props(self) -> Json:
        """llama.cpp's router needs the model's name, and must not load it for this."""
        return await self._ask(f"/props?model={quote(self._model, safe='', errors='replace')}&autoload=false")

    async def _show(self) -> Json:
        return await self._ask("/api/show", {"model": self._model})

    async def _ask(self, path: str, body: Json | None = None) -> Json:
        """Empty where the server has no such route."""
        if path not in self._replies:
            status, reply = await self._upstream.call("POST" if body else "GET", path, self._credentials, body)
            if status in (401, 429, 502, 503, 504):
                raise UpstreamError(f"The model server answered {path} with status {status}.", status)
            self.refused |= status == 403 or status >= 500
            self._replies[path] = as_dict(reply) if status == 200 else {}
        return self._replies[path]


def _size(value: object) -> int | None:
    return size if (size := as_int(value) or 0) > 0 else None
