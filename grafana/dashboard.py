"""Prints the dashboard: python grafana/dashboard.py > grafana/dashboard.json

Every query adds up the replicas' counters and buckets before it divides or takes a quantile.
"""

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, statetimeline, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model

Panel = stat.Panel | timeseries.Panel | statetimeline.Panel
Queries = dict[str, str]  # legend: PromQL

SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
FAILED = 'status="error"'
CALLED = 'status=~"success|error"'  # not cached, blocked, or cancelled as the loser of a race
LOOKUPS = {"searches": "searches_total", "pages": "page_reads_total"}
SEARCHED = {"with search": 'searched="true"', "without search": 'searched="false"'}


def series(metric: str, *where: str) -> str:
    matchers = ", ".join(['job=~"$job"', 'instance=~"$instance"', *where])
    return f"sidecar_{metric}{{{matchers}}}"


def rate(metric: str, *where: str, by: str = "", over: str = "$__rate_interval") -> str:
    grouping = f" by ({by}) " if by else ""
    return f"sum{grouping}(rate({series(metric, *where)}[{over}]))"


def per_minute(metric: str, *where: str, by: str = "") -> str:
    return f"60 * {rate(metric, *where, by=by)}"


def share(metric: str, part: str, *where: str, by: str = "", over: str = "$__rate_interval") -> str:
    """0 where the part has never happened, and a gap where nothing has."""
    whole = rate(metric, *where, by=by, over=over)
    return f"({rate(metric, part, *where, by=by, over=over)} or 0 * {whole}) / ({whole} > 0)"


def quantile(q: float, metric: str, *where: str, by: str = "", over: str = "$__rate_interval") -> str:
    buckets = rate(f"{metric}_seconds_bucket", *where, by=f"le, {by}" if by else "le", over=over)
    return f"histogram_quantile({q}, {buckets}) >= 0"  # drops the NaN of an idle spell


def spread(metric: str, *where: str, name: str = "", by: str = "") -> Queries:
    return {f"{name} p{p}".strip(): quantile(p / 100, metric, *where, by=by) for p in (50, 95)}


def with_and_without_search(metric: str, *where: str) -> Queries:
    return {
        legend: query
        for name, searched in SEARCHED.items()
        for legend, query in spread(metric, searched, *where, name=name).items()
    }


def steps(base: str, *above: tuple[float, str]) -> dashboard.ThresholdsConfig:
    levels = [model.Threshold(value, color) for value, color in [(None, base), *above]]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(levels)


def up_or(down: str) -> list[model.ValueMapping]:
    words = {"0": model.ValueMappingResult(down, "red"), "1": model.ValueMappingResult("up", "green")}
    return [model.ValueMap(words)]


def ask(panel: Panel, queries: Queries, *, instant: bool = False) -> None:
    panel.datasource(SOURCE)
    for number, (legend, expr) in enumerate(queries.items()):
        query = prometheus.Dataquery().datasource(SOURCE).ref_id(chr(ord("A") + number))
        query.expr(expr).legend_format(legend)
        panel.with_target(query.instant() if instant else query.range())


def figure(
    title: str, description: str, unit: str, query: str, colors: dashboard.ThresholdsConfig | None = None
) -> stat.Panel:
    """The value now, so that a process that has died shows no last good figure."""
    panel = stat.Panel().title(title).description(description).unit(unit).span(3).height(4)
    panel.reduce_options(common.ReduceDataOptions().calcs(["last"])).no_value("-")
    panel.graph_mode(options.BigValueGraphMode.NONE).thresholds(colors or steps("text"))
    ask(panel, {title: query}, instant=True)
    return panel


def graph(title: str, description: str, unit: str, queries: Queries) -> timeseries.Panel:
    panel = timeseries.Panel().title(title).description(description).unit(unit).span(8).height(8).min(0)
    panel.legend(common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM))
    panel.tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI))
    ask(panel, queries)
    return panel


def stack(title: str, description: str, unit: str, queries: Queries) -> timeseries.Panel:
    panel = graph(title, description, unit, queries).fill_opacity(40)
    return panel.stacking(common.StackingConfig().mode(options.StackingMode.NORMAL))


