import numpy as np
import pytest

import hpc_magic as hpc
from hpc_magic.analysis import measure, probes


def test_a_device_reports_plausible_figures(device, monkeypatch):
    if device.kind != "gpu":
        monkeypatch.setattr(measure, "_array_bytes", lambda device: 8 << 20)  # Only to save time.
    held = device.memory_used
    measured = device.measure()
    for rate in (measured.bandwidth, measured.copy, measured.upload, measured.download):
        assert 1e6 < rate < 2e13
    # Work that a compiler had dropped would show as an impossible speed.
    assert 1e7 < measured.flops < 2e12 * device.compute_units
    assert 1e-7 < measured.latency < 1 and 1e-7 < measured.launch_interval < 1
    assert measure.known(device) is measured
    assert measure.peaks(device) == (measured.bandwidth, measured.flops)
    assert ("speed on a CPU" in measured._repr_html_()) == (device.kind == "simulator")
    device.synchronize()
    assert device.memory_used - held < 1 << 20


def test_the_copying_probe_moves_all_that_it_is_credited_with(device):
    source = np.arange(probes.BLOCK * probes.vector_bytes(device), dtype="f4")
    target = np.zeros_like(source)
    probes.kernel(device, "copy").over(source.nbytes // probes.vector_bytes(device), probes.BLOCK)(source, target)
    assert (target == source).all()


def test_the_reading_probe_reads_its_last_element(device):
    source = np.zeros(2 * probes.BLOCK * probes.READS_PER_THREAD * probes.vector_bytes(device) // 4, "f4")
    sink, source[-1] = np.ones(2, "f4"), -1
    probes.kernel(device, "scan").over(2 * probes.BLOCK, probes.BLOCK)(source, sink)
    assert sink[0] != 1


def test_the_multiplying_probe_does_the_flops_that_it_is_credited_with():
    simulator = hpc.device("cuda:sim")
    trace = probes.kernel(simulator, "multiply")[1, 32].trace(np.ones(2, "f4"))
    assert trace.total.flops == pytest.approx(32 * probes.flops_per_thread(simulator), rel=0.01)


def test_the_host_has_bandwidth_and_flops_only():
    measured = hpc.device("host").measure()
    assert measured.bandwidth > 1e7 and measured.flops > 1e7
    assert measured.upload is None and "Upload" not in repr(measured)
