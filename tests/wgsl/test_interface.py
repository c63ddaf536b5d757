"""WGSL sources as signatures, checked against what the real compiler does with them."""

import numpy as np
import pytest

import hpc_magic as hpc
from hpc_magic.core.module import Module
from hpc_magic.source import make_source

pytestmark = pytest.mark.frameworks("wgpu")

OUT = "@group(0) @binding(0) var<storage, read_write> out: array<f32>;\n"


def test_parameters_are_the_used_bindings_in_order(device):
    module = hpc.compile(
        """
        alias Real = f32;  /* @compute @workgroup_size(1) fn hidden() {} /* nested */ fn hidden() {} */
        struct Pair { x: f32, unused: f32 }
        @group(2) @binding(0) var<storage, read_write> y: array<Real>;
        @binding(7) @group(0) var<storage> x: array<f32>;
        @group(0) @binding(3) var<uniform> a: Real;
        @group(0) @binding(4) var<storage, read_write> unused: array<atomic<u32>>;
        var<private> counter: u32;
        fn scaled(i: u32, unused: f32) -> f32 { let x = x[i]; return a * x + unused; }
        @compute @workgroup_size(2, 1,) fn first(@builtin(local_invocation_index) i: u32) {
            for (var unused = 0; unused < 1; unused++) { counter += u32(unused); }
            y[i] = scaled(i, Pair().unused);
        }
        @compute @workgroup_size(1) fn second() {
            { let unused = 1; }
            for (var unused = 0; unused < 1; unused++) {}
            atomicAdd(&unused[0], 5u);
        }
        @fragment fn paint() -> @location(0) vec4f { return vec4f(); }
        """,
        "wgsl",
    )
    assert list(module) == ["first", "second"]
    assert [str(each) for each in module.first.parameters] == ["Real a", "const array<f32> x", "array<Real> y"]
    y, total = np.zeros(2, "f4"), np.zeros(1, "u4")
    module.first[1](3, y=y, x=[1, 2])
    module.second[4](total)
    assert (y.tolist(), total[0]) == ([3, 6], 20)


def test_struct_layout_is_the_one_that_kernels_see(device):
    if device.info["backend_type"] == "OpenGL":
        pytest.skip("OpenGL adapters refuse @align and @size")
    kernel = hpc.compile(
        """
        const N = 3;
        struct Inner { a: vec2<i32>, @size(12) b: u32 }
        struct Item {
            a: f32, b: vec3f, c: f32, @align(32) d: u32, m: mat3x3<f32>,
            points: array<vec3<f32>, (N << 1) / 3>, inner: array<Inner, 2>, e: mat3x2f, last: i32,
        }
        @group(0) @binding(0) var<storage, read_write> items: array<Item>;
        @compute @workgroup_size(1) fn mark() {
            let p = &items[1];
            (*p).b.z = 1; (*p).c = 2; (*p).d = 3; (*p).m[2].y = 4; (*p).points[1].x = 5;
            (*p).inner[1].b = 6; (*p).e[2].x = 7; (*p).last = 8;
        }""",
        "wgsl",
    ).mark
    items = np.zeros(2, kernel.parameters[0].element.dtype)
    kernel[1](items)
    item = items[1]
    seen = [item["b"][2], item["c"], item["d"], item["m"][2]["y"], item["points"][1]["x"], item["inner"][1]["b"]]
    assert [*seen, item["e"][2, 0], item["last"]] == [1, 2, 3, 4, 5, 6, 7, 8]
    with pytest.raises(hpc.ArgumentError, match="One Item is 224 bytes"):
        kernel[1](np.zeros(2, [("a", "f4"), ("b", "f4", 3)]))


@pytest.mark.parametrize("member", ["@align(16) m: vec2f", "@size(24) m: vec2f", "m: mat2x2f"])
def test_a_layout_is_kept_or_refused(device, member):
    source = f"""{OUT} struct Padded {{ first: f32, {member}, last: f32 }}
        @group(0) @binding(1) var<uniform> padded: Padded;
        @compute @workgroup_size(1) fn show() {{ out[0] = padded.last; }}"""
    try:
        kernel = hpc.compile(source, "wgsl").show
    except hpc.Unsupported as refusal:
        assert device.info["backend_type"] == "OpenGL" and "`Padded padded`" in str(refusal)
    else:
        out, value = np.zeros(1, "f4"), np.zeros((), kernel.parameters[1].element.dtype)
        value["last"] = 5
        kernel[1](out, value)
        assert out[0] == 5