def health() -> list[Panel]:
    return [
        figure(
            "Replicas",
            "Sidecar processes that answered Prometheus's last scrape.",
            "none",
            f"count({series('active_requests')}) or vector(0)",
            steps("red", (1, "green")),
        ),
        figure(
            "Requests",
            "Requests a minute on the model APIs, over the last 5 minutes.",
            "reqpm",
            f"60 * {rate('requests_total', over='5m')}",
        ),
        figure(
            "Failed requests",
            "Requests that the model server failed or was not reached for, over the last 5 minutes.",
            "percentunit",
            share("requests_total", 'outcome="upstream_error"', over="5m"),
            steps("green", (0.01, "orange"), (0.05, "red")),
        ),
        figure(
            "First token p95",
            "The wait for a first token or search marker, over the last 5 minutes.",
            "s",
            quantile(0.95, "time_to_first_token", over="5m"),
        ),
        figure(
            "Providers up",
            "Search providers that have quota left and that no replica has in cooldown.",
            "percentunit",
            f"avg(min by (provider) ({series('provider_up')}))",
            steps("red", (0.01, "orange"), (1, "green")),
        ),
        figure(
            "Failed searches",
            "Provider calls that failed, over the last 5 minutes. Another provider may have stepped in.",
            "percentunit",
            share("searches_total", FAILED, CALLED, over="5m"),
            steps("green", (0.05, "orange"), (0.25, "red")),
        ),
        figure(
            "Overhead p95",
            "The sidecar's own time in a request, over the last 5 minutes.",
            "s",
            quantile(0.95, "overhead", over="5m"),
            steps("green", (0.05, "orange"), (0.25, "red")),
        ),
        figure(
            "Store",
            "Up while every replica can read and write the database.",
            "none",
            f"min({series('store_up')})",
        ).mappings(up_or("down")),
    ]


def latency() -> list[Panel]:
    requests = f"({rate('request_duration_seconds_count')} > 0)"
    whole, in_model, in_sidecar = (
        rate(f"{metric}_seconds_sum") for metric in ("request_duration", "upstream_round_duration", "overhead")
    )
    return [
        stack(
            "Where the time goes",
            "The mean request. Search is what is left after the model and the sidecar, so searches that "
            "run side by side count once. It includes reading pages.",
            "s",
            {
                "model": f"{in_model} / {requests}",
                "search": f"clamp_min({whole} - {in_model} - {in_sidecar}, 0) / {requests}",
                "sidecar": f"{in_sidecar} / {requests}",
            },
        ),
        graph(
            "Time to first token",
            "From arrival to the first token or search marker. Requests that were only relayed are left out.",
            "s",
            with_and_without_search("time_to_first_token"),
        ),
        graph(
            "Time to answer",
            "From a request's arrival to the first word after its last search.",
            "s",
            with_and_without_search("time_to_answer"),
        ),
        graph(
            "Whole request",
            "From arrival to the last byte, for requests that succeeded.",
            "s",
            with_and_without_search("request_duration", 'outcome="ok"'),
        ),
        graph(
            "Model round",
            "One call to the model server. A request that searches makes two or more.",
            "s",
            spread("upstream_round_duration", name="{{model}}", by="model"),
        ),
        graph(
            "Sidecar overhead",
            "A request's time spent on neither the model nor a search. If it grows with load, add replicas.",
            "s",
            spread("overhead"),
        ),
    ]


def search() -> list[Panel]:
    cooldown = statetimeline.Panel().title("Cooldown").unit("none").span(8).height(8).mappings(up_or("in cooldown"))
    cooldown.description("A provider rests after a failure, or while out of quota. One replica's cooldown shows.")
    ask(cooldown, {"{{provider}}": f"min by (provider) ({series('provider_up')})"})
    return [
        graph(
            "Provider latency",
            "Calls that succeeded. Cache hits are left out.",
            "s",
            spread("search_duration", 'status="success"', name="{{provider}}", by="provider"),
        ),
        graph(
            "Provider errors",
            "The share of each provider's calls that failed or timed out.",
            "percentunit",
            {"{{provider}}": share("searches_total", FAILED, CALLED, by="provider")},
        ).max(1),
        cooldown,
        graph(
            "Cache hits",
            "Searches answered from a replica's cache, of all that were answered.",
            "percentunit",
            {"hits": share("searches_total", 'status="cached"', 'status=~"success|cached"')},
        ).max(1),
        graph(
            "Quota left",
            "Calls left in each provider's window. Replicas share one quota.",
            "short",
            {"{{provider}}": f"min by (provider) ({series('provider_quota_remaining')} >= 0)"},
        ).no_value("No provider has a quota"),
        graph(
            "Blocked searches",
            "Searches and page reads a minute that a user's limit, a quota, a domain list or a guard "
            "stopped. The audit log says whose.",
            "cpm",
            {name: per_minute(metric, 'status="blocked"') for name, metric in LOOKUPS.items()},
        ).no_value("None blocked"),
    ]


