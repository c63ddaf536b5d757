import gc
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hpc_magic as hpc

PARTICLE = np.dtype([("id", "i1"), ("mass", "f8"), ("at", "f4", 3)], align=True)
DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16", PARTICLE]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_survives_a_round_trip_and_a_fill(device, dtype):
    data = np.arange(15).reshape(3, 5).astype(dtype)
    buffer = hpc.array(data, device=device)
    assert_array_equal(buffer.numpy(), data, strict=True)
    buffer.to(device)[1:].fill(data[0, 3])
    data[1:] = data[0, 3]
    assert_array_equal(buffer.read(), data, strict=True)


def test_data_moves_only_when_needed(device, scale, add, ramp):
    x, y = hpc.array(ramp), hpc.zeros(256, "f4")
    assert x.locations == {"host": "current"}
    for _ in range(3):
        add(x, y, 256)
    assert x.locations == {"host": "current", device.id: "current"}
    assert y.locations == {"host": "stale", device.id: "current"}
    repr(y), y._repr_html_()
    assert_array_equal(y.numpy(), 3 * ramp)
    y.numpy()
    moves = [(move.source, move.target, move.nbytes, move.cause) for move in y.transfers]
    assert moves == [("host", device.id, 1024, "add(y)"), (device.id, "host", 1024, "numpy()")]


def test_a_buffer_made_on_a_device_keeps_no_host_copy(device, ramp):
    for buffer in hpc.array(ramp, device=device), hpc.zeros(4, "f4", device), hpc.empty(4, "f4", device.id):
        assert buffer.locations == {"host": "stale", device.id: "current"}


def test_array_copies_and_snapshots_never_change(device, scale, ramp):
    buffer = hpc.array(ramp)
    ramp[0] = 99
    first = np.asarray(buffer)
    buffer[1] = -1
    scale(2, buffer, 256)
    second = buffer.numpy()
    scale(2, buffer, 256)
    assert (first[:3].tolist(), second[:3].tolist(), buffer.numpy()[:3].tolist()) == ([0, 1, 2], [0, -2, 4], [0, -4, 8])
    with pytest.raises(ValueError, match="read-only"):
        first[0] = 1
    with pytest.raises(ValueError, match="WRITEABLE"):
        first.flags.writeable = True
    assert np.array(buffer).flags.writeable and buffer.read().flags.writeable


def test_a_partial_write_to_a_stale_copy_loses_nothing(device, scale, ramp):
    buffer = hpc.array(ramp)
    scale(2, buffer, 256)
    buffer.write([7, 8], offset=3, queue=hpc.device("host").queue())
    assert buffer.locations == {"host": "current", device.id: "stale"}
    buffer.write([9], offset=10, queue=device.queue())
    expected = 2 * ramp
    expected[[3, 4, 10]] = 7, 8, 9
    assert_array_equal(buffer.numpy(), expected)


def test_reads_take_offset_count_and_out(device, ramp):
    buffer, out = hpc.array(ramp, device=device), np.zeros(8, "f4")
    assert buffer.read(offset=250).tolist() == [250, 251, 252, 253, 254, 255]
    buffer.read(out[::2], offset=5, count=3)
    assert out.tolist() == [5, 0, 6, 0, 7, 0, 0, 0]
    with pytest.raises(hpc.ArgumentError, match="10 elements from offset 250 do not fit in a buffer of 256"):
        buffer.read(offset=250, count=10)


@pytest.mark.parametrize("start", [0, 1, 3, 32, 64])
def test_a_view_at_any_offset_is_coherent_with_its_base(device, scale, ramp, start):
    base = hpc.array(ramp, device=device)
    view = base[start : start + 50]
    assert (view.base, view.offset, view.shape) == (base, start, (50,))
    for _ in range(3):
        scale(2, view, 50)
    ramp[start : start + 50] *= 8
    assert_array_equal(base.numpy(), ramp)
    base.free()
    del base
    gc.collect()
    assert_array_equal(view.read(), ramp[start : start + 50])


def test_elements_and_rows_by_index(device):
    buffer = hpc.array(np.arange(12, dtype="i2").reshape(4, 3), device=device)
    buffer[1, 2], buffer[-1] = 50, [7, 8, 9]
    buffer[:, 0] = -1
    assert buffer[1, 2] == 50
    assert buffer[3].tolist() == [-1, 8, 9]
    with pytest.raises(IndexError):
        buffer[4]


