"""The magics, in a real kernel."""

import subprocess
import sys

import pytest

SPELLINGS = {
    "cuda": {"KERNEL": "__global__", "GLOBAL ": "", "INDEX": "threadIdx.x"},
    "opencl": {"KERNEL": "__kernel", "GLOBAL ": "__global ", "INDEX": "get_global_id(0)"},
}
SCALE = "KERNEL void scale(float a, GLOBAL float* x) { x[INDEX] *= a; }"
FILL = "KERNEL void fill(GLOBAL int* x) { x[INDEX] = VALUE; }"
both_languages = pytest.mark.parametrize("magic", SPELLINGS)


def spelled(magic, source):
    for word, spelling in SPELLINGS[magic].items():
        source = source.replace(word, spelling)
    return source


def cell(magic, source, flags=""):
    return f"%%{magic} {flags}\n{spelled(magic, source)}"


def filled(notebook, kernel="fill"):
    notebook.ok(f"x = np.zeros(1, 'i4'); {kernel}.over(1)(x)")
    return notebook.value("int(x[0])")


def test_loading_imports_neither_numpy_nor_a_driver():
    script = """
import sys
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
before = set(sys.modules)
shell.run_cell("%load_ext hpc_magic").raise_error()
print(*{name.partition(".")[0] for name in set(sys.modules) - before}, "cuda" in shell.magics_manager.magics["cell"])
"""
    *imported, has_magic = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert has_magic == "True"
    assert not {"numpy", "pyopencl", "cuda", "llvmlite", "wgpu", "ipywidgets", "matplotlib"} & set(imported)


@both_languages
def test_a_cell_binds_each_kernel_and_says_so(notebook, magic):
    shown = notebook.ok(cell(magic, f"{SCALE}\n// KERNEL void gone() {{}}\n{FILL}", "-D VALUE=7"))
    assert "scale" in shown.html and "fill" in shown.text and shown.stderr == ""
    assert filled(notebook) == 7
    assert notebook.value("'gone' in globals()") is False


@both_languages
def test_flags_take_python_values_and_quiet_shows_nothing(notebook, magic):
    notebook.ok("n = 20")
    assert notebook.ok(cell(magic, FILL, "-q -D VALUE={n + 1}")).messages == []
    assert filled(notebook) == 21


def test_a_line_magics_flags_see_a_functions_own_variables(notebook, folder):
    (folder / "fill.cu").write_text(spelled("cuda", FILL))
    notebook.ok("def build(n):\n    %cuda fill.cu -D VALUE={n}\nbuild(5)")
    assert filled(notebook) == 5


def test_a_pinned_cell_stays_on_its_device(notebook):
    notebook.ok(cell("opencl", FILL, "-d opencl:sim -o '-DVALUE=3'"))
    notebook.ok("x = hpc.zeros(1, 'i4'); fill.over(1)(x)")
    assert notebook.value("(x.locations['opencl:sim'], int(x[0]))") == ("current", 3)


@both_languages
def test_a_named_cell_is_a_module_that_later_cells_include(notebook, magic):
    notebook.ok(cell(magic, "#define VALUE 11", "-n settings"))
    notebook.ok(cell(magic, f'#include "settings"\n{FILL}', "--name kernels"))
    assert filled(notebook, "kernels.fill") == 11
    assert notebook.value("'fill' in globals()") is False

    assert notebook.run(cell(magic, "#error no", "-n settings")).error_name == "CompileError"
    assert "`settings` did not compile" in notebook.run(cell(magic, f'#include "settings"\n{FILL}')).error


@both_languages
def test_a_file_finds_its_own_headers_and_counts_its_own_lines(notebook, folder, magic):
    (folder / "my kernels").mkdir(exist_ok=True)
    (folder / "my kernels/value.h").write_text("#define VALUE 13")
    path = folder / "my kernels/fill.txt"
    path.write_text(f'#include "value.h" // caf\u00e9\n{spelled(magic, FILL)}', encoding="utf-16", newline="\r\n")
    notebook.ok(f'%{magic} "my kernels/fill.txt"')
    assert filled(notebook) == 13

    path.write_text(spelled(magic, FILL))
    assert "line 1: error" in notebook.run(f'%{magic} "my kernels/fill.txt"').error
    assert "did not compile" in notebook.run("fill.over(1)(x)").error


@both_languages
def test_a_compile_error_shows_the_editors_line_and_nothing_of_ours(notebook, magic):
    failed = notebook.run(cell(magic, "KERNEL void k(GLOBAL int* x) {\n    x[0] = missing;\n}"))
    first, quoted, caret = failed.error.splitlines()
    assert first.startswith("CompileError: line 3: error:")
    assert (quoted, caret) == ("    x[0] = missing;", "           ^")


@pytest.mark.parametrize(
    ("source", "flags"),
    [(FILL, ""), (FILL.replace("KERNEL", "__globl__"), "-DVALUE=2"), (FILL, "-DVALUE={unknown}"), (FILL, "--fast")],
)
def test_a_failed_cell_no_longer_launches_its_old_code(notebook, source, flags):
    notebook.ok(cell("cuda", FILL, "-D VALUE=1"))
    notebook.ok("saved = fill")
    assert notebook.run(cell("cuda", source, flags)).status == "error"
    for use in ("fill[1, 1](None)", "fill.over(1)(None)", "fill.define(VALUE=2)"):
        assert "CompileError: The cell that defines `fill` did not compile" in notebook.run(use).error
    assert filled(notebook, "saved") == 1
    assert notebook.ok(cell("cuda", FILL, "-D VALUE=1")).stderr == ""


