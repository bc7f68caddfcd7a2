import csv
import io
import time

from hypothesis import given
from hypothesis import strategies as st

from sidecar.admin.audit import as_csv
from sidecar.admin.pages.overview import Chart
from sidecar.store import AuditEvent


async def test_filters_and_paging(site):
    start = int(time.time()) - 100
    for n in range(6):
        site.services.store.record(AuditEvent(start + n, f"q{n}", "success", user="ann" if n % 2 else "bob"))

    async def queries(filters):
        page = await site.get(f"/api/v1/audit?{filters}")
        return [event["query"] for event in page["events"]], page["next"]

    first, cursor = await queries("user=ann&limit=2&status=")
    assert first == ["q5", "q3"]
    assert await queries(f"user=ann&limit=2&before={cursor}") == (["q1"], None)
    until = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(start + 4))
    assert await queries(f"since={start + 2}&until={until}") == (["q3", "q2"], None)
    assert f"user=ann&amp;limit=2&amp;before={cursor}" in await site.get("/audit?user=ann&limit=2")

    for name, value in {"limit": "0", "status": "fine", "since": "soon", "before": "x", "usr": "ann"}.items():
        response = await site.admin.get("/api/v1/audit", params={name: value})
        assert (response.status, list((await response.json())["error"]["fields"])) == (400, [name])


async def test_the_export_holds_every_match_as_text(site):
    for n in range(1002):
        site.services.store.record(AuditEvent(time.time(), f'=1+{n}, "é"', "success" if n else "error", user="@ann"))
    text = await site.get("/audit.csv?status=success")
    rows = list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))
    assert len(rows) == 1001
    assert (rows[-1]["query"], rows[-1]["user"]) == ('\'=1+1, "é"', "'@ann")


@given(st.text('=+-@;,"\t\r\n a'))
def test_no_cell_starts_a_formula_whichever_separator_a_spreadsheet_assumes(text):
    exported = as_csv([["first", text]]).decode()
    for separator in ",;\t":
        for row in csv.reader(io.StringIO(exported, newline=""), delimiter=separator):
            assert not any(cell.strip().startswith(tuple("=+-@")) for cell in row)


def test_the_chart_has_every_hour_and_a_round_scale():
    now = 100 * 3600 + 5
    for peak, ceiling in [(1, 2), (7, 8), (87, 100), (1234, 1400)]:
        chart = Chart.of([(100 * 3600, "success", peak), (76 * 3600, "error", 9999)], now)
        assert (len(chart.hours), chart.totals.total(), chart.ceiling) == (24, peak, ceiling)


async def test_a_date_with_no_time_is_the_whole_day(site):
    midnight = (int(time.time()) // 86400 - 1) * 86400
    for offset in (-1, 0, 86399, 86400):
        site.services.store.record(AuditEvent(midnight + offset, str(offset), "success"))
    day = time.strftime("%Y-%m-%d", time.gmtime(midnight))
    for filters, found in [(f"since={day}&until={day}", ["86399", "0"]), (f"since={day} 12:00&until={day}", ["86399"])]:
        assert [event["query"] for event in (await site.get(f"/api/v1/audit?{filters}"))["events"]] == found
    for path in ("/audit", "/audit.csv"):
        tab = await site.tab(f"{path}?since=soon&user=ann")
        assert (tab.status, tab["user"]) == (400, "ann") and "From, “soon”: write a date" in tab.text


async def test_the_model_the_reason_and_the_pages_are_on_the_page_in_the_api_and_in_the_export(site):
    site.services.store.record(AuditEvent(time.time(), "q", "error", model="qwen3", reason="it is down", pages=4))
    (event,) = (await site.get("/api/v1/audit"))["events"]
    (row,) = csv.DictReader(io.StringIO(await site.get("/audit.csv")))
    for entry in (event, row):
        assert (entry["model"], entry["reason"], int(entry["pages"])) == ("qwen3", "it is down", 4)
    assert "It is down. model qwen3 Error 0 4" in (await site.tab("/audit")).text


async def test_a_page_takes_part_of_a_name_and_a_program_gets_only_the_exact_one(site):
    for user in ("ann@corp.example", "bob", "bobby"):
        site.services.store.record(AuditEvent(time.time(), f"Tide tables of {user}", "success", "brave", user=user))
    for filters in ("user=Ann", "user=ann&provider=BRAVE", "query=ann+tide"):
        text = (await site.tab(f"/audit?{filters}")).text
        assert "of ann@corp.example" in text and "of bob" not in text, filters
    assert "so this shows ann@corp.example" in (await site.tab("/audit?user=ann")).text
    assert "of bobby" not in (await site.tab("/audit?user=bob")).text
    assert "of bobby" in (await site.tab("/audit?user=bo")).text
    assert (await site.get("/api/v1/audit?user=ann"))["events"] == []
    assert ["ann@" in await site.get(f"/audit.csv?user=ann{more}") for more in ("", "&match=part")] == [False, True]


async def test_a_period_that_ends_before_it_starts_is_named(site):
    assert "before the period's start" in (await site.tab("/audit?since=17:00&until=16:00")).text