def test_an_overlapping_copy_moves_the_old_values(device, ramp):
    buffer = hpc.array(ramp, device=device)
    buffer.write(buffer[:200], offset=3)
    assert_array_equal(buffer.numpy()[3:203], ramp[:200])


def test_a_write_never_changes_values_in_silence(device):
    buffer = hpc.zeros(2, "u1", device)
    for data in [1.5, 2], [300, 1], [-1, 0], [1j, 0], ["a", "b"]:
        with pytest.raises(hpc.ArgumentError, match="Cannot store"):
            buffer.write(data)
    assert buffer.read().tolist() == [0, 0]


def test_host_access_and_readonly_are_enforced(device, scale, add, ramp):
    hidden = hpc.array(ramp, device=device, host_access="none")
    for touch in hidden.numpy, hidden.read, hidden[2:].numpy, lambda: hidden.write(ramp), hidden.copy().read:
        with pytest.raises(hpc.TransferError, match="host_access='none'"):
            touch()
    fixed, out = hpc.array(ramp, readonly=True), hpc.zeros(256, "f4", host_access="read")
    add(hidden, out, 256)
    add(fixed, out, 256)
    assert_array_equal(out.numpy(), 2 * ramp)
    with pytest.raises(hpc.ArgumentError, match="read-only"):
        scale(2, fixed[1:], 4)


def test_wrapped_memory_is_the_only_current_copy(device, scale, ramp):
    buffer = hpc.wrap(ramp)
    scale(2, buffer, 256)
    assert ramp[3] == 6
    ramp[3] = 100
    scale(2, buffer, 256)
    assert ramp[3] == 200
    assert buffer.locations == {"host": "current", device.id: "stale"}


def test_numpy_shares_an_exported_buffer_until_it_lets_go(device, scale, ramp):
    buffer = hpc.array(ramp)
    shared = np.from_dlpack(buffer)
    scale(2, buffer, 256)
    assert shared[5] == 10
    del shared
    scale(2, buffer, 256)
    assert buffer.locations == {"host": "stale", device.id: "current"}
    assert buffer[5] == 20


def test_memory_is_released(device, scale):
    gc.collect()
    device.synchronize()
    before = device.memory_used
    kept, dropped = hpc.zeros(256, "f4", device), hpc.zeros(256, "f4", device)
    for _ in range(2):
        scale(2, kept, 256), scale(2, dropped, 256)
    assert device.memory_used == before + 2048
    kept.free()
    del dropped
    device.synchronize()
    assert device.memory_used == before
    with pytest.raises(hpc.TransferError, match="freed"):
        scale(2, kept, 256)


def test_integers_that_do_not_fit_the_dtype_are_refused():
    with pytest.raises(hpc.ArgumentError, match="out of range"):
        hpc.array(np.array([2**40]), "i4")


def test_out_of_memory_is_an_error_and_the_device_goes_on(device):
    with pytest.raises(hpc.OutOfMemory, match=f"Cannot allocate 4 TiB on {device.id}"):
        hpc.empty(2**40, "f4", device)
    assert hpc.full(3, 7, "i4", device).numpy().tolist() == [7, 7, 7]


def test_a_large_odd_sized_transfer_is_exact(device):
    data = np.random.default_rng(1).integers(0, 256, (21 << 20) + 13, dtype="u1")
    assert np.array_equal(hpc.array(data, device=device).numpy(), data)


def test_a_pickled_buffer_has_the_same_values(device, ramp):
    assert_array_equal(pickle.loads(pickle.dumps(hpc.array(ramp, device=device))).numpy(), ramp)


def test_info_describes_a_view(device, ramp):
    base = hpc.array(ramp, device=device)
    info = base[64:128].info
    assert (info["device"], info["size"], info["offset"], info["parent"]) == (device.id, 256, 256, base)


def test_unified_memory_maps_copies_migrates_and_frees(device, scale, add, ramp):
    try:
        shared = hpc.unified(256, "f4", device)
    except hpc.Unsupported as refusal:
        pytest.skip(str(refusal))
    with shared.map() as array:
        array[:] = ramp
        with pytest.raises(hpc.TransferError, match="mapped"):
            scale(2, shared, 256)
    shared.migrate(device)
    scale(2, shared, 256)
    shared[:4].fill(-1)
    other = shared.copy()
    add(other, shared, 256)
    shared.migrate("host")
    with shared.map() as array:
        assert array[2:6].tolist() == [-2, -2, 16, 20]
    calls = []
    shared.free(callback=lambda: calls.append("freed"))
    device.synchronize()
    assert calls == ["freed"]
