"""The rules of each API's stream, the ones that only JavaScript clients and Codex enforce included."""

import json


def events_in(body):
    events = []
    for frame in body.decode().split("\n\n")[:-1]:
        name, data = frame.split("\n")
        event = json.loads(data.removeprefix("data: "))
        assert name == f"event: {event['type']}"
        events.append(event)
    return events


def check_responses(events):
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    created, in_progress, *middle, end = events
    assert (created["type"], in_progress["type"]) == ("response.created", "response.in_progress")
    assert end["type"] == f"response.{end['response']['status']}"
    assert all(created["response"][key] == end["response"][key] for key in ("id", "created_at", "model"))

    added, done, parts, deltas, annotations = [], {}, set(), {}, {}
    for event in (event for event in middle if event["type"] != "keepalive"):
        kind, index = event["type"].removeprefix("response."), event["output_index"]
        if kind == "output_item.added":
            assert index == len(added)
            added.append(event["item"])
            continue
        assert index not in done
        assert (event.get("item_id") or event["item"]["id"]) == added[index]["id"]
        if kind == "output_item.done":
            assert event["item"].get("call_id") == added[index].get("call_id")
            done[index] = event["item"]
        elif kind == "content_part.added":
            parts.add((index, event["content_index"]))
        elif kind == "output_text.annotation.added":
            annotations.setdefault(index, []).append(event["annotation"])
        elif kind.endswith(".delta"):
            assert "content_index" not in event or (index, event["content_index"]) in parts
            deltas[index] = deltas.get(index, "") + event["delta"]
    if end["type"] == "response.failed":
        return

    output = end["response"]["output"]
    assert [done[index] for index in range(len(added))] == output
    assert len({item["id"] for item in output}) == len(output)
    said = [index for index in done if output[index]["type"] != "web_search_call"]
    assert said == sorted(said), "Codex builds its history in the order of the `done` events"
    for index, text in deltas.items():
        item = output[index]
        whole = item.get("arguments") or item.get("input") or (item.get("content") or item["summary"])[0]["text"]
        assert text == whole
        if item["type"] == "message":
            assert annotations.get(index, []) == item["content"][0]["annotations"]


def check_messages(events):
    start, *middle = (event for event in events if event["type"] != "ping")
    assert events[0] is start
    assert (start["type"], start["message"]["content"]) == ("message_start", [])
    if events[-1]["type"] == "error":
        return
    *middle, delta, stop = middle
    assert (delta["type"], stop["type"]) == ("message_delta", "message_stop")
    count, current = 0, None
    for event in middle:
        if event["type"] == "content_block_start":
            assert (current, event["index"]) == (None, count)
            count, current = count + 1, count
        else:
            assert event["index"] == current
            current = None if event["type"] == "content_block_stop" else current
    assert current is None


def check_ollama(lines):
    assert not any(line["done"] for line in lines[:-1])
    assert lines[-1].get("done") or lines[-1]["error"]