def test_a_failed_cell_leaves_variables_and_builtins_alone(notebook):
    notebook.ok("data = 1")
    notebook.run("%%cuda\n__global__ void data() { ? }\n__global__ void __launch_bounds__(32) sum() {}")
    assert notebook.value("(data, sum([1, 2]))") == (1, 3)


def test_binding_warns_of_what_it_hides(notebook):
    notebook.ok(cell("opencl", SCALE))
    notebook.ok("data = [1]")
    source = f"{SCALE}\nKERNEL void sum() {{}}\nKERNEL void data() {{}}\nKERNEL void lambda() {{}}"
    warnings = notebook.ok(cell("cuda", source)).stderr
    assert "`scale` was opencl code, and is now cuda" in warnings
    assert "`sum` now hides Python's builtin sum" in warnings
    assert "`data` replaces a variable of type list" in warnings
    assert "Python cannot spell `lambda`" in warnings


def test_namespaces_templates_and_overloads(notebook):
    shown = notebook.ok("""%%cuda
namespace ns { __global__ void inner(int* x) { *x = 1; } }
template <typename T> __global__ void generic(T* x) { *x = 2; }
template __global__ void generic<float>(float*);
__global__ void twin(int* x) {}
__global__ void twin(float* x) {}""")
    assert (filled(notebook, "inner"), filled(notebook, "generic")) == (1, 2)
    assert "`twin` is ambiguous" in shown.stderr
    assert "module['twin(int*)']" in notebook.run("twin[1, 1](x)").error


def test_warnings_show_once_each_time_a_cell_runs(notebook):
    for _ in range(2):
        shown = notebook.ok("%%cuda\n__global__ void k(int* x) {\n    *x = 1 / 0;\n}")
        assert shown.stderr.startswith("KernelWarning: line 3: warning:") and shown.stderr.count("KernelWarning") == 1
    for _ in range(2):
        assert (
            notebook.ok("hpc.compile('__global__ void k(int* x) { *x = 1 / 0; }', 'cuda');").stderr.count("1 / 0;") == 1
        )


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (f"%%cuda\n{spelled('opencl', SCALE)}", "`__kernel` is opencl, not cuda. Use %%opencl"),
        (f"%%opencl\n{spelled('cuda', SCALE)}", "`__global__` is cuda, not opencl. Use %%cuda"),
        ("%%cuda\n \n", "empty"),
        (cell("cuda", SCALE, "-d cuda:77"), "There is no device 'cuda:77'"),
        (cell("cuda", SCALE, "-d opencl:sim"), "opencl:sim cannot run cuda kernels"),
        (cell("cuda", SCALE, "kernels.cu"), "'kernels.cu' is no flag"),
        ("%cuda", "%cuda takes one file"),
        ("%cuda nowhere.cu", "nowhere.cu: No such file"),
        ("%devices vulkan", "There is no kind of device 'vulkan'"),
        ("%buffers x", "%buffers takes no arguments"),
    ],
)
def test_a_mistake_names_its_cause(notebook, code, cause):
    failed = notebook.run(code)
    assert failed.status == "error" and cause in failed.error + failed.stderr
    assert "Traceback" not in failed.error


def test_main_makes_a_cell_or_a_file_a_program(notebook, folder):
    program = '#include <stdio.h>\n__global__ void k() {}\nint main() { printf("%d", VALUE); }'
    (folder / "whole program.cu").write_text(program)
    for code in (f"%%cuda -D VALUE={{6 * 7}}\n{program}", '%cuda -D VALUE={6 * 7} "whole program.cu"'):
        ran = notebook.run(code)
        if ran.error_name in ("DeviceUnavailable", "Unsupported"):
            pytest.skip(f"needs nvcc: {ran.error}")
        assert ran.stdout.strip() == "42", ran.error
    assert notebook.value("'k' in globals()") is False


def test_devices_lists_by_framework_and_kind(notebook):
    assert "host" in notebook.ok("%devices").text
    listed = notebook.ok("%devices opencl simulator").text
    assert "opencl:sim" in listed and "host" not in listed and "opencl:0" not in listed


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("%%cuda -d cuda:s", ["%%cuda -d cuda:sim"]),
        ("%%opencl -q --device=opencl:s", ["%%opencl -q --device=opencl:sim"]),
        ("%%wgsl --q", ["%%wgsl --quiet"]),
        ("%%cuda --st", ["%%cuda --stdin"]),
        ("%devices si", ["%devices simulator"]),
        ("hpc.use('cuda:s", ["hpc.use('cuda:sim"]),
        ("np.arang", ["np.arange"]),
    ],
)
def test_tab_completes_flags_and_devices(notebook, typed, offered):
    assert set(offered) <= set(notebook.complete(typed))


def test_help(notebook):
    assert "-D NAME=VALUE" in notebook.ok("%%cuda?").help
    notebook.ok(cell("cuda", SCALE))
    helped = notebook.ok("scale?").help
    assert "float* x  float32 array, read and written" in helped and "scale[grid, block](a, x)" in helped


@both_languages
def test_the_example_in_the_help_runs(notebook, magic):
    _, kernel, _, launch, *_ = notebook.value(f"get_ipython().find_cell_magic('{magic}').__doc__").split("\n\n")
    notebook.ok(kernel)
    notebook.ok(launch)
    assert notebook.value("set(x.tolist())") == {2}
