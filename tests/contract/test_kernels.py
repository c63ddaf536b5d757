import numpy as np
import pytest
from portable import basic, build, c_only, cuda_only, opencl_only, spelled

import hpc_magic as hpc

pytestmark = c_only


def test_a_compile_error_shows_the_line_with_a_caret(device, language):
    with pytest.raises(hpc.CompileError) as caught:
        build("KERNEL f(GLOBAL int* x) {\n    x[0] = nope;\n}", language)
    first = caught.value.diagnostics[0]
    assert (first.line, first.column, first.severity) == (2, 12, "error")
    assert str(caught.value).splitlines()[1:] == ["    x[0] = nope;", "           ^"]


def test_warnings_show(device, language):
    with pytest.warns(hpc.KernelWarning, match="line 2: warning: .*look here"):
        build('KERNEL f() {}\n#warning "look here"', language)


def test_exactly_the_real_kernels_are_found(device, language):
    source = "// KERNEL a() {}\n#if 0\nKERNEL b() {}\n#endif\nint helper() { return 1; }\nKERNEL c() {}\nKERNEL d() {}"
    assert sorted(build(source, language).kernels) == ["c", "d"]


def test_macros_override_the_source_and_define_makes_a_twin(device, language):
    put = build("#define N 1\nKERNEL put(GLOBAL int* x) { *x = N; }", language, defines={"N": 2}).put
    results = np.zeros((2, 1), "i4")
    put.define(N=3).over(1)(results[1])
    put.over(1)(results[0])
    assert results.tolist() == [[2], [3]]


def test_an_edited_include_is_compiled_again(device, language, tmp_path):
    folder, x = tmp_path / "my headers", np.zeros(1, "i4")
    folder.mkdir()
    for value, encoding in (1, "utf-16"), (2, "latin-1"):
        (folder / "value.h").write_bytes(f"#pragma once\r\n// café\r\n#define V {value}\r\n".encode(encoding))
        source = '#include "value.h"\nKERNEL put(GLOBAL int* x) { *x = V; }'
        build(source, language, options=["-I", str(folder)]).put.over(1)(x)
        assert x[0] == value


def test_pasted_text_gives_the_clean_result(device, language):
    source = spelled("\ufeffKERNEL put(GLOBAL int* x) {\r\n\u00a0*x\u200b = 5; // naïve “🙂” −\r\n}", language)
    x = np.zeros(1, "i4")
    hpc.compile(source, language).put.over(1)(x)
    assert x[0] == 5


def test_printf_shows_once_at_the_wait(device, language, capfd):
    build('KERNEL say(int n) { printf("got %d\\n", n); }', language).say.over(2)(7).wait()
    device.synchronize()
    assert capfd.readouterr().out == "got 7\n" * 2


def test_over_runs_exactly_that_many_threads_or_whole_blocks(device, language):
    mark = build("KERNEL mark(GLOBAL int* x) { x[ID] = 1; }", language).mark
    for options, count in ({}, 100), ({"block": 32}, 128):
        x = np.zeros(200, "i4")
        mark.over(100, **options)(x)
        assert x.sum() == count
    with pytest.warns(hpc.KernelWarning, match="blocks of 1,"):
        mark.over(4099)(hpc.zeros(4099, "i4"))


def test_a_block_that_is_too_big_names_both_numbers(device, language, ramp):
    with pytest.raises(hpc.LaunchError, match=r"has 16384 threads, but .* allows \d+"):
        basic("scale", language).over((128, 128), block=(128, 128))(2, ramp, 1)


@opencl_only
def test_opencl_brackets(device, ramp):
    scale = basic("scale", "opencl")
    scale[(4,), None](2, ramp, 256)
    assert ramp[:6].tolist() == [0, 2, 4, 6, 4, 5]
    for key, message in [
        ((64, 64), "could mean either"),
        (((1000,), (256,)), r"\(1000,\) is no multiple of the local size \(256,\)"),
        (((8, 8), (2, 2, 2)), "2 dimensions, but the block .* has 3"),
    ]:
        with pytest.raises(hpc.LaunchError, match=message):
            scale[key]


@cuda_only
def test_cuda_brackets(device, ramp):
    scale = basic("scale", "cuda")
    scale[64 / 32, 2](2, ramp, 256)
    assert ramp[:6].tolist() == [0, 2, 4, 6, 4, 5]
    with pytest.raises(hpc.LaunchError, match=r"\(n \+ block - 1\) // block"):
        scale[2.5, 32]
    with pytest.raises(hpc.LaunchError, match=r"1000000 bytes .* allows \d+"):
        scale[1, 32, 10**6](2, ramp, 1)


