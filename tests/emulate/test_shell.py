"""nvcc and NVIDIA's other commands, as a course's notebook or Makefile calls them."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

import pytest
from notebook_kernel import NotebookKernel

import hpc_magic as hpc
from hpc_magic.emulate.shell import nvcc, products, watchers
from hpc_magic.emulate.shell.adapting import adapted
from hpc_magic.programs.toolchain import find_toolchain, has_nvcc

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="its commands are a POSIX shell's")

SCALE = """#include <stdio.h>
__global__ void scale(float* x, float by) { x[threadIdx.x] *= by; }
int main(int count, char** words) {
    float h[4] = {1, 2, 3, 4}, by, *x;
    if (scanf("%f", &by) != 1) by = 2;
    cudaMalloc(&x, sizeof h);
    cudaMemcpy(x, h, sizeof h, cudaMemcpyHostToDevice);
    scale<<<1, count > 1 ? atoi(words[1]) : 4>>>(x, by);
    cudaMemcpy(h, x, sizeof h, cudaMemcpyDeviceToHost);
    printf("%g\\n", h[3]);
    return count > 2 ? atoi(words[2]) : 0;
}
"""
PROJECT = {
    "include/lib.h": "#ifdef __CUDACC__\n__device__ int twice(int);\n#endif\nint run();",
    "twice.cu": '#include "lib.h"\n__device__ int twice(int x) { return FACTOR * x; }',
    "run.cu": """#include <lib.h>
        __managed__ int result;
        __global__ void k() { result = twice(21); }
        int run() { k<<<1, 1>>>(); cudaDeviceSynchronize(); return result; }""",
    "main.cpp": '#include <stdio.h>\n#include "lib.h"\nint main() { fprintf(fopen("out.txt", "w"), "%d", run()); }',
    "Makefile": """FLAGS = -MMD -O2 -arch=sm_37 -std=c++14 -Iinclude -I/usr/local/cuda/include -DFACTOR=2
NVCC = /opt/no-such-cuda/bin/nvcc
app: main.o libparts.a
\tg++ -Wall -o $@ main.o -L. -L/usr/local/cuda/lib64 -lparts -lcudart -lm
libparts.a: twice.o run.o
\tar rcs $@ $^
main.o: main.cpp
\tnvcc $(FLAGS) -c $<
%.o: %.cu
\t$(NVCC) $(FLAGS) -dc $< -o $@
""",
}


def shell(folder, command, stdin=""):
    words = [sys.executable, "-m", "hpc_magic", "emulate", "sh", "-c", command]
    environment = {**os.environ, "HPC_MAGIC_DEVICE": "cuda:sim"}
    return subprocess.run(words, cwd=folder, env=environment, input=stdin, capture_output=True, text=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my course")
    (folder / "scale.cu").write_text(SCALE)
    assert shell(folder, "nvcc scale.cu -o scale").returncode == 0
    return folder


def test_an_executable_takes_arguments_and_input_and_gives_its_status(folder):
    done = shell(folder, "./scale 4 7", stdin="10")
    assert (done.stdout, done.returncode) == ("40\n", 7) and "simulator" in done.stderr


def test_an_overrun_stops_the_program_unless_it_is_let_pass(folder):
    stopped, going = shell(folder, "./scale 5"), shell(folder, "HPC_MAGIC_KEEP_GOING=1 ./scale 5")
    assert "KernelFault" in stopped.stderr and "HPC_MAGIC_KEEP_GOING=1" in stopped.stderr
    assert going.stdout == "8\n" and "reads x[4]" in going.stderr and "KernelFault" not in going.stderr


def test_a_launch_error_that_it_ignores_is_reported(folder):
    done = shell(folder, "nvcc -run scale.cu --run-args 2048")
    assert (done.stdout, done.returncode) == ("4\n", 0)
    assert "LaunchError: scale.cu, line 8: the kernel did not run: its block has 2048 threads" in done.stderr


@pytest.mark.skipif(not (shutil.which("make") and shutil.which("ar")), reason="needs make and ar")
def test_a_makefile_with_objects_and_an_archive(tmp_path):
    for name, text in PROJECT.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    done = shell(tmp_path, "make && ./app")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "out.txt").read_text() == "42"
    target, *needed = (tmp_path / "run.d").read_text().splitlines()[0].split()
    assert target == "run.o:" and {Path(each).name for each in needed} == {"run.cu", "lib.h"}


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_makefile_with_no_cuda_sees_no_change(tmp_path):
    recipe = "@echo $(MAKEFILE_LIST); echo 'echo piped' | $(SHELL); yes | head -n 1"
    (tmp_path / "Makefile").write_text(f"export PATH := /usr/bin:/bin\nall:\n\t{recipe}\n")
    done = shell(tmp_path, "make")
    assert done.stdout == "Makefile\npiped\ny\n" and done.stderr.count("\n") == 1


@pytest.mark.skipif(not (has_nvcc() and shutil.which("gcc")), reason="needs nvcc and gcc")
def test_c_that_calls_the_runtime_is_built_by_the_hosts_commands(tmp_path):
    (tmp_path / "count.c").write_text(
        "#include <stdlib.h>\n#include <cuda_runtime.h>\n"
        "int main(void) { int* new = malloc(4); cudaGetDeviceCount(new); return *new + sizeof 'a'; }"
    )
    (tmp_path / "Makefile").write_text(
        "all:\n\tgcc -std=c99 -I/opt/no/cuda/include -c count.c\n\tgcc -std=c99 count.o k.cu -lcudart -o count\n"
    )
    (tmp_path / "k.cu").write_text("__global__ void k() {}")
    done = shell(tmp_path, "make && ./count")
    assert done.returncode == 5, done.stderr


MIXED = {
    "plain.c": """#include <stdlib.h>
        int in_c(void) { int* new = malloc(sizeof(int)); *new = sizeof('a') + FIRST; return *new; }""",
    "plain.cpp": """#ifndef __CUDACC__
        struct dim3 { int only; };
        int in_cpp() { return dim3{SECOND}.only; }
        #endif""",
    "uses.c": "#include <cuda_runtime.h>\nint devices(void) { int n; cudaGetDeviceCount(&n); return n; }",
    "main.cu": """extern "C" { int in_c(), devices(); }
        int in_cpp();
        __managed__ float tiny = 1e-38f;
        __global__ void halve() { tiny *= 0.5f; }
        int main() {
            halve<<<1, 1>>>();
            cudaDeviceSynchronize();
            printf("%s %d %d %d %g", __FILE__, in_c(), in_cpp(), devices(), tiny);
        }""",
}


