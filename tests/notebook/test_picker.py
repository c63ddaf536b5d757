import time

import numpy as np
import pytest

import hpc_magic as hpc

TWICE = "__kernel void twice(__global float* x) { x[get_global_id(0)] *= 2; }"


@pytest.fixture
def picker():
    with hpc.use(hpc.current("opencl")):
        widget = hpc.picker()
        yield widget
        widget.close()


@pytest.fixture
def real():
    if not (found := [device for device in hpc.devices("opencl") if device.kind != "simulator"]):
        pytest.skip("needs an OpenCL device beside the simulator")
    return found[0].id


def menu(picker, title):
    return next(row.children[0] for row in picker.children if row.children[0].description == title)


def page(picker, name):
    """Unfold the picker to one of its pages, and return that page's picture."""
    panes = picker._panes
    panes.widget.selected_index = 0
    panes._tabs.selected_index = list(panes._pictures).index(name)
    return panes._pictures[name]


def test_the_menu_moves_the_next_launch(picker, real):
    launch, x = hpc.compile(TWICE, "opencl").twice.over(4), hpc.array(np.ones(4, "f4"))
    for id in ("opencl:sim", real, "opencl:sim"):
        menu(picker, "OpenCL").value = id
        assert launch(x).device.id == picker.value == id
    assert x.numpy().tolist() == [8] * 4


def test_value_menus_and_use_stay_in_step(picker, real):
    other, seen = hpc.picker(), []
    hpc.use(real)
    picker.observe(lambda change: seen.append(change["new"]), "value")
    picker.value = "opencl:sim"
    assert hpc.current("opencl").id == other.value == menu(other, "OpenCL").value == "opencl:sim"
    with hpc.use(real):
        assert picker.value == menu(picker, "OpenCL").value == real
    assert seen == ["opencl:sim", real, "opencl:sim"]
    other.close()


@pytest.mark.parametrize(("id", "error"), [("cuda:77", hpc.DeviceUnavailable), ("host", hpc.Unsupported)])
def test_a_bad_value_changes_nothing(picker, id, error):
    before = picker.value
    with pytest.raises(error):
        picker.value = id
    assert picker.value == before


def test_the_comparison_has_a_column_for_each_ticked_device(picker, real):
    hpc.use(real)
    picker._panes._ticks["opencl:sim"].value = False
    picture = page(picker, "Compare")
    assert "opencl:sim" not in picture.value and "compute units" in picture.value
    picker._panes._ticks["opencl:sim"].value = True
    assert "opencl:sim" in picture.value


def test_the_button_adds_measured_speeds(picker, real):
    for id, tick in picker._panes._ticks.items():
        tick.value = id == real
    picture = page(picker, "Compare")
    picker._panes._measure.click()
    assert "GB/s" in picture.value and not picker._panes._measure.disabled


def test_properties_can_be_searched(picker, real):
    picker._panes._ticks[real].value = True
    picture = page(picker, "Properties")
    assert "driver_version" in picture.value
    picker._panes._search.value = "LOCAL mem"
    assert "local_mem_size" in picture.value and "driver_version" not in picture.value
    picker._panes._search.value = "<script>"
    assert "No property matches" in picture.value and "<script>" not in picture.value


def test_memory_follows_allocations_while_a_cell_runs(picker):
    picker._panes._ticks["opencl:sim"].value = True
    picture = page(picker, "Memory")
    held = hpc.empty(300 << 20, "u1", "opencl:sim")
    wanted = hpc.errors.format_bytes(hpc.device("opencl:sim").memory_used)
    deadline = time.monotonic() + 20
    while f"{wanted} of" not in picture.value:
        assert time.monotonic() < deadline, picture.value
        time.sleep(0.05)
    held.free()


def test_it_shows_as_a_widget_in_a_notebook(notebook):
    assert notebook.ok("hpc.picker()").shown("application/vnd.jupyter.widget-view+json")
