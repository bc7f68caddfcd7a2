"""The `sidecar` command. Each command imports its own module when it runs, which keeps `--help` quick."""

import os
import sys
from functools import partial
from typing import Any

import click

from sidecar.cli import options
from sidecar.cli.options import Listening, Setup, option


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="search-sidecar")
def main() -> None:
    """Give any self-hosted model web search. Start with `sidecar demo`."""
    options.drop_service_links(os.environ)
    # Where Rich is installed, structlog would load its 3 MB for a kind of traceback that the log never uses.
    sys.modules.setdefault("rich", None)  # type: ignore[arg-type]


main.command_class = options.StrictCommand

_evidence_chars = click.option(
    "--evidence-chars",
    "size",
    type=click.IntRange(200, 200_000),
    metavar="N",
    help="The size of a search's evidence. A part of a page is four times that.",
)


@main.command()
@options.setup
@options.listening
@options.serving
@option("--mcp", is_flag=True, help="Also serve web_search and web_fetch over MCP, at /_sidecar/mcp.")
def serve_command(setup: Setup, listening: Listening, mcp: bool, grace_period: float, log_level: str) -> None:
    """Run the proxy in front of a model server.

    SIGHUP rereads the config file. SIGTERM lets running answers finish, then exits.
    """
    from sidecar.cli import runtime, serve

    settings = runtime.load(setup, mcp)
    reread = partial(setup.settings, mcp)
    runtime.run(serve.serve(settings, listening, setup.data_dir, grace_period, reread=reread), log_level)


@main.command()
@click.argument("question", nargs=-1, required=True)
@option("--url", default=f"http://127.0.0.1:{options.PORT}", metavar="URL", help="A running sidecar.")
@option("--model", metavar="NAME", help="By default, the first that the model server lists.")
@option("--api-key", default="", metavar="KEY", help="Your key for the model server, if it needs one.")
def ask_command(question: tuple[str, ...], url: str, model: str | None, api_key: str) -> None:
    """Ask a running sidecar; print searches, answer and sources."""
    from sidecar.cli import ask, runtime

    runtime.run(ask.ask(" ".join(question), url, model, api_key))


@main.command()
@click.argument("query", nargs=-1, required=True)
@options.setup
@click.option("--json", "as_json", is_flag=True, help="Print the result structure.")
@click.option("--evidence", is_flag=True, help="Read the pages too, and print what a model would be handed.")
@_evidence_chars
def search_command(query: tuple[str, ...], setup: Setup, as_json: bool, evidence: bool, size: int | None) -> None:
    """Run one search through the configured providers."""
    from sidecar.cli import runtime, search

    if as_json and (evidence or size):
        raise click.UsageError("--json prints the results, and does not go with --evidence or --evidence-chars.")
    if evidence or size:
        runtime.run(search.show_evidence(" ".join(query), setup, size))
    else:
        runtime.run(search.search(" ".join(query), setup, as_json))


@main.command()
@click.argument("url")
@options.setup
@click.option("--question", default="", metavar="TEXT", help="Of a long page, print the passages that match this.")
@click.option("--part", default=1, type=click.IntRange(1), metavar="N", help="Of a long page, print this part.")
@_evidence_chars
def fetch_command(url: str, setup: Setup, question: str, part: int, size: int | None) -> None:
    """Print one page as a model would read it."""
    from sidecar.cli import fetch, runtime

    runtime.run(fetch.fetch(url, setup, question, part, size))


@main.command()
@options.setup
def mcp_command(setup: Setup) -> None:
    """Serve web_search and web_fetch over MCP, on stdin and stdout."""
    from sidecar.cli import mcp, runtime

    runtime.run(mcp.serve(setup), "warning")


@main.command()
@options.setup
@options.listening
@option("--model", "models", multiple=True, metavar="NAME", help="Check only this model. Repeatable.")
@option("--timeout", default=120, type=click.FloatRange(0, min_open=True), help="Seconds for each check.")
def doctor_command(setup: Setup, listening: Listening, models: tuple[str, ...], timeout: float) -> None:
    """Check the whole setup and name each fix. Exits 1 on a fault."""
    from sidecar.cli import doctor, runtime

    if not runtime.run(doctor.examine(setup, listening, models, timeout), "critical"):
        raise SystemExit(1)


@main.command()
@click.option("--serve", "stay_up", is_flag=True, help="Stay up, for your own clients and dashboards.")
@click.option("--traffic", is_flag=True, help="Stay up and send varied questions, so every metric moves.")
@options.data_dir
@options.listening
@options.serving
def demo_command(stay_up: bool, traffic: bool, log_level: str, **serving: Any) -> None:
    """Try the sidecar with a stand-in model and search, offline."""
    from sidecar.cli import demo, runtime

    if stay_up or traffic:
        runtime.run(demo.stay_up(traffic=traffic, **serving), log_level)
    else:
        runtime.run(demo.answer_once())