@pytest.mark.parametrize("compiler", ["", "-ccbin g++"], ids=["clang", "nvcc"])
def test_each_file_has_its_own_language_and_every_flag_counts(tmp_path, compiler):
    if compiler and not has_nvcc():
        pytest.skip("needs nvcc")
    for name, text in MIXED.items():
        (tmp_path / name).write_text(f"#include <stdio.h>\n{text}")
    flags = f"-Werror cross-execution-space-call -DFIRST=10,SECOND=20 {compiler}"
    done = shell(tmp_path, f"NVCC_APPEND_FLAGS=-ftz=true nvcc {flags} {' '.join(MIXED)} -run")
    assert done.stdout == "main.cu 14 20 1 0", done.stderr


def test_what_nvcc_refuses_is_refused_with_its_cure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hpc_magic.programs.build.has_nvcc", lambda: False)
    (tmp_path / "k.cpp").write_text("__device__ int f();\n__global__ void k(int* x) { *x = f(); }\nint main() {}")
    with pytest.raises(hpc.CompileError, match="add -x cu"):
        nvcc.main(["k.cpp"])
    with pytest.raises(hpc.CompileError, match=r"calls f, .* add -rdc=true"):
        nvcc.main(["-x", "cu", "k.cpp"])


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ("/usr/local/cuda-12.2/bin/nvcc a.cu && $CUDA_HOME/bin/nvprof ./a", "nvcc a.cu && nvprof ./a"),
        ('cd x\n  time "/usr/local/cuda"/bin/nvcc a.cu >log', "cd x\n  time nvcc a.cu >log"),
        (
            "if true; then A=1 timeout 9 /c/nvcc 'a  b.cu'; fi; N=/c/bin/nvcc",
            "if true; then A=1 timeout 9 nvcc 'a  b.cu'; fi; N=nvcc",
        ),
        ("g++ -Werror a.o \\\n -l cudart", "nvcc -forward-unknown-to-host-compiler a.o \\\n -l cudart"),
        ("cc -c -I/usr/local/cuda/include a.c", "cc @/ours/cuda_headers -c -I/usr/local/cuda/include a.c"),
        ("ls  /usr/local/cuda/bin/nvcc; ./nvcc a.cu; /opt/nvcc-old a.cu", None),
        ("g++ a.cpp -o a\nnvcc b.cu -lcudart; gcc a.c && echo -lcudart", None),
        ("cat > f <<'EOF'\ng++ a.o -lcudart\nEOF\necho 'a\n/c/nvcc b'; v=(g++ -lcudart) # it's; /c/nvcc", None),
        ("echo > /c/nvcc; ls $(pwd)/bin/nvcc `pwd`/ncu; OUT=/tmp/ncu", None),
        ("cat <<E\nit's\nE\n/c/nvcc", "cat <<E\nit's\nE\nnvcc"),
    ],
)
def test_commands_that_would_pass_the_stand_ins_by(given, wanted):
    assert adapted(given, "/ours") == (wanted or given)


