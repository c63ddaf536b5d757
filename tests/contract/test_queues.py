import asyncio
import ctypes
import gc
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from portable import build, opencl_only

import hpc_magic as hpc


@pytest.mark.parametrize("out_of_order", [False, True])
def test_buffers_order_commands_across_queues(device, scale, add, ramp, out_of_order):
    first, second = device.queue(out_of_order=out_of_order), device.queue()
    x, y = hpc.zeros(256, "f4", device), hpc.zeros(256, "f4", device)
    for _ in range(5):
        x.write(ramp, queue=first, blocking=False)
        scale.on(second)(2, x, 256)
        add(x, y, 256)
        x.fill(0, queue=first, blocking=False)
    assert_array_equal(y.read(queue=second, blocking=False).result(), 10 * ramp)


def test_wait_lists_and_results(device, scale, ramp):
    queue, x = device.queue(), hpc.empty(256, "f4", device)
    written = x.write(ramp, queue=queue, blocking=False)
    ran = scale.after(written)(3, x, 256)
    copied = x.copy(queue=queue, after=[ran], blocking=False)
    assert_array_equal(copied.result().numpy(), 3 * ramp)
    assert written.done and ran.done and ran.result() is None
    with pytest.raises(hpc.ArgumentError, match="only wait for events"):
        scale.after(x)


def test_host_memory_outlives_its_owner_and_its_queue(device):
    x = hpc.empty(1 << 20, "f4", device)
    x.write(np.full(1 << 20, 5, "f4"), queue=device.queue(), blocking=False)
    gc.collect()
    np.zeros(1 << 20, "f4").fill(1)
    assert (x.numpy() == 5).all()


def test_pinned_memory_transfers(device, ramp):
    pinned, queue = hpc.pinned(256, "f4", device), device.queue()
    x = hpc.array(ramp, device=device)
    x.read(pinned, queue=queue, blocking=False).wait()
    x.write(pinned[:8], offset=8, queue=queue, blocking=False)
    assert x.numpy()[6:10].tolist() == [6, 7, 0, 1]


def test_an_event_can_be_awaited(device, scale, ramp):
    async def work():
        x = hpc.array(ramp)
        await scale(2, x, 256)
        return await x.read(blocking=False)

    assert_array_equal(asyncio.run(work()), 2 * ramp)


def test_elapsed_needs_a_timed_queue(device, scale, ramp):
    x = hpc.array(ramp, device=device)
    assert 0 <= scale.on(device.queue(timed=True))(2, x, 256).elapsed < 30
    with pytest.raises(hpc.Unsupported, match="timed=True"):
        _ = scale(2, x, 256).elapsed


def test_a_timeline_keeps_the_order_of_commands_on_different_devices(device, scale, ramp):
    x, elsewhere = hpc.array(ramp, device=device), hpc.zeros(4, "f4", "cuda:sim")
    scale(1, x, 256).wait()
    with hpc.timeline() as timeline:
        scale(2, x, 256).wait()
        time.sleep(0.05)
        elsewhere.fill(1)
        time.sleep(0.05)
        scale(2, x, 256).wait()
    assert [span.kind for span in timeline.spans] == ["kernel", "fill", "kernel"]
    assert timeline.spans[0].start == 0 and timeline.duration > 0.09


def test_a_timeline_shows_a_delayed_command_when_it_ran_not_when_it_was_sent():
    source = "__global__ void hold(volatile int* flag) { while (!*flag); }"
    hold = hpc.compile(source, "cuda", device="cuda:sim").hold[1, 1]
    delayed, prompt = hpc.zeros(4, "f4", "cuda:sim"), hpc.zeros(4, "f4", "opencl:sim")
    flag = hpc.unified(1, "i4", "cuda:sim")
    with flag.map() as array:
        array[0] = 0
        release = ctypes.c_int.from_address(array.ctypes.data)  # Another map would wait for the kernel.
    hold(flag)
    with hpc.timeline() as timeline:
        try:
            delayed.fill(1, blocking=False)
            prompt.fill(1)
            time.sleep(0.05)
        finally:
            release.value = 1
    assert [span.device for span in timeline.spans] == ["opencl:sim", "cuda:sim"]


def test_a_timeline_has_every_command_in_order(device, scale, ramp):
    x, queue = hpc.array(ramp, device=device), device.queue()
    scale(1, x, 256), scale(1, x, 256)
    with hpc.timeline() as timeline:
        x.write(ramp, queue=queue, blocking=False)
        scale(2, x, 256)
        x.numpy()
    spans = timeline.spans
    assert sorted((span.kind, span.queue) for span in spans) == [
        ("download", "default"),
        ("kernel", "default"),
        ("upload", queue.name),
    ]
    assert all(0 <= span.start <= span.end for span in spans)
    assert "scale" in repr(timeline) and "scale" in timeline._repr_html_()


def test_threads_share_a_launch_but_not_its_arguments(device, add):
    results = {}

    def work(value):
        x, y = hpc.full(256, value, "f4"), hpc.zeros(256, "f4")
        for _ in range(50):
            add(x, y, 256)
        results[value] = set(y.numpy().tolist())

    threads = [threading.Thread(target=work, args=(value,)) for value in (1, 2, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {1: {50}, 2: {100}, 3: {150}}


@opencl_only
def test_a_global_offset(device, language):
    out = np.zeros(8, "i4")
    build("KERNEL mark(GLOBAL int* x) { x[ID] = get_global_offset(0); }", language).mark.over(4, offset=3)(out)
    assert out.tolist() == [0, 0, 0, 3, 3, 3, 3, 0]
