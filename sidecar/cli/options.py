"""The flags that commands share. Each has a variable: `--admin-port` is `SIDECAR_ADMIN_PORT`."""

import os
import re
from collections.abc import Callable, MutableMapping
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec import Struct
from msgspec.structs import fields

if TYPE_CHECKING:
    from sidecar.config import Settings

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

PORT = 8180
# One of a comma-separated list. A URL's query, such as ?engines=google,brave, runs on to the next URL.
_CHOICE = re.compile(r"[^,?]*\?(?:(?!, *https?://).)*|[^,]+")


class StrictCommand(click.Command):
    """Refuses a second value for a flag that takes one. Click would drop the first without a word."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for flag in given:
            if isinstance(flag, click.Option) and not (flag.multiple or flag.is_flag) and given.count(flag) > 1:
                hint = ". For several model servers, put a router behind the sidecar" if flag.name == "upstream" else ""
                raise click.UsageError(f"{flag.opts[0]} is given more than once; keep only one{hint}", ctx)
        return super().parse_args(ctx, args)


class Setup(Struct, frozen=True):
    upstream: str | None
    search: tuple[str, ...]
    config: Path | None
    data_dir: Path | None

    def settings(self, mcp: bool = False) -> "Settings":
        """Reads the file anew on each call. Raises ConfigError."""
        from sidecar.config.loader import load_settings

        search = [choice.strip() for listed in self.search for choice in _CHOICE.findall(listed) if choice.strip()]
        return load_settings(self.config, upstream=self.upstream, search=search, mcp=mcp, environ=os.environ)


class Listening(Struct, frozen=True):
    host: str
    port: int
    admin_host: str
    admin_port: int


def drop_service_links(environ: MutableMapping[str, str]) -> None:
    """Kubernetes sets SIDECAR_PORT=tcp://10.0.0.1:80 in every pod beside a Service named `sidecar`."""
    for name, value in list(environ.items()):
        if name.startswith("SIDECAR_") and value.startswith("tcp://"):
            del environ[name]


def option(flag: str, *names: str, **details: Any) -> Decorator:
    variable = "SIDECAR_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, envvar=variable, show_default=bool(details.get("default")), **details)


def _all_of(*flags: Decorator) -> Decorator:
    def decorate(command: Command) -> Command:
        for flag in reversed(flags):
            command = flag(command)
        return command

    return decorate


def _gathered(name: str, kind: type) -> Decorator:
    """Collects the flags that are fields of `kind` into one object, and passes it to the command as `name`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gather(**given: Any) -> Any:
            group = kind(**{field.name: given.pop(field.name) for field in fields(kind)})
            return command(**given, **{name: group})

        return gather

    return decorate


_PORTS = click.IntRange(0, 65535)

data_dir = option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where the store, the admin token and the secret key are kept.",
)
setup = _all_of(
    option("--upstream", metavar="URL", help="The model server, with or without /v1."),
    option(
        "--search",
        multiple=True,
        metavar="NAME_OR_URL",
        help="A SearXNG's URL, or a provider's name: brave takes its key from BRAVE_API_KEY, and so do "
        "tavily, exa, kagi, parallel and you. duckduckgo needs no key. Repeatable.",
    ),
    option("--config", type=click.Path(path_type=Path), metavar="FILE", help="A YAML file of settings."),
    data_dir,
    _gathered("setup", Setup),
)
listening = _all_of(
    option("--host", default="127.0.0.1", metavar="HOST", help="Where clients connect."),
    option("--port", default=PORT, type=_PORTS, metavar="PORT", help="0 takes any free port."),
    option("--admin-host", default="127.0.0.1", metavar="HOST", help="Where the pages and metrics are."),
    option("--admin-port", default=9180, type=_PORTS, metavar="PORT", help="0 takes any free port."),
    _gathered("listening", Listening),
)
serving = _all_of(
    option(
        "--grace-period",
        default=120,
        type=click.FloatRange(min=0),
        metavar="SECONDS",
        help="How long running answers get to finish after SIGTERM.",
    ),
    option(
        "--log-level",
        default="info",
        type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
        help="info logs one line a request.",
    ),
)