@pytest.mark.skipif(not has_nvcc(), reason="needs nvcc")
def test_nvidias_own_nvcc_says_that_it_is_not_the_stand_in(folder):
    done = shell(folder, f"'{find_toolchain().nvcc}' -E -x c++ /dev/null")
    assert "not hpc_magic's stand-in" in done.stderr and done.returncode == 0


def test_a_failed_build_says_that_the_older_program_stays(folder):
    done = shell(folder, "cp scale old; echo 'int main() { return absent; }' > bad.cu; nvcc bad.cu -o old")
    assert done.returncode == 1 and "bad.cu, line 1: error" in done.stderr and "old is still the program" in done.stderr


def test_output_that_nothing_waits_for_is_lost_as_on_a_gpu(folder):
    (folder / "hello.cu").write_text(
        '#include <stdio.h>\n__global__ void say(int n) { printf("kernel %d\\n", n); }\n'
        "int main() { say<<<1, 1>>>(1); cudaDeviceSynchronize(); say<<<1, 1>>>(2); }"
    )
    done = shell(folder, "nvcc hello.cu -o hello -run")
    assert done.stdout == "kernel 1\n" and "prints 'kernel 2', so its output is lost" in done.stderr


def test_the_sanitizer_runs_check_also_through_a_script(folder):
    done = shell(
        folder, "compute-sanitizer --tool memcheck --leak-check full --error-exitcode=9 sh -c './scale 5; true'"
    )
    assert done.returncode == 9 and "stand-in" in done.stderr and "It ignores --leak-check." in done.stderr
    assert "out-of-bounds" in done.stdout and "line 2 of scale.cu: thread 4 of block 0 reads x[4]" in done.stdout


def test_a_profiler_predicts_and_writes_no_file(folder, monkeypatch, capsys):
    before = set(folder.iterdir())
    done = shell(folder, "nsys profile --stats true --like t4 -o ./scale ./scale")
    result, title, _, row, *_ = done.stdout.splitlines()
    assert result == "8" and title.startswith("Predicted for the") and "T4" in title
    assert row.split()[:2] == ["scale", "1"] and set(folder.iterdir()) == before
    monkeypatch.chdir(folder)
    assert watchers.main("nsys", ["stats", "scale.nsys-rep"]) == 0 and row in capsys.readouterr().out
    with pytest.raises(hpc.ArgumentError, match="Profile the program again"):
        watchers.main("ncu", ["--import", "other.ncu-rep"])
    with pytest.raises(hpc.ArgumentError, match=r"no file \./typo"):
        watchers.main("nvprof", ["./typo"])


LIBRARY = """__global__ void twice(int* x) { x[threadIdx.x] *= 2; }
extern "C" int doubled(int value, int threads) {
    int* x;
    cudaMalloc(&x, 4);
    cudaMemcpy(x, &value, 4, cudaMemcpyHostToDevice);
    twice<<<1, threads>>>(x);
    cudaMemcpy(&value, x, 4, cudaMemcpyDeviceToHost);
    return value;
}"""
LOADS = """import ctypes, pathlib
def handlers():
    return [line for line in pathlib.Path("/proc/self/status").read_text().splitlines() if "SigCgt" in line]
import hpc_magic.cudaapi.calls
before, library = handlers(), ctypes.CDLL("./libtwice.so")
print(library.doubled(21, 1), library.doubled(5, 2000), library.doubled(5, 2), handlers() == before)"""


@pytest.mark.skipif(sys.platform != "linux", reason="shared libraries are made only on Linux")
def test_a_shared_library_serves_python_and_programs(folder):
    (folder / "twice.cu").write_text(LIBRARY)
    (folder / "loads.py").write_text(LOADS)
    (folder / "user.c").write_text("int doubled(int, int);\nint main() { return doubled(4, 1); }")
    commands = ["nvcc -shared -Xcompiler -fPIC -o libtwice.so twice.cu", f"'{sys.executable}' loads.py"]
    can_link = shutil.which("cc") and sysconfig.get_config_var("Py_ENABLE_SHARED")
    commands += ["cc user.c -L. -ltwice -Wl,-rpath,. -o user", "./user"] if can_link else []
    done = shell(folder, " && ".join(commands))
    assert (done.stdout, done.returncode) == ("42 5 5 True\n", 8 if can_link else 0), done.stderr
    assert "libtwice.so: twice.cu, line 6: the kernel did not run" in done.stderr and "reads x[1]" in done.stderr