@cuda_only
def test_dynamic_shared_memory_beyond_the_default_limit(device):
    source = "__global__ void far(int* x) { extern __shared__ int t[]; t[x[0]] = 9; __syncthreads(); x[1] = t[15000]; }"
    x = np.array([15000, 0], "i4")
    hpc.compile(source, "cuda").far[1, 1, 64000](x)
    assert x[1] == 9


@cuda_only
def test_cpp_names(device):
    module = hpc.compile(
        """namespace ns { __global__ void __launch_bounds__(64) one(int* x) { *x = 1; } }
        extern "C" __global__ void two(int* x) { *x = 2; }
        static __global__ void three(int* x) { *x = 3; }
        namespace { __global__ void four(int* x) { *x = 4; } }
        __global__ void twin(int* x) { *x = 5; }
        __global__ void twin(float* x) {}""",
        "cuda",
    )
    x = np.zeros(1, "i4")
    for value, name in enumerate(["ns::one", "two", "three", "four", "twin(int*)"], 1):
        module[name][1, 1](x)
        assert x[0] == value
    with pytest.raises(hpc.ArgumentError, match="ambiguous"):
        module["twin"]
    with pytest.raises(hpc.LaunchError, match="allows 64"):
        module.one[1, 128](x)
    assert ".entry two" in module.two.ptx


@cuda_only
def test_templates(device):
    module = hpc.compile(
        """#if 0
        template <class T> __global__ void dead(T* x) {}
        #endif
        namespace ns { template <typename T, int N = 2> __global__ void times(T* x) { *x *= N; } }""",
        "cuda",
    )
    assert list(module.kernels) == ["ns::times"]
    whole, real = np.ones(1, "i8"), np.full(1, 0.5, "f4")
    module.times[1, 1](whole)
    module.times.of("float", 5)[1, 1](real)
    module["ns::times<float, 3>"][1, 1](real)
    assert (whole[0], real[0]) == (2, 7.5)
    with pytest.raises(hpc.ArgumentError, match="astype"):
        module.times.of(np.float64)[1, 1](real)


SYMBOLS = """
__constant__ float weights[2] = {1, 2};
__device__ int calls;
template <class T> __global__ void weigh(T* x) { *x = weights[0] + weights[1]; calls++; }
"""


@cuda_only
def test_symbols_follow_the_kernels_between_instances_and_devices(device):
    module, x = hpc.compile(SYMBOLS, "cuda"), np.zeros(1, "f4")
    module.weigh[1, 1](x)
    assert x[0] == 3
    module.symbol("weights").write([10, 20])
    module.weigh[1, 1](np.zeros(1, "f8"))
    module.weigh[1, 1].on("cuda:sim")(x)
    module.weigh[1, 1](x)
    assert (x[0], module.symbol("calls")[0]) == (30, 4)


@cuda_only
def test_standard_headers(device):
    names = [
        "stdio.h",
        "math.h",
        "stdint.h",
        "float.h",
        "assert.h",
        "cuda_runtime.h",
        "cmath",
        "cstdint",
        "limits.h",
        "stdlib.h",
    ]
    source = "".join(f"#include <{name}>\n" for name in names) + (
        "__global__ void f(float* x, uint8_t n) { assert(n); x[0] = std::sqrt(x[0]); x[1] = FLT_MAX; x[2] = INFINITY; }"
    )
    x = np.full(3, 9, "f4")
    hpc.compile(source, "cuda").f[1, 1](x, 1)
    assert x.tolist() == [3, np.finfo("f4").max, np.inf]


@cuda_only
def test_math_promotes_as_in_cpp(device):
    source = "__global__ void f(double* x, int n) { x[0] = sqrt(n); x[1] = fmax(1.f, 2.); x[2] = sizeof(sqrt(2.f)); }"
    x = np.zeros(3)
    hpc.compile(source, "cuda").f[1, 1](x, 9)
    assert x.tolist() == [3, 2, 4]


def test_on_beats_the_pin_which_beats_use(device, language):
    build("KERNEL f() {}", language, device=f"{language}:sim")  # Skips where the simulator has no compiler.
    simulator, x = f"{language}:sim", hpc.zeros(1, "i4")
    put = build("KERNEL put(GLOBAL int* x) { *x += 1; }", language).put.over(1)
    pinned = build("KERNEL put(GLOBAL int* x) { *x += 1; }", language, device=device).put.over(1)
    assert put(x).device is put(x).device is device
    with hpc.use(simulator):
        ran_on = [put(x).device.id, pinned(x).device.id, pinned.on(simulator)(x).device.id]
    assert ran_on == [simulator, device.id, simulator]
    assert put(x).device is device
    assert x[0] == 6
