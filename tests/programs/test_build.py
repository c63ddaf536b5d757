"""Building: errors on the cell's lines, what is missing, flags written for another GPU, and the cache."""

import os
import re
import sysconfig
from pathlib import Path

import pytest

import hpc_magic as hpc
from hpc_magic.programs.arguments import sort_arguments

PRINTS_ONE = """#include <stdio.h>
__global__ void k() { printf("%d\\n", 1); }
int main() { k<<<1, 1>>>(); }
"""
USES_CUBLAS = """#include <stdio.h>
#include <cublas_v2.h>
int main() {
    cublasHandle_t handle;
    cublasCreate(&handle);
    float *x, sum;
    cudaMallocManaged(&x, 8);
    x[0] = 3, x[1] = -4;
    cublasSasum(handle, 2, x, 1, &sum);
    printf("%g\\n", sum);
}
"""


def test_a_compile_error_cites_the_cells_line(cuda):
    with pytest.raises(hpc.CompileError) as caught:
        cuda("", "int main() {\n    return missing;\n}")
    assert str(caught.value) == 'line 3: error: identifier "missing" is undefined\n    return missing;\n           ^'


def test_a_link_error_cites_the_cells_line(cuda):
    with pytest.raises(hpc.CompileError, match=r"line 4: error: helper\(int\) is used, but no file or library defines"):
        cuda("", "int helper(int);\nint main() {\n    return helper(1);\n}")


def test_calls_that_the_simulator_lacks_are_named_before_the_run(cuda, capsys):
    with pytest.raises(hpc.Unsupported, match="line 5: cuda:sim's runtime has no cudaIpcCloseMemHandle"):
        cuda("-d cuda:sim", '#include <stdio.h>\nint main() {\n    puts("ran");\n    cudaIpcCloseMemHandle(0);\n}')
    assert capsys.readouterr().out == ""


def test_a_library_that_the_simulator_lacks_is_named(cuda):
    with pytest.raises(hpc.Unsupported, match="line 6: cublasCreate is part of cuBLAS, which cuda:sim lacks"):
        cuda('-d cuda:sim -c "-lcublas"', USES_CUBLAS)


@pytest.mark.gpu
@pytest.mark.parametrize("flags", ['-c "-l cublas"', ""])
def test_a_gpu_links_libraries(cuda, capsys, flags):
    try:
        cuda(f"-d cuda:0 {flags}", USES_CUBLAS)
    except hpc.DeviceUnavailable as error:
        pytest.skip(f"needs cuBLAS: {error}")
    assert capsys.readouterr().out == "7\n"


@pytest.mark.frameworks("cuda")
def test_flags_and_headers_from_another_machine(device, cuda, capsys, tmp_path):
    (tmp_path / "my headers").mkdir()
    header = tmp_path / "my headers" / "value.h"
    flags = f'-I "{header.parent}" -D B={{1 + 1}} -c "-arch=sm_37 --std=c++17 -DC=3 -o a.out -lcurand -lnvToolsExt"'
    cell = """\ufeff#include <stdio.h>\r
        #include <curand.h>
        #include <nvToolsExt.h>
        #include "value.h"
        __global__ void k() {\u00a0int unused; printf("%d é\\n", A + B + C); }
        int main() { nvtxRangePushA("k"); k<<<1, 1>>>(); nvtxRangePop(); }"""
    for value, output in ((10, "15 é\n"), (20, "25 é\n"), (20, "25 é\n")):
        header.write_text(f"#define A {value}")
        cuda(flags, cell)
        out, err = capsys.readouterr()
        assert out == output
        assert err.count('line 6: warning: variable "unused" was declared but never referenced') == 1


def test_an_unchanged_cell_is_not_built_again(cuda, capsys, monkeypatch):
    cuda("", PRINTS_ONE)
    monkeypatch.setattr("hpc_magic.programs.build._run_nvcc", lambda *arguments: pytest.fail("nvcc ran"))
    cuda("", PRINTS_ONE)
    assert capsys.readouterr().out == "1\n1\n"


def test_nvidias_wheel_serves_as_nvcc(cuda, capsys, monkeypatch):
    wheel = next(Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin/nvcc"), None)
    if wheel is None:
        pytest.skip("needs the nvcc extra")
    monkeypatch.setenv("HPC_MAGIC_NVCC", str(wheel))
    cuda("", PRINTS_ONE)
    assert capsys.readouterr().out == "1\n"


def test_a_missing_nvcc_is_named_with_its_cure(cuda, monkeypatch):
    monkeypatch.setenv("HPC_MAGIC_NVCC", "/nowhere/nvcc")
    with pytest.raises(hpc.DeviceUnavailable, match=r"Looked for: /nowhere/nvcc.*pip install 'hpc-magic\[nvcc\]'"):
        cuda("", PRINTS_ONE)


def test_a_missing_host_compiler_is_named_with_its_cure(cuda, nvcc, monkeypatch, tmp_path):
    monkeypatch.setenv("HPC_MAGIC_NVCC", nvcc.nvcc)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("NVCC_CCBIN", raising=False)
    with pytest.raises(
        hpc.DeviceUnavailable, match=r"there is no g\+\+ or clang\+\+ here. Run: sudo apt install g\+\+"
    ):
        cuda("", PRINTS_ONE)


def test_a_gpu_newer_than_nvcc_gets_ptx(nvcc):
    assert nvcc.code_for("80") == "arch=compute_80,code=sm_80"
    assert re.fullmatch(r"arch=(compute_\d+),code=\1", nvcc.code_for("990"))


def test_arguments_are_sorted():
    words = "-O3 -arch sm_75 -gencode=arch=compute_90a,code=sm_90a -lineinfo -lm -l a,b -Xcompiler -lx -rdc=true"
    arguments = sort_arguments(words.split())
    assert arguments.passed == ["-O3", "-lineinfo", "-Xcompiler", "-lx"]
    assert arguments.architectures == ["75", "90a", "90a"]
    assert arguments.libraries == ["m", "a", "b"]
    assert arguments.relocatable and not arguments.reads_unknown_files


@pytest.mark.parametrize(
    "words", [["-L/opt/lib"], ["-I", "a"], ["-Xcompiler", "-Wall,-Iinclude"], [os.__file__], ["-include", "a"]]
)
def test_builds_from_untracked_files_are_not_cached(words):
    assert sort_arguments(words).reads_unknown_files