def research() -> list[Panel]:
    evidence = rate("evidence_characters_bucket", by="le")
    return [
        stack(
            "Result pages",
            "The pages of search results a minute, by how the read ended. Unless a page was read or given by the "
            "provider, the model got only its snippet.",
            "cpm",
            {"{{status}}": per_minute("result_pages_total", by="status")},
        ).no_value("No page was opened"),
        graph(
            "Wait for a page",
            "How long a search waited for each result's page. web_search.page_wait_ms is the most.",
            "s",
            spread("result_page_duration"),
        ),
        stack(
            "Pages that the model asked for",
            "web_fetch calls a minute.",
            "cpm",
            {"{{status}}": per_minute("page_reads_total", by="status")},
        ).no_value("None asked for"),
        graph(
            "Evidence size",
            "The characters that a search or page had for the model, before they were fitted to its context. Far "
            "below web_search.evidence_chars, pages are probably not being read.",
            "short",
            {f"p{p}": f"histogram_quantile({p / 100}, {evidence}) >= 0" for p in (50, 95)},
        ),
        stack(
            "Strategies",
            "Requests a minute, by how each model gets to search: by tool calls, prompted in words, or with the "
            "search first. The reason is in brackets.",
            "reqpm",
            {"{{model}}: {{strategy}} ({{reason}})": per_minute("strategies_total", by="model, strategy, reason")},
        ).span(16),
    ]


def traffic() -> list[Panel]:
    return [
        stack(
            "Requests by outcome",
            "refused: turned down with a 4xx. cancelled: the client left before the end.",
            "reqpm",
            {"{{outcome}}": per_minute("requests_total", by="outcome")},
        ),
        stack(
            "Active requests",
            "Requests under way on each replica.",
            "short",
            {"{{instance}}": f"sum by (instance) ({series('active_requests')})"},
        ),
        graph(
            "Requests that searched",
            "The share of each model's answers that came after a search. If a model stays at 0, run sidecar doctor.",
            "percentunit",
            {"{{model}}": share("requests_total", 'searched="true"', 'outcome="ok"', by="model")},
        ).max(1),
        stack(
            "Fallbacks by reason",
            "Times a minute that a plainer request had to be sent. refuses_tools is no fault: that request went on "
            "prompted. docs/monitoring.md explains the others.",
            "cpm",
            {"{{reason}}": per_minute("fallbacks_total", by="reason")},
        ),
        stack(
            "Tokens",
            "Tokens a minute over all rounds, where the model server reports usage.",
            "cpm",
            {
                f"{{{{kind}}}}, {name}": per_minute("tokens_total", searched, by="kind")
                for name, searched in SEARCHED.items()
            },
        ),
        graph(
            "Invented citations",
            "URLs in answers that were not among the search results, of all that were cited.",
            "percentunit",
            {"invented": share("citations_total", 'verdict="invented"')},
        ).max(1),
        stack(
            "Citations",
            "Citations a minute: kept as the model gave them, corrected to a source that fits better, or added.",
            "cpm",
            {"{{action}}": per_minute("citation_links_total", by="action")},
        ),
        graph(
            "Lost log lines",
            "Lines a minute that standard error did not take, as on a full disk or an unread pipe. Requests go on.",
            "cpm",
            {"{{instance}}": per_minute("log_lines_lost_total", by="instance")},
        )
        .span(16)
        .height(5),
    ]


def label_variable(label: str, of: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({of}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .multi(True)
        .include_all(True)
        .all_value(".+")
        .current(model.VariableOption(text="All", value="$__all"))
    )


def build() -> model.Dashboard:
    board = (
        dashboard.Dashboard("search-sidecar")
        .uid("search-sidecar")
        .tags(["search-sidecar"])
        .time("now-3h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(label_variable("job", "sidecar_active_requests"))
        .with_variable(label_variable("instance", 'sidecar_active_requests{job=~"$job"}'))
    )
    rows = {
        "Is it healthy?": health(),
        "Time": latency(),
        "Search": search(),
        "Research": research(),
        "Traffic": traffic(),
    }
    for title, panels in rows.items():
        board.with_row(dashboard.Row(title))
        for panel in panels:
            board.with_panel(panel)
    built = board.build()
    for number, placed in enumerate(built.panels or [], 1):
        placed.id_val = number
    return built


if __name__ == "__main__":
    print(JSONEncoder(sort_keys=True, indent=2).encode(build()))
