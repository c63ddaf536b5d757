import dataclasses
import re
from html.parser import HTMLParser

import numpy as np
import pytest

import hpc_magic as hpc
from hpc_magic.backend import Problem
from hpc_magic.core.kernel import Resources
from hpc_magic.core.listing import Listing
from hpc_magic.core.registry import DeviceList, open_driver
from hpc_magic.core.timeline import Span
from hpc_magic.notebook.display import html
from hpc_magic.notebook.display.assembly_repr import split_runs
from hpc_magic.notebook.display.live_buffers import find_buffers
from hpc_magic.signature import Signature
from hpc_magic.source import MAIN_FILE, make_source

HOSTILE = '<script>alert("x")</script>'
SAXPY = f"""// {HOSTILE}
__global__ void saxpy(float a, const float* x, float* y) {{
    int i = threadIdx.x;
    atomicAdd(y + i, a * x[i]);  // {HOSTILE}
}}"""
KEPT_BY_SANITISERS = {"div", "span", "b", "code", "pre", "table", "tr", "td"}


class Shown(HTMLParser):
    """What a reader sees of a repr: its `text`, and the texts of its table `rows`."""

    def __init__(self, value):
        super().__init__()
        self.text, self.rows, self._open = "", [], []
        self.markup = value._repr_html_()
        self.feed(self.markup)
        assert self._open == [] and "var(" not in self.markup

    def handle_starttag(self, tag, attributes):
        assert tag in KEPT_BY_SANITISERS
        self._open.append(tag)
        if tag == "tr":
            self.rows.append([])
        elif tag == "td":
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        assert self._open.pop() == tag

    def handle_data(self, data):
        self.text += data
        if "tr" in self._open:
            self.rows[-1][-1] += data

    def row(self, first):
        return next(row for row in self.rows if row[0] == first)


@pytest.fixture(scope="module")
def saxpy():
    return hpc.compile(SAXPY, "cuda", device="cuda:sim", defines={"TEXT": HOSTILE}).saxpy


def test_helpers_escape_text_and_attributes_but_not_each_other():
    assert html.tag("i", HOSTILE, html.strong(0), title='"') == (
        '<i title="&quot;">&lt;script&gt;alert(&quot;x&quot;)&lt;/script&gt;<b>0</b></i>'
    )


def test_a_buffer_shows_its_copies_and_moves_and_moves_nothing(saxpy):
    y = hpc.zeros(32, "f4")
    saxpy[1, 32](2, np.ones(32, "f4"), y)
    before = y.locations, y.transfers
    shown = Shown(y)
    assert shown.row("host")[1:4] == ["○ stale", "128 B", "●"]
    assert shown.row("cuda:sim")[1:4] == ["● current", "128 B", "▼"]
    assert shown.row("1")[1:3] == ["host → cuda:sim", "128 B"] and "saxpy" in shown.row("1")[4]
    assert (y.locations, y.transfers) == before and "2., 2." not in shown.text
    y.numpy()
    assert "2., 2." in Shown(y).text


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: hpc.array([1, 2, 3, 4])[1:3], "[2, 3]"),
        (lambda: hpc.array(np.float32(1.5)), "1.5"),
        (lambda: hpc.zeros((0, 3), "f4"), "float32[0, 3]"),
        (lambda: hpc.empty(4, "f4"), "Nothing has been written"),
        (lambda: hpc.zeros(4, "f4", "cuda:sim"), "no memory held"),
        (lambda: hpc.wrap(np.arange(3)), "[0, 1, 2]"),
        (lambda: hpc.unified(4, "f4", "cuda:sim"), "unified memory"),
        (lambda: hpc.zeros(2, [(HOSTILE, "f4")]), HOSTILE),
    ],
)
def test_every_kind_of_buffer_shows(make, says):
    assert says in Shown(make()).text


def test_a_buffer_keeps_values_from_a_host_that_may_not_read_them():
    assert "12345" not in Shown(hpc.array([12345], host_access="write")).text


def test_freed_and_partial_buffers_say_so():
    x = hpc.zeros(4, "i4", "cuda:sim")
    with pytest.raises(hpc.KernelFault):
        hpc.compile("__global__ void k(int* x) { *x = 1; __trap(); }", "cuda", device="cuda:sim").k[1, 1](x).wait()
    assert Shown(x).row("cuda:sim")[1] == "◐ partial"
    x.free()
    assert "freed" in Shown(x).text