SCRIPT = """import cupy
add = cupy.RawKernel('extern "C" __global__ void add(int* x) { x[0] += threadIdx.x; }', "add")
for _ in range(20):
    add((1,), (2,), (cupy.zeros(1, "i4"),))
print("done")"""


def test_the_sanitizer_and_the_profilers_watch_a_python_script(folder):
    (folder / "script.py").write_text(SCRIPT)
    script = f"'{sys.executable}' script.py"
    done = shell(folder, f"nvprof --like t4 {script} && compute-sanitizer --error-exitcode 9 {script}")
    profiled, checked = done.stdout.split("done\n")[1:]
    assert "T4" in profiled and profiled.splitlines()[2].split()[:2] == ["add", "20"]
    assert "race" in checked and done.returncode == 9


@pytest.mark.skipif(find_spec("pip") is None, reason="needs pip")
def test_a_courses_pip_line_has_nothing_to_do(folder):
    done = shell(folder, f"'{sys.executable}' -m pip install --no-index --dry-run pycuda cupy-cuda12x")
    assert done.returncode == 0 and done.stdout.count("already satisfied") == 2, done.stderr


def test_the_device_and_the_version(folder):
    done = shell(folder, "nvidia-smi --query-gpu=compute_cap,fan.speed --format=csv,noheader; nvcc --version")
    assert done.stdout.startswith("8.0,[N/A]\nnvcc: hpc_magic's stand-in") and "no NVIDIA GPU" in done.stderr


@pytest.mark.parametrize("with_nvcc", [True, False])
def test_listings_are_the_compilers(folder, monkeypatch, capfd, with_nvcc):
    if with_nvcc and not has_nvcc():
        pytest.skip("needs nvcc")
    monkeypatch.setattr("hpc_magic.emulate.shell.listings.has_nvcc", lambda: with_nvcc)
    monkeypatch.chdir(folder)
    assert nvcc.main(["-ptx", "scale.cu"]) == 0 and ".entry _Z5scalePff" in (folder / "scale.ptx").read_text()
    assert nvcc.main(["-c", "-arch=sm_75", "-Xptxas", "-v", "scale.cu"]) == 0
    said = capfd.readouterr().err
    assert "Compiling entry function '_Z5scalePff' for 'sm_75'" in said and said.count(" registers") == 1


def test_format_version_1_opens(tmp_path):
    header = {"key": "a", "name": "a.cu", "code": "int main() {}", "path": "/a.cu", "first_line": 1, "preamble": ""}
    unit = {"language": "cuda", "text": "", "code": "", "folder": "/", "headers": [header], "include_dirs": []}
    (tmp_path / "a.o").write_text(f"/* hpc_magic program {json.dumps({'version': 1, 'units': [unit], 'words': []})} */")
    assert products.read(tmp_path / "a.o")[0].units[0].headers[0].code == "int main() {}"


CAPTURES = """import os
def ask(what):
    os.environ["PATH"] = "/usr/bin:/bin"
    lines = !nvidia-smi --query-gpu={what} --format=csv,noheader; echo {{x}}
    return lines"""


def test_one_line_reroutes_a_notebook_and_the_pythons_that_it_starts(folder):
    with NotebookKernel(cwd=folder, env={"HPC_MAGIC_DEVICE": "cuda:sim"}) as notebook:
        notebook.ok("import shutil, sys\nplain = shutil.which('nvidia-smi')")
        assert "simulator" in notebook.ok("%load_ext hpc_magic.emulate").stdout
        assert notebook.value("plain != shutil.which('nvidia-smi')")
        assert "\n12\r\n" in notebook.ok("!/opt/no-such-cuda/bin/nvcc scale.cu && echo 3 | ./a.out").stdout
        assert "stand-in" in notebook.ok("%%shell\n/opt/no-such-cuda/bin/nvcc --version").stdout
        notebook.ok(CAPTURES)
        assert notebook.value("list(ask('compute_cap'))") == ["8.0", "{x}"]
        child = notebook.ok('!{sys.executable} -c "import cupy; print(cupy.__name__, cupy.__version__)"')
        assert child.stdout.startswith("cupy ") and "hpc.magic" in child.stdout


def test_a_library_that_was_imported_too_early():
    code = "import sys; sys.modules['cupy'] = sys; from hpc_magic.emulate import imports; imports.reroute()"
    assert "Restart the kernel" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


@pytest.mark.gpu
def test_with_a_gpu_nothing_is_rerouted():
    command = [sys.executable, "-m", "hpc_magic", "emulate", "nvidia-smi", "-L"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "nothing is rerouted" in done.stderr and "UUID" in done.stdout