def test_uniforms_take_numbers_tuples_and_records(device):
    kernel = hpc.compile(
        OUT
        + """
        struct Options { n: u32, shift: vec3f }
        @group(0) @binding(1) var<uniform> options: Options;
        @group(0) @binding(2) var<uniform> v: vec3<i32>;
        @group(0) @binding(3) var<uniform> m: mat3x3f;
        @group(0) @binding(4) var<uniform> rows: array<vec4f, 2>;
        @compute @workgroup_size(1) fn show() {
            out[0] = f32(options.n); out[1] = options.shift.z; out[2] = f32(v.z); out[3] = m[2].x; out[4] = rows[1].y;
        }""",
        "wgsl",
    ).show
    out, rest = np.zeros(5, "f4"), ((0, 0, -3), np.arange(9).reshape(3, 3), np.arange(8).reshape(2, 4))
    record = np.array((1, (0, 0, 2)), kernel.parameters[1].element.dtype)
    for options in ((1, (0, 0, 2)), {"n": 1, "shift": [0, 0, 2]}, record):
        kernel[1](out, options, *rest)
        assert out.tolist() == [1, 2, -3, 6, 5]
    with pytest.raises(hpc.ArgumentError, match="0 to 4294967295"):
        kernel[1](out, (-1, (0, 0, 2)), *rest)


def test_storage_types_say_which_arrays_fit(device):
    kernel = hpc.compile(
        """
        struct Wrapped { values: array<i32> }
        struct Matrix { size: vec2f, numbers: array<f32> }
        struct List { count: atomic<u32>, items: array<f32> }
        @group(0) @binding(0) var<storage> points: array<vec3f>;
        @group(0) @binding(1) var<storage> grid: array<array<u32, 2>, 3>;
        @group(0) @binding(2) var<storage> wrapped: Wrapped;
        @group(0) @binding(3) var<storage> matrix: Matrix;
        @group(0) @binding(4) var<storage, read_write> list: List;
        @compute @workgroup_size(1) fn gather() {
            list.items[atomicAdd(&list.count, 1u)] =
                points[1].x + f32(grid[2][1]) + f32(wrapped.values[0]) + matrix.numbers[0];
        }""",
        "wgsl",
    ).gather
    good = {
        "points": np.arange(8, dtype="f4").reshape(2, 4),
        "grid": np.arange(6, dtype="u4").reshape(3, 2),
        "wrapped": np.array([10], "i4"),
        "matrix": np.array([1, 1, 100, 0], "f4"),
        "list": np.zeros(1, [("count", "u4"), ("items", "f4", 2)]),
    }
    kernel[1](**good)
    assert good["list"]["items"].tolist() == [[119, 0]]
    for name, bad, words in [
        ("points", np.zeros((4, 3), "f4"), r"shape \(n, 4\)"),
        ("wrapped", np.zeros(1), "astype"),
        ("matrix", np.zeros(3), "astype"),
        ("grid", np.zeros(5, "u4"), "at least 24 bytes"),
        ("wrapped", np.zeros(0, "i4"), "at least 4 bytes"),
        ("wrapped", None, "got None"),
    ]:
        with pytest.raises(hpc.ArgumentError, match=words):
            kernel[1](**{**good, name: bad})


@pytest.mark.parametrize("old", ["const S = 1.0 / 4.0;", "const S = f32(4);", "const A = 2.0; override S = A * 2.0;"])
def test_a_define_keeps_the_type_of_an_expression(device, old):
    source = f"""@group(0) @binding(0) var<storage, read_write> out: array<f32>; {old}
        @compute @workgroup_size(1) fn main() {{ out[0] = 1 / S; }}"""
    out = np.zeros(1, "f4")
    hpc.compile(source, "wgsl", defines={"S": 5}).main[1](out)
    assert out[0] == np.float32(0.2)


def test_a_define_replaces_an_expression_that_sizes_a_workgroup(device):
    source = """@group(0) @binding(0) var<storage, read_write> count: atomic<u32>; const SIZE = 4u * 2u;
        @compute @workgroup_size(SIZE) fn main() { atomicAdd(&count, 1u); }"""
    count = np.zeros(1, "u4")
    hpc.compile(source, "wgsl", defines={"SIZE": 16}).main.over(32)(count)
    assert count[0] == 32


def test_defines_set_or_add_declarations_and_keep_their_types(device):
    source = """
        alias T = i32;
        const WIDTH = 2u;
        const SCALE =
            1.0;
        override ON = false;
        @id(3) override HEIGHT: u32;
        var<workgroup> tile: array<vec3f, WIDTH * HEIGHT>;
        @group(0) @binding(0) var<storage, read_write> out: array<T>;
        @compute @workgroup_size(max(WIDTH, 1u), HEIGHT) fn show(@builtin(local_invocation_index) i: u32) {
            let width = WIDTH;
            out[i] = T(width + i) + SCALE / 2 + Added(EXTRA) + select(0.0, 100.0, ON) + tile[i].x;
        }"""
    defines = {"T": "float32", "WIDTH": 4, "SCALE": 3, "ON": True, "HEIGHT": 2, "EXTRA": 10, "Added": "f32"}
    kernel = hpc.compile(source, "wgsl", defines=defines).show
    out = np.zeros(8, "f4")
    kernel[1](out)
    assert out.tolist() == [115.5 + i for i in range(8)]
    assert kernel.resources["shared_bytes"] == 128
    assert kernel.define(HEIGHT=3).resources["shared_bytes"] == 192