def test_the_cure_for_a_partial_buffer_ends_its_warnings(recwarn):
    source = "__global__ void k(int* x, int fail) { *x += 1; if (fail) __trap(); }"
    launch, x = hpc.compile(source, "cuda", device="cuda:sim").k[1, 1], hpc.zeros(1, "i4", "cuda:sim")
    with pytest.raises(hpc.KernelFault):
        launch(x, 1).wait()
    assert "Run the launch again on the whole buffer, or overwrite all of it, as fill()" in Shown(x).text
    with pytest.warns(hpc.KernelWarning, match="is partial.*Run the launch again"):
        x.read()
    with pytest.warns(hpc.KernelWarning, match=r"was partial.*now mended.*as `\+=` does, `fill\(\)`"):
        launch(x, 0).wait()
    assert x.locations["cuda:sim"] == "current"
    x.fill(0)
    launch(x, 0)
    assert x.numpy().tolist() == [1] and not recwarn.list


def test_the_simulators_card_tells_one_story():
    shown = Shown(hpc.device("cuda:sim"))
    assert re.fullmatch(r"108 simulated multiprocessors, run by \d+ CPU threads?", shown.row("processors")[1])
    assert shown.row("compute_capability")[1] == "8.0" and shown.row("max_shared_memory_per_block")[1] == "163 KiB"
    assert Shown(hpc.devices("cuda")).row("cuda:sim")[2] == "108 simulated"


def test_properties_are_in_words_and_none_is_blank():
    codes = {"local_mem_type": 2, "type": 4, "image_support": 1, "half_fp_config": 6, "local_mem_size": 32768}
    codes |= {"numeric_version": 3 << 22, "svm_capabilities": 1 << 40, "partition_properties": [0x1086, 0x1087]}
    blanks = {"il_version": " ", "partition_type": [], "max_clock_frequency": 0}
    spec = dataclasses.replace(hpc.device("opencl:sim")._spec, info=codes | blanks, kind="gpu")
    assert {name: text for name, text in Shown(hpc.Device(spec, open_driver)).rows if name in spec.info} == {
        "local_mem_type": "part of global memory",
        "type": "GPU",
        "image_support": "yes",
        "half_fp_config": "inf and NaN, round to nearest",
        "local_mem_size": "32 KiB",
        "numeric_version": "3.0.0",
        "svm_capabilities": "0x10000000000",
        "partition_properties": "equally, by counts",
    }


def test_source_macros_and_device_strings_stay_text(saxpy):
    spec = dataclasses.replace(hpc.device("cuda:sim")._spec, name=HOSTILE, machine=HOSTILE, info={HOSTILE: [HOSTILE]})
    device = hpc.Device(spec, open_driver)
    for value in (saxpy, saxpy.module, saxpy.ptx, device, DeviceList([device], [Problem(HOSTILE, HOSTILE, HOSTILE)])):
        assert HOSTILE in Shown(value).text


def test_kernels_launches_events_and_queues(saxpy):
    assert Shown(saxpy).row("x") == ["x", "const float*", "float32 array, read only"]
    assert Shown(saxpy[(2, 3), 32]).row("blocks") == ["blocks", "2 × 3 = 6"]
    queue = saxpy.device.queue(out_of_order=True)
    assert "out of order" in Shown(queue).text
    event = saxpy[1, 1].on(queue)(1, hpc.zeros(1, "f4"), hpc.zeros(1, "f4"))
    assert "launched on cuda:sim" in Shown(event).text and "simulator" in Shown(event).text


def test_a_template_shows_how_python_spells_its_instances():
    kernel = hpc.compile("template <class T, int N> __global__ void k(T* x) {}", "cuda").k
    assert "k.of(T, N).over(threads)(x)" in Shown(kernel).text
    assert "k.of('float', 2).over(threads)(x)" in Shown(kernel.of("float", 2)).text


def test_the_device_list_marks_those_in_use():
    with hpc.use("opencl:sim"):
        shown = Shown(hpc.devices("opencl"))
    assert [row[0] for row in shown.rows if "in use" in row[-1]] == ["opencl:sim"]


def test_resources_show_whatever_the_device_reports():
    shown = Shown(Resources(registers=40, spill_bytes=24, occupancy={64: 0.5, 256: 1.0}))
    assert shown.row("registers")[1] == "40 a thread" and "24 B" in shown.row("spills")[1]
    assert [shown.row("64")[1], shown.row("256")[1]] == ["50%", "100%"]
    assert Shown(Resources(shared_bytes=2048)).rows == [["shared memory", "2 KiB a block"]]


def test_ptx_shows_beside_the_line_that_called_inlined_code(saxpy):
    beside = {row[0]: row for row in Shown(saxpy.ptx).rows if re.search(r"(atom|red)\.global", row[-1])}
    assert list(beside) == ["4"] and beside["4"][1].startswith("atomicAdd(y + i")


