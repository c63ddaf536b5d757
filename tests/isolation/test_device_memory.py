"""Workers whose memory cannot be shared, as on a GPU. A software WebGPU adapter is one."""

import numpy as np
import psutil
import pytest
from faulty import Bench, eventually, has_ended, interrupt_after

import hpc_magic as hpc
from hpc_magic.backends.proxy import driver as proxy_driver

ADD_ONE = """
@group(0) @binding(0) var<storage, read_write> x: array<i32>;
@compute @workgroup_size(8) fn add_one(@builtin(global_invocation_id) id: vec3u) { x[id.x] += 1; }
"""
LARGE = 7 << 20  # More pieces than are in flight at once, the last of them short.


@pytest.fixture(scope="module")
def adapter():
    found = hpc.devices("wgpu", "cpu") or pytest.skip("needs a software WebGPU adapter")
    return hpc.device(found[0], isolate=True)


def worker_of(device):
    return psutil.Process(device._open_driver._session.transport._worker._process.pid)


@pytest.mark.parametrize("count", [1, 5000, LARGE])
@pytest.mark.parametrize("blocking", [True, False])
def test_data_of_any_size_goes_there_and_back(adapter, count, blocking):
    data, buffer = np.arange(count, dtype="i4"), hpc.empty(count, "i4", device=adapter)
    buffer.write(data, blocking=blocking)
    result = buffer.read(blocking=blocking)
    assert np.array_equal(result if blocking else result.result(), data)


def test_a_dead_worker_takes_only_what_had_no_other_copy(adapter):
    add_one = hpc.compile(ADD_ONE, "wgsl", device=adapter).add_one.over(8)
    only_there, also_here = hpc.zeros(8, "i4"), hpc.array(np.arange(8, dtype="i4")).to(adapter)
    add_one(only_there).wait()
    worker = worker_of(adapter)
    worker.kill()
    assert eventually(lambda: has_ended(worker) and worker.num_threads() == 1)
    with pytest.raises(hpc.DeviceUnavailable, match="(?s)was ended by SIGKILL.*no current copy elsewhere are lost"):
        add_one(also_here)
    assert only_there.locations == {"host": "stale", adapter.id: "lost"}
    with pytest.raises(hpc.TransferError, match="lost"):
        only_there.numpy()
    add_one(also_here)
    assert np.array_equal(also_here.numpy(), np.arange(1, 9))


def test_an_interrupted_upload_leaves_a_partial_buffer_and_costs_no_other(adapter):
    kept, target = hpc.full(8, 7, "i4", device=adapter), hpc.zeros(LARGE, "i4", device=adapter)
    adapter.synchronize()
    worker = worker_of(adapter)
    worker.suspend()
    with pytest.raises(KeyboardInterrupt), interrupt_after(0.2):
        target.write(np.ones(LARGE, "i4"))
    worker.resume()
    assert target.locations[adapter.id] == "partial"
    assert (kept.read() == 7).all()


def test_an_interrupted_download_leaves_its_array_alone_afterwards(adapter):
    source, out = hpc.full(5000, 7, "i4", device=adapter), np.zeros(5000, "i4")
    adapter.synchronize()
    worker = worker_of(adapter)
    worker.suspend()
    with pytest.raises(KeyboardInterrupt), interrupt_after(0.05):
        source.read(out)
    worker.resume()
    assert (source.read() == 7).all()
    assert not out.any()


def test_buffers_past_the_limit_on_mappings_still_work(first_cpu, monkeypatch):
    bench = Bench(first_cpu)
    monkeypatch.setattr(proxy_driver, "_MOST_SHARED_BLOCKS", 0)
    x = bench.ramp(10_000)
    assert x._storage.copies[first_cpu].memory.block is None
    bench.kernels.add_one.over(10_000)(x)
    assert np.array_equal(x.read(), np.arange(1, 10_001))
