import asyncio
import time

from sidecar.retrieval import steps
from sidecar.retrieval.steps import take_turn


async def burst(size, on_pass=lambda: None, leaving=()):
    """The pass of the event loop in which each of so many waiting steps ran."""
    passes, ran_in = 0, {}

    async def step(number):
        await take_turn()
        ran_in[number] = passes

    tasks = [asyncio.create_task(step(number)) for number in range(size)]
    await asyncio.sleep(0)
    for number in leaving:
        tasks[number].cancel()
    while not all(task.done() for task in tasks):
        passes += 1
        on_pass()
        await asyncio.sleep(0)
    return ran_in


async def test_steps_run_in_order_and_one_in_each_pass(monkeypatch):
    monkeypatch.setattr(steps, "SLICE_S", 3600)  # so that no pass is long
    ran_in = await burst(20, leaving=[0, 7])
    assert list(ran_in) == [number for number in range(20) if number not in (0, 7)]
    assert len(set(ran_in.values())) == 18


async def test_long_passes_do_not_starve_the_steps():
    ran_in = await burst(20, on_pass=lambda: time.sleep(10 * steps.SLICE_S))
    assert len(set(ran_in.values())) <= 5