@pytest.mark.parametrize(
    ("code", "line", "words"),
    [
        ("fn f() {\n out[0] = nothing;\n}", 4, "`nothing`"),
        ("fn f() {\n out[0] = 1\n}", 5, "expected `;`"),
        ("fn f() {\n let a = 1u;\n out[0] = out[1] + a;\n}", 5, "Add can't work with f32 and u32"),
        ("fn f() {\n\n out[0] = 1u;\n}", 5, "`u32` to `f32`"),
        ("fn f() {\n let a = 1;\n a = 2;\n}", 5, "`var` instead of `let`"),
        ("fn f() { g(1u); }\n\nfn g(a: f32) {}", 3, "f32|Argument"),
        ("\nfn out() {}", 4, "redefinition"),
        ("#define N 4", 3, "no preprocessor"),
        ("\n@compute @workgroup_size(0) fn f() {}", 4, "Workgroup size"),
        ("override N: u32;\n@compute @workgroup_size(N) fn f() {}", 3, "-D N=value"),
        ("override N: f32;\n@compute @workgroup_size(1) fn f() { out[0] = N; }", 3, "-D N=value"),
    ],
)
def test_errors_cite_the_cells_line(device, code, line, words, capfd):
    with pytest.raises(hpc.CompileError, match=words) as caught:
        Module(make_source(OUT + code, "wgsl", first_line=2))
    assert caught.value.diagnostics[0].line == line
    assert "naga::" not in str(caught.value) and capfd.readouterr() == ("", "")


def test_what_cannot_be_given_is_refused(device):
    texture = "\n@group(0) @binding(1) var image: texture_2d<f32>;"
    with pytest.raises(hpc.Unsupported, match="image") as caught:
        hpc.compile(texture + "@compute @workgroup_size(1) fn f() { _ = textureDimensions(image); }", "wgsl")
    assert caught.value.line == 2
    with pytest.raises(hpc.CompileError, match="which a macro adds"):
        hpc.compile(OUT, "wgsl", defines={"N": "3 +"})
    with pytest.raises(hpc.CompileError, match="-O3"):
        hpc.compile(OUT, "wgsl", options=["-O3"])


def test_limits_are_launch_errors_with_both_numbers(device):
    module = hpc.compile(
        OUT
        + """
        var<workgroup> big: array<f32, 100000>;
        @compute @workgroup_size(64, 64) fn wide() { out[0] = 1; }
        @compute @workgroup_size(1) fn greedy() { out[0] = big[0]; }
        @compute @workgroup_size(1) fn plain() { out[0] = 1; }""",
        "wgsl",
    )
    out, info = hpc.zeros(1), device.info
    with pytest.raises(hpc.LaunchError, match=f"4096 .* {info['max_compute_invocations_per_workgroup']}"):
        module.wide[1](out)
    with pytest.raises(hpc.LaunchError, match=f"400000.* {info['max_compute_workgroup_storage_size']}"):
        module.greedy[1](out)
    with pytest.raises(hpc.LaunchError, match=str(info["max_compute_workgroups_per_dimension"])):
        module.plain[2**32](out)


def test_workgroup_memory_starts_as_zeros(device):
    kernel = hpc.compile(
        """
        struct Cell { hits: array<atomic<u32>, 3>, seen: bool, m: mat2x3f }
        struct Inputs { @builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32 }
        alias In = Inputs;
        var<workgroup> cells: array<array<Cell, 5>, 3>;
        var<workgroup> alone: Cell;
        var<workgroup> total: atomic<i32>;
        @group(1) @binding(0) var<storage, read_write> found: atomic<u32>;
        @compute @workgroup_size(2, 2) fn dirty(in: In) {
            for (var i = in.thread; i < 15; i += 4) {
                let cell = &cells[i / 5][i % 5];
                atomicAdd(&found, atomicAdd(&(*cell).hits[2], 9) + u32((*cell).seen) + u32((*cell).m[1].z));
                (*cell).seen = true;
                (*cell).m[1].z = 7;
            }
            if in.thread != 3 { return; }
            atomicAdd(&found, 1 + atomicAdd(&alone.hits[1], 9) + u32(atomicAdd(&total, 5)));
        }""",
        "wgsl",
    ).dirty
    found = hpc.zeros(1, "u4", device)
    kernel[1000](found)
    assert found[0] == 1000