def test_sass_is_split_by_source_line():
    source = make_source("one\ntwo", "cuda", first_line=2)
    sass = f"""\t.section\t.text.k,"ax",@progbits
k:
.text.k:
\t//## File "/tmp/{MAIN_FILE}", line 2
        /*0000*/                   LDC R1, c[0x0][0x28] ;
\t//## File "/cuda/atomics.h", line 90 inlined at "/tmp/{MAIN_FILE}", line 3
        /*0010*/              @P0  RED.E.ADD [R2.64], R5 ;
.L_x_0:
        /*0020*/                   NOP;"""
    listing = Listing(sass, "SASS", source, Signature("k", "k", ()))
    assert [(run.function, run.place, run.lines) for run in split_runs(listing)] == [
        ("k", None, []),
        (None, (None, 2), ["LDC R1, c[0x0][0x28]"]),
        (None, (None, 3), ["@P0 RED.E.ADD [R2.64], R5", ".L_x_0:"]),
    ]
    assert Shown(listing).row("3")[1] == "two"


def test_the_debugger_names_the_child_launch_that_wrote_an_element():
    source = """__global__ void fill(int* row) { row[threadIdx.x] = 1; }
    __global__ void each_row(int* rows) { fill<<<1, 2>>>(rows + 2 * threadIdx.x); }"""
    run = hpc.compile(source, "cuda", device="cuda:sim").each_row[1, 2].debug(np.zeros(5, "i4"))
    assert "It makes 2 child launches" in Shown(run).text
    debugger = run.explore()
    debugger.do("ask rows[3]")
    assert "by a child launch of `fill`, on line 1. The recording's `.children[1].explore()`" in repr(debugger)
    debugger.do("ask rows[4]")
    assert "No thread writes `rows[4]`" in repr(debugger)


def timeline_of(*spans):
    timeline = hpc.timeline()
    timeline.spans = [Span(kind, kind, "cuda:sim", queue, start, end, 8) for kind, queue, start, end in spans]
    return timeline


def test_a_timeline_draws_each_command_to_scale():
    shown = Shown(timeline_of(("upload", "a", 0, 2), ("kernel", "b", 1, 2), ("download", "b", 3, 4)))
    assert re.findall(r"margin-left:(\d+).00%;width:(\d+).00%", shown.markup) == [("0", "50"), *[("25", "25")] * 2]
    assert "overlap hides 25%" in shown.text and "a simulator's times are not a GPU's" in shown.text


def test_a_real_timeline_has_a_track_for_each_queue(saxpy):
    x, queue = hpc.zeros(32, "f4", "cuda:sim"), saxpy.device.queue()
    with hpc.timeline() as timeline:
        assert "No commands" in Shown(timeline).text
        saxpy[1, 32].on(queue)(1, x, x)
        x.read()
    assert [row[0] for row in Shown(timeline).rows[:2]] == ["cuda:sim default", f"cuda:sim {queue.name}"]


def test_huge_things_have_small_reprs():
    many = timeline_of(*(("kernel", "a", start, start + 1) for start in range(50_000)))
    assert len(many._repr_html_()) < 400_000
    assert len(hpc.zeros((40,) * 4, "u1")._repr_html_()) < 10_000
    assert len(html.listing("int x;\n" * 100_000, "cuda")) < 400_000


def test_buffers_are_listed_by_name_without_being_kept(notebook):
    notebook.ok("x = hpc.zeros(1024, 'f4', 'cuda:sim'); alias = x; parts = [x[:8]]; gone = hpc.zeros(3, 'u1')")
    notebook.ok("import types; holder = types.SimpleNamespace(inside=hpc.zeros(5, 'u2')); gone.free()")
    notebook.ok("hpc.zeros(7, 'i8')")
    listed = notebook.ok("%buffers")
    assert re.search(r"x, alias +float32\[1024\] +4 KiB +stale on host, current on cuda:sim", listed.text)
    assert re.search(r"parts\[0\] +float32\[8\] +32 B \(view\)", listed.text)
    assert re.search(r"\(unnamed\) +uint16\[5\]", listed.text) and re.search(r"Out\[\d+\] +int64\[7\]", listed.text)
    assert "gone" not in listed.text and "cuda:sim: 4 KiB of" in listed.text and "%reset -f out" in listed.html
    notebook.ok("del x, alias, parts")
    assert notebook.value("hpc.device('cuda:sim').memory_used") == 0


def test_a_dict_key_stays_text_in_the_buffer_list():
    assert HOSTILE in Shown(find_buffers({"by_name": {HOSTILE: hpc.zeros(1 << 20, "u1")}})).text
